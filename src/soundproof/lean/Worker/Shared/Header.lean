import Lean

/-! Imports a task's header, which a warm parent does once before it forks. -/

open Lean Elab

namespace Worker

structure Setup where
  searchPath : Array String
  header : String
  options : Array (String × String)
  /-- The header's tactics as a shared library, which the interpreter prefers to their bytecode. -/
  library : Option String
  deriving FromJson

/-- Sets options as `lean -D` does. It runs after the import, since libraries declare options too. -/
def parseOptions (given : Array (String × String)) : IO Options := do
  let known : NameMap OptionDecl ← getOptionDecls
  given.foldlM (init := {}) fun (options : Options) (written, value) => do
    let name := written.toName.replacePrefix `weak .anonymous
    match ((known.find? name).map OptionDecl.defValue : Option DataValue), value.toNat? with
    | some (.ofBool _), _ => return options.insert name (.ofBool (value == "true"))
    | some (.ofNat _), some n => return options.insert name (.ofNat n)
    | some (.ofString _), _ => return options.insert name (.ofString value)
    -- A project's options may belong to modules that this header does not import.
    | none, _ => return options
    | _, _ => throw <| .userError s!"the project's option `{written}` cannot have the value `{value}`"

unsafe def importHeader (setup : Setup) : IO Command.State := do
  searchPathRef.set (setup.searchPath.toList.map System.FilePath.mk)
  if let some library := setup.library then loadDynlib library
  enableInitializersExecution
  let input := Parser.mkInputContext setup.header "Submission.lean"
  let (header, _, messages) ← Parser.parseHeader input
  let (env, messages) ← processHeader header {} messages input (trustLevel := 1024) (leakEnv := true)
  if let some error := messages.toList.find? (·.severity == .error) then
    throw <| .userError (← error.data.toString)
  -- Linters only warn, and they alone need info trees. Both cost time on every command.
  Command.lintersRef.set #[]
  let state := Command.mkState (env.setMainModule `Submission) {} (← parseOptions setup.options)
  return { state with infoState.enabled := false }

end Worker
