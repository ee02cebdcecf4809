import Lean

/-! Reads module names from standard input, and prints their theorems as JSON Lines. Nothing is elaborated. -/

open Lean

def describe (module name : Name) : CoreM Json := do
  let place := (declRangeExt.find? (← getEnv) name).map fun ranges =>
    [ranges.range.pos, ranges.selectionRange.pos, ranges.range.endPos].map fun p => (p.line, p.column)
  return Json.mkObj [
    ("module", toString module), ("name", toString (privateToUserName? name |>.getD name)),
    ("place", toJson place), ("axioms", toJson ((← collectAxioms name).map toString))]

unsafe def main : IO Unit := do
  let modules := (← IO.ofExcept (Json.parse (← (← IO.getStdin).getLine) >>= fromJson? (α := Array (Array String))))
    |>.map (·.foldl Name.str .anonymous)
  IO.println "started"
  (← IO.getStdout).flush
  initSearchPath (← findSysroot)
  enableInitializersExecution
  -- The parameters of `importModules` differ between versions of Lean, and those of `processHeader` do not.
  let spelled (module : Name) := ".".intercalate (module.components.map fun part => s!"«{part.toString false}»")
  let input := Parser.mkInputContext (String.join (modules.toList.map fun m => s!"import {spelled m}\n")) "imports"
  let (header, _, messages) ← Parser.parseHeader input
  let (env, messages) ← Elab.processHeader header {} messages input (leakEnv := true)
  if let some error := messages.toList.find? (·.severity == .error) then
    throw <| .userError (← error.data.toString)
  let list : CoreM Unit := modules.forM fun module => do
    let some index := env.getModuleIdx? module | return
    for constant in env.header.moduleData[index.toNat]!.constants do
      if constant matches .thmInfo _ then IO.println (← describe module constant.name).compress
  discard <| list.toIO { fileName := "", fileMap := default, maxHeartbeats := 0 } { env }
