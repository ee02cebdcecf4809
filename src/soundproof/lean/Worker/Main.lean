import Worker.Judge.Serve
import Worker.Prover.Context
import Worker.Prover.Serve
import Worker.Shared.Header

/-!
The warm parent: it imports a header once, then forks a child for each job.

A child's first frame names its role. The judge, the prover and the two kinds of parent are here. Any other
role is a definition `Role.NAME (header state : Command.State) : IO Unit` in a file of its own, where `header` is
the state after the imports and `state` has the task's context too. `lean/build.py` finds those definitions and
passes the ones that compile to `run`, so nothing here depends on `Worker/Tools`.
-/

open Lean Elab

namespace Worker

/-- A tool may take a third argument, to go on from what its process has compiled. -/
structure Tool where
  run : Command.State → Command.State → Earlier → IO Unit

instance : Coe (Command.State → Command.State → Earlier → IO Unit) Tool := ⟨Tool.mk⟩
instance : Coe (Command.State → Command.State → IO Unit) Tool := ⟨fun run => ⟨fun header state _ => run header state⟩⟩

abbrev Roles := List (String × Tool)

unsafe def serve (roles : Roles) (header state : Command.State) (last : Option Context.Last := none)
    (preamble : List Done := []) : IO Unit := do
  serveForks
  let job ← receiveJson Assignment
  let runTool (role : String) (earlier : Earlier) : IO Unit := do
    let some tool := roles.lookup role | throw <| .userError s!"this worker has no role `{role}`"
    tool.run header state earlier
  match job.role with
  | "judge" => serveJudge header.env
  | "prover" | "outline" | "attempt" =>
    let (role, earlier) ← serveProver state preamble job
    runTool role earlier
  | "context" =>
    let (after, last) ← Context.compile header.env state last (built := job.deferKernel == some true)
    serve roles header after last
  | "prime" =>
    let (_, _, done) ← elaborate state (← receiveText) false
    send .empty
    serve roles header state last done
  | "probe" => sendJson (← probe (← receiveText))
  | other => runTool other { done := preamble }
  -- Stay until we are stopped, so that our use of time and memory can still be read.
  discard receive

unsafe def run (roles : Roles) : IO Unit := do
  start
  match ← (importHeader (← receiveJson Setup)).toBaseIO with
  | .error error => sendJson (Json.mkObj [("error", toString error)])
  | .ok state =>
    sendJson (Json.mkObj [("modules", toJson (state.env.header.moduleNames.map (·.toString (escape := false))))])
    serve roles state state

end Worker
