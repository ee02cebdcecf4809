import Worker.Sandbox.Channel
import Worker.Judge.Audit
import Worker.Judge.Claim
import Worker.Judge.Explain
import Worker.Judge.Inspect

/-! The judge's process: it answers requests one after another and never runs an attempt's code. -/

open Lean

namespace Worker

/-- Followed by four frames: the hand-overs of the context, the challenge and the attempt, and one that
the same request has had accepted before, or nothing. -/
structure Request where
  /-- `inspect`, `imports`, `audit` or `decide`. -/
  action : String
  /-- Equal for requests that share a context, which is then loaded once. -/
  context : String
  rules : Rules
  /-- The one theorem of the challenge to decide, for partial credit. -/
  claim : Option String
  deriving FromJson

structure Context where
  key : String
  root : Name
  library : KernelEnv

/-- A fault in trusted input is ours, never the attempt's: it ends the judge. -/
def trusted [Monad m] [MonadExceptOf IO.Error m] : Except String α → m α
  | .ok value => pure value
  | .error cause => throwThe IO.Error (.userError s!"the judge's trusted input is damaged: {cause}")

/-- Each context gets a root of its own, so that the memo of axioms never confuses two. -/
def loadContext (imports : Environment) (memo : AxiomMemo) (key : String) (root : Name) (data : ByteArray) :
    IO Context := do
  let file ← trusted (decode data root root)
  let reached ← walk memo (kernelEnv imports) file (file.declarations.map nameOf)
  let library ← (replay (kernelEnv imports) reached.order (check := fun _ => false)).run
  return { key, root, library := ← trusted (library.mapError (·.message)) }

def answer (imports : Environment) (memo : AxiomMemo) (context : Context) (request : Request)
    (challenge attempt accepted : ByteArray) : JudgeM Json := do
  let { library, root, .. } := context
  if request.action == "audit" then
    return toJson (← audit memo library root (request.rules.axioms.map (·.toName)) challenge attempt accepted)
  let challenge ← trusted (decode challenge root (fileRoot 0))
  let (challenge, rules) ← trusted (request.claim.elim (.ok (challenge, request.rules)) (narrow challenge request.rules))
  match request.action with
  | "inspect" => return toJson (← inspect imports memo library challenge rules)
  | "imports" =>
    -- A module that declares a target is the challenge or a solution of it, whatever it is called.
    return Json.mkObj <| rules.targets.toList.filterMap fun target =>
      (imports.getModuleIdxFor? target).map fun index =>
        (toString target, toJson (toString imports.header.moduleNames[index.toNat]!))
  | "decide" =>
    let attempt ← match decode attempt root (fileRoot 1) with
      | .ok file => pure file
      | .error cause => reject .kernelRejected s!"the attempt's declarations cannot be read: {cause}"
    let names := challenge.byUserName
    let targets ← rules.targets.mapM fun target => trusted (names[target]?.elim (.error "no target") .ok)
    if targets.isEmpty then trusted (.error "no targets")
    let mut checked := {}
    unless accepted.isEmpty do
      let earlier : Case := { library, challenge, targets, attempt := ← trusted (decode accepted root (fileRoot 1)) }
      let reached ← walk memo library earlier.attempt (targets.map earlier.counterpart)
      checked := reached.order.foldl (fun all decl => all.insert (nameOf decl) decl) {}
    decide imports memo rules request.rules.theorems checked |>.run { library, challenge, attempt, targets } |>.run' {}
    return Json.mkObj [("accepted", true)]
  | other => trusted (.error s!"unknown action {other}")

def serveJudge (imports : Environment) : IO Unit := do
  let memo : AxiomMemo ← IO.mkRef {}
  let mut serial := 2
  let mut context : Context := { key := "", root := fileRoot serial, library := kernelEnv imports }
  repeat
    let request ← receiveJson Request
    let (contextData, challenge, attempt, accepted) := (← receive, ← receive, ← receive, ← receive)
    if request.context != context.key then
      serial := serial + 1
      context ← loadContext imports memo request.context (fileRoot serial) contextData
    match ← (answer imports memo context request challenge attempt accepted).run with
    | .ok reply => sendJson reply
    | .error fault => sendJson (Json.mkObj [("reason", toJson fault.reason), ("message", ← explain imports fault)])

end Worker
