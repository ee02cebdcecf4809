import Worker.Sandbox.Channel

/-! What `kernel/native` must know before it compiles a header's tactics. No attempt reaches this. -/

open Lean

namespace Worker

/-- Sends the imported modules in order, then Lake's hash of each file that is asked for. -/
def survey (env : Environment) : IO Unit := do
  let names := env.header.moduleNames
  let mut modules := #[]
  for name in names, index in [0:names.size] do
    -- Compiled code would run these initializers and call these functions. The interpreter does neither.
    let foreign := !(builtinInitAttr.ext.getModuleEntries env index).isEmpty ||
      !(externAttr.ext.getModuleEntries env index).isEmpty
    modules := modules.push <| Json.mkObj
      [("name", toString name), ("olean", (← findOLean name).toString), ("foreign", foreign)]
  sendJson modules
  let hashes ← (← receiveJson (Array String)).mapM fun (file : String) => do
    return (mixHash 1723 (hash (← IO.FS.readBinFile file))).toNat
  sendJson hashes

end Worker

def Role.survey (header _state : Lean.Elab.Command.State) : IO Unit :=
  Worker.survey header.env
