import Worker.Sandbox.Channel

/-! What `lean/native` must know of a module before it compiles its tactics. No attempt reaches this. -/

open Lean

/-- Says which `.olean` files have foreign code, then gives Lake's hash of each file that is asked for. -/
def Role.survey (_header _state : Elab.Command.State) : IO Unit := do
  -- Compiled code would run these initializers and call these functions. The interpreter does neither.
  let foreign := [builtinInitAttr.ext.name, externAttr.ext.name]
  let found ← (← Worker.receiveJson (Array String)).mapM fun (file : String) => do
    let (module, _) ← readModuleData file
    return module.entries.any fun (extension, entries) => foreign.contains extension && !entries.isEmpty
  Worker.sendJson found
  let hashes ← (← Worker.receiveJson (Array String)).mapM fun (file : String) => do
    return (mixHash 1723 (hash (← IO.FS.readBinFile file))).toNat
  Worker.sendJson hashes
