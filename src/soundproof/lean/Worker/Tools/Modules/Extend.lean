module

public import Lean
import all Lean.Environment

/-!
Imports further modules into an environment that has the library already.

Lean can only import from nothing, which for Mathlib takes seconds. This does what `finalizeImport`
does, for the new modules alone. It runs in provers only, so a fault here cannot cause an accept.
It needs private parts of `Lean.Environment`, so only recent versions of Lean can compile it.
-/

open Lean

namespace Worker

public unsafe def extend (env : Environment) (opts : Options) (modules : Array (Import × ModuleData)) :
    IO Environment := do
  let old := env.base.private
  let mut constants := old.constants.map₁
  let mut const2ModIdx := old.const2ModIdx
  let mut header := old.header
  let mut entries : Std.HashMap Name (Array (Array EnvExtensionEntry)) := {}
  let noEntries := Array.replicate modules.size #[]
  for (given, data) in modules, position in [0:modules.size] do
    let module := given.module
    let index := header.modules.size
    for name in data.constNames, info in data.constants do
      match constants[name]? with
      | none => constants := constants.insert name info
      | some earlier =>
        if Lean.subsumesInfo constants info earlier then constants := constants.insert name info
        else unless Lean.subsumesInfo constants earlier info do
          let other := header.moduleNames[const2ModIdx[name]!.toNat]!
          throw <| .userError s!"import {module} failed, environment already contains '{name}' from {other}"
    for name in data.constNames ++ data.extraConstNames do
      const2ModIdx := const2ModIdx.insertIfNew name index
    for (extension, own) in data.entries do
      entries := entries.alter extension fun all => (all.getD noEntries).set! position own
    let imported : EffectiveImport := { given with irPhases := .all, hasData := true }
    header := { header with
      modules := header.modules.push imported
      importAllModules := if given.importAll then header.importAllModules.push imported else header.importAllModules
      moduleName2Idx := header.moduleName2Idx.insert module index, moduleData := header.moduleData.push data }

  let extensions ← persistentEnvExtensionsRef.get
  let withEntries (states : Array EnvExtensionState) := extensions.foldl (init := states) fun states extension =>
    if extension.toEnvExtension.idx ≥ states.size then states else
      extension.toEnvExtension.modifyStateImpl states fun state =>
        { state with importedEntries := state.importedEntries ++ entries.getD extension.name noEntries }
  let base := { old with
    constants := { old.constants with map₁ := constants }, const2ModIdx, header
    extensions := withEntries old.extensions, irBaseExts := withEntries old.irBaseExts }
  let mut visible := env.base.public.constants.map₁
  if header.isModule then
    for (_, data) in modules do
      for name in data.constNames, info in data.constants do
        unless isPrivateName name do visible := visible.insert name info
  let exported := { env.base.public with constants.map₁ := visible, const2ModIdx, header }
  let mut env := { env with
    base := { «private» := base, «public» := exported }, checked := .pure base, serverBaseExts := withEntries env.serverBaseExts
    importRealizationCtx? := none }
  env ← Runtime.markPersistent env

  if entries.contains `Lean.regularInitAttr then
    -- `initialize` can register extensions and attributes, so every state is made anew.
    enableInitializersExecution
    env ← withImporting (Lean.finalizePersistentExtensions env header.moduleData opts)
  else
    let stacked ← scopedEnvExtensionsRef.get
    for extension in extensions do
      let some added := entries[extension.name]? | continue
      let current := extension.toEnvExtension.getState (asyncMode := .sync) env
      let load : ImportM EnvExtensionState := do
        -- The large states (parsers, simp sets, instances) are scoped ones, which can go on where they stopped.
        let some { descr, .. } := stacked.find? (·.ext.name == extension.name)
          | extension.addImportedFn current.importedEntries
        let stack : ScopedEnvExtension.StateStack EnvExtensionEntry EnvExtensionEntry EnvExtensionState :=
          unsafeCast current.state
        let [top] := stack.stateStack | extension.addImportedFn current.importedEntries
        let mut (state, scopedEntries) := (top.state, stack.scopedEntries)
        for entry in added.flatten do
          match (unsafeCast entry : ScopedEnvExtension.Entry EnvExtensionEntry) with
          | .global a => state := descr.addEntry state (← descr.ofOLeanEntry state a)
          | .scoped space a => scopedEntries := scopedEntries.insert space (← descr.ofOLeanEntry state a)
        return unsafeCast { stack with stateStack := [{ top with state := descr.finalizeImport state }], scopedEntries }
      let state ← load { env, opts }
      env := extension.toEnvExtension.setState (asyncMode := .sync) env { current with state }
  env ← Runtime.markPersistent env
  return { env with importRealizationCtx? := some { env := unsafeCast env, opts, realizeMapRef := ← IO.mkRef {} } }

/-- All that `env` adds to its imports, in one piece even under `module`. -/
public def moduleData (env : Environment) : IO ModuleData :=
  mkModuleData (env.modifyCheckedAsync ({ · with header.isModule := false }))

public def importOf (module : Name) (importAll : Bool) : Import := { module, importAll }

end Worker
