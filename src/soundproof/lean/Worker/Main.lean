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

abbrev Roles := List (String × (Command.State → Command.State → IO Unit))

unsafe def serve (roles : Roles) (header state : Command.State) (last : Option Context.Last := none)
    (preamble : List Done := []) : IO Unit := do
  serveForks
  let job ← receiveJson Assignment
  match job.role with
  | "judge" => serveJudge header.env
  | "prover" | "outline" | "attempt" => serveProver state preamble job
  | "context" =>
    let (after, last) ← Context.compile header.env state last (built := job.deferKernel == some true)
    serve roles header after last
  | "prime" =>
    let (_, _, done) ← elaborate state (← receiveText) false
    send .empty
    serve roles header state last done
  | "probe" => sendJson (← probe (← receiveText))
  | other =>
    let some role := roles.lookup other | throw <| .userError s!"this worker has no role `{other}`"
    role header state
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
