import Worker.Tools.Bridge.Serve
import Worker.Prover.Context
import Worker.Tools.Derive.Serve
import Worker.Tools.Gaps.State
import Worker.Judge.Serve
import Worker.Tools.Milestones.Harvest
import Worker.Tools.Milestones.Search
import Worker.Tools.Modules.Build
import Worker.Tools.Snippet
import Worker.Tools.Survey

/-! The warm parent: imports a header once, then forks provers, judges and parents for contexts. -/

open Lean Elab

namespace Worker

structure Setup where
  searchPath : Array String
  header : String
  options : Array (String × String)
  /-- The header's tactics as a shared library, which the interpreter prefers to their bytecode. -/
  library : Option String
  deriving FromJson

/-- The first frame that a child reads. -/
structure Role where
  /-- See `serve`. -/
  role : String
  /-- The declarations that a prover hands over; all of them when absent. -/
  wanted : Option (Array String)
  /-- Leave the checking of theorems to the judge. -/
  deferKernel : Option Bool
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

/-- A prover is sent further texts only within one episode. -/
unsafe def serveProver (state : Command.State) (earlier : List Done) (role : Role) : IO Unit := do
  let (done, report, handOver) ←
    prove state (← receiveText) (role.wanted.map (·.map (·.toName))) (role.deferKernel == some true) earlier
  sendJson report
  send handOver
  serveProver state done (← receiveJson Role)

unsafe def serve (header state : Command.State) (last : Option Context.Last := none) (preamble : List Done := []) :
    IO Unit := do
  serveForks
  let role ← receiveJson Role
  match role.role with
  | "judge" => serveJudge header.env
  | "module" => buildModule header state.env
  | "bridge" => Bridge.serve state
  | "context" =>
    let (after, last) ← Context.compile header.env state last (built := role.deferKernel == some true)
    serve header after last
  | "prime" =>
    let (_, _, done) ← elaborate state (← receiveText) false
    send .empty
    serve header state last done
  | "sketch" => Gaps.runSketch state
  | "gaps" => Gaps.serveStatements state
  | "harvest" => Milestones.harvest state
  | "match" => Milestones.search header.env
  | "probe" => sendJson (← probe (← receiveText))
  | "survey" => survey header.env
  | "derive" => Derive.serve state
  | "snippet" => Snippet.check state
  | _ => serveProver state preamble role
  -- Stay until we are stopped, so that our use of time and memory can still be read.
  discard receive

end Worker

open Worker in
unsafe def main : IO Unit := do
  start
  match ← (importHeader (← receiveJson Setup)).toBaseIO with
  | .error error => sendJson (Json.mkObj [("error", toString error)])
  | .ok state =>
    sendJson (Json.mkObj [("modules", toJson (state.env.header.moduleNames.map (·.toString (escape := false))))])
    serve state state
