import Worker.Tools.Snippet.Statements

/-! Runs a whole file past its errors, and reports as Lean's REPL does. It runs the file's code, so only a
failure is believed. -/

open Lean Elab

namespace Worker.Snippet

structure Said where
  severity : String
  pos : Place
  endPos : Option Place := none
  data : String
  deriving ToJson

structure Gap where
  pos : Place
  endPos : Place
  goal : String
  deriving ToJson

structure Transcript where
  messages : Array Said := #[]
  sorries : Array Gap := #[]
  deriving ToJson

def said (message : Message) : IO Said := do
  let severity := match message.severity with
    | .error => "error" | .warning => "warning" | .information => "info"
  return { severity, pos := place message.pos, endPos := message.endPos.map place, data := ← message.data.toString }

/-- The goal of a `sorry`, if `info` is one. -/
def goalAt (context : ContextInfo) : Info → Option (IO Format)
  | .ofTacticInfo step => do
    guard (step.stx.isOfKind ``Parser.Tactic.tacticSorry)
    let goal ← step.goalsBefore.head?
    some <| { context with mctx := step.mctxBefore }.runMetaM {} (Meta.ppGoal goal)
  | .ofTermInfo term => do
    guard (term.stx.isOfKind ``Parser.Term.sorry)
    some <| context.runMetaM term.lctx do
      let type ← term.expectedType?.elim (Meta.inferType term.expr) pure
      Meta.ppGoal (← Meta.mkFreshExprMVar type).mvarId!
  | _ => none

partial def gapsIn (map : FileMap) (outer : Option ContextInfo) (found : Array Gap) : InfoTree → IO (Array Gap)
  | .context inner tree => gapsIn map (inner.mergeIntoOuter? outer) found tree
  | .hole _ => return found
  | .node info children => do
    let some goal := outer.bind (goalAt · info) | children.foldlM (gapsIn map (info.updateContext? outer)) found
    let goal : Format ← goal <|> pure "(the goal cannot be printed)"
    let { pos, endPos, text } := locate map info.stx (toString goal)
    return found.push { pos, endPos, goal := text }

-- Waits for the trees of proofs that ran in the background.
#lean_version 19
#before def infoTrees (state : InfoState) := state.trees.map (·.substitute state.assignment)
#since def infoTrees (state : InfoState) := state.substituteLazy.get.trees.map (·.substitute state.assignment)

partial def run (input : Parser.InputContext) (strict : Bool) (state : Command.State)
    (parser : Parser.ModuleParserState) (before : Transcript) : IO (Command.State × Transcript) := do
  let (command, next, errors) := Context.parse input state parser
  let (output, logged, state) ← runCommand input { state with infoState := { enabled := true } } parser next
    (if strict then nameExamples input.fileMap command else command)
  let pos := place (input.fileMap.toPosition (command.getPos?.getD parser.pos))
  let mut messages := before.messages ++ (← (errors.toList ++ logged).toArray.mapM said)
  unless output.isEmpty do messages := messages.push { severity := "info", pos, data := output }
  let sorries ← (infoTrees state.infoState).foldlM (gapsIn input.fileMap none) before.sorries
  if Parser.isTerminalCommand command then return (state, { messages, sorries })
  run input strict state next { messages, sorries }

structure Job where
  strict : Bool
  deriving FromJson

/-- Sends the transcript. For a strict check, the file's statements go before it and all its declarations after. -/
unsafe def check (state : Command.State) : IO Unit := do
  let { strict } ← receiveJson Job
  let input := Parser.mkInputContext (← receiveText) "Submission.lean"
  if strict then sendStatements input state
  let (after, transcript) ← run input strict state {} {}
  sendJson transcript
  if strict && transcript.messages.all (·.severity != "error") then
    let (base, env) := (kernelEnv state.env, kernelEnv after.env)
    -- The judge refuses an empty hand-over.
    send (← (Prod.fst <$> encode base env (addedNames base env)) <|> pure .empty)

end Worker.Snippet

unsafe def Role.snippet (_header state : Lean.Elab.Command.State) : IO Unit :=
  Worker.Snippet.check state
