import Worker.Encode
import Worker.Feedback

/-! Elaborates one text. In a prover this runs the attempt's code, so only a failure is believed. -/

open Lean Elab

namespace Worker

structure Diagnostic where
  severity : String
  text : String
  line : Option Nat := none
  column : Option Nat := none
  end_line : Option Nat := none
  end_column : Option Nat := none
  deriving ToJson

structure Report where
  /-- `parse`, `elaborate` or `hand_over`; none when the text compiled. -/
  failure : Option String := none
  diagnostics : Array Diagnostic := #[]
  deriving ToJson

def maxDiagnostics := 32

/-- Errors have an allowance of their own, so that chatter cannot crowd them out. -/
def Report.log (report : Report) (stage : String) (messages : List Message) : IO Report :=
  messages.foldlM (init := report) fun report message => do
    let severity := match message.severity with
      | .error => "error" | .warning => "warning" | .information => "info"
    let failure := report.failure <|> if severity == "error" then some stage else none
    if (report.diagnostics.filter (·.severity == severity)).size ≥ maxDiagnostics then return report
    let diagnostic : Diagnostic := {
      severity, text := clip (← message.data.toString)
      line := message.pos.line, column := message.pos.column
      end_line := message.endPos.map (·.line), end_column := message.endPos.map (·.column) }
    return { failure, diagnostics := report.diagnostics.push diagnostic }

/-- Runs the commands of `text` from `state`, and stops after the first that fails. -/
partial def elaborate (state : Command.State) (text : String) : IO (Command.State × Report) :=
  go (Parser.mkInputContext text "Submission.lean") state {} {}
where
  go (inputCtx : Parser.InputContext) (state : Command.State) (parser : Parser.ModuleParserState)
      (report : Report) : IO (Command.State × Report) := do
    let scope := state.scopes.head!
    let (command, next, errors) := Parser.parseCommand inputCtx
      { env := state.env, options := scope.opts, currNamespace := scope.currNamespace
        openDecls := scope.openDecls } parser {}
    let report ← report.log "parse" errors.toList
    if report.failure.isSome then return (state, report)
    let run := Frontend.runCommandElabM (withLogging (Command.elabCommandTopLevel command))
    let (output, _, after) ← IO.FS.withIsolatedStreams <|
      run.run { inputCtx } |>.run { commandState := state, parserState := next, cmdPos := parser.pos }
    let (messages, state) := takeMessages after.commandState
    let printed : List Message := if output.isEmpty then [] else
      [{ fileName := "", pos := inputCtx.fileMap.toPosition parser.pos, severity := .information, data := output }]
    let report ← report.log "elaborate" (messages ++ printed)
    if report.failure.isSome || Parser.isTerminalCommand command then return (state, report)
    go inputCtx state next report

/-- The goals that the declarations `names` leave as `sorry`. -/
def sorryGoals (env : Environment) (names : List Name) : IO (Array Diagnostic) := do
  let found ← IO.mkRef #[]
  for name in names do
    let some decl := declarationOf (kernelEnv env) name | continue
    for term in (partsOf decl).terms.filter (·.hasSorry) do
      runFeedback env () <| Meta.forEachExpr' term fun e => do
        unless e.isAppOf ``sorryAx && e.getAppNumArgs ≥ 2 do return e.hasSorry
        let goal ← Meta.ppGoal (← Meta.mkFreshExprMVar (← Meta.inferType e)).mvarId!
        let text := clip s!"`{privateToUserName? name |>.getD name}` leaves this goal as `sorry`:\n{goal}"
        found.modify (·.push { severity := "info", text })
        return false
  return (← found.get).extract 0 maxDiagnostics

/-- Compiles `text` and writes the declarations named `wanted`, or all when that is `none`. -/
unsafe def prove (state : Command.State) (text : String) (wanted : Option (Array Name)) :
    IO (Command.State × Report × ByteArray) := do
  let (after, report) ← elaborate state text
  if report.failure.isSome then return (after, report, .empty)
  let (base, env) := (kernelEnv state.env, kernelEnv after.env)
  let added := addedNames base env
  let (roots, goals) ← match wanted with
    | none => pure (added, #[])
    | some wanted =>
      pure (added.filter fun n => wanted.contains (privateToUserName? n |>.getD n), ← sorryGoals after.env added)
  try
    return (after, { diagnostics := report.diagnostics ++ goals }, ← encode base env roots)
  catch error =>
    let diagnostics := #[{ severity := "error", text := toString error }]
    return (after, { failure := "hand_over", diagnostics }, .empty)

end Worker
