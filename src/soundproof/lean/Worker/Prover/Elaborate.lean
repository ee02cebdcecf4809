import Worker.Prover.Encode
import Worker.Shared.Feedback
import Worker.Prover.FirstError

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

partial def isTheorem (command : Syntax) : Bool :=
  if command.isOfKind ``Parser.Command.in then isTheorem command[2]
  else command[1].isOfKind ``Parser.Command.theorem || command.getKind.components.getLast? == some `lemma

/-- A command that compiled. A later text that has the same commands up to this one need not run them. -/
structure Done where
  command : Syntax
  start : Position
  before : Environment
  after : Command.State
  messages : List Message
  /-- Its theorems were added unchecked. -/
  deferred : Bool
  /-- Those of them that `checkUnused` has passed since. -/
  checked : IO.Ref NameHashSet

def Done.adds (done : Done) (name : Name) : Bool :=
  (kernelEnv done.after.env).constants.map₂.contains name && !(kernelEnv done.before).constants.map₂.contains name

/-- Messages hold positions, so a command that has any must not have moved. -/
def Done.standsFor (done : Done) (command : Syntax) (start : Position) (defer : Bool) : Bool :=
  (defer || !done.deferred) && (done.messages.isEmpty || done.start == start) && done.command.structEq command &&
    done.command.getSubstring? false false == command.getSubstring? false false

/-- Runs the commands of `text` from `state`, and stops at the first error. With `deferKernel`, theorems are
added unchecked, since the judge is about to check them. `earlier` is what another text did from the same state. -/
partial def elaborate (state : Command.State) (text : String) (deferKernel : Bool) (earlier : List Done := []) :
    IO (Command.State × Report × List Done) := do
  let (after, report, done) ← go (Parser.mkInputContext text "Submission.lean") state {} {} earlier []
  return (after, report, done.reverse)
where
  go (inputCtx : Parser.InputContext) (state : Command.State) (parser : Parser.ModuleParserState)
      (report : Report) (earlier done : List Done) : IO (Command.State × Report × List Done) := do
    let scope := state.scopes.head!
    let (command, next, errors) := Parser.parseCommand inputCtx
      { env := state.env, options := scope.opts, currNamespace := scope.currNamespace
        openDecls := scope.openDecls } parser {}
    let report ← report.log "parse" errors.toList
    if report.failure.isSome then return (state, report, done)
    let deferred := deferKernel && isTheorem command
    let start := inputCtx.fileMap.toPosition (command.getPos?.getD parser.pos)
    if let same :: rest := earlier then
      if same.standsFor command start deferred then
        return ← go inputCtx same.after next (← report.log "elaborate" same.messages) rest (same :: done)
    let plain := withLogging <| Command.elabCommandTopLevel <|
      if isTheorem command then stopAtFirstError command else command
    let run := Frontend.runCommandElabM <| if deferred then
      Command.withScope (fun scope => { scope with opts := debug.skipKernelTC.set scope.opts true }) plain
    else plain
    let (output, _, after) ← IO.FS.withIsolatedStreams <|
      run.run { inputCtx } |>.run { commandState := state, parserState := next, cmdPos := parser.pos }
    let (messages, after) := takeMessages after.commandState
    let messages := messages ++ if output.isEmpty then [] else
      [{ fileName := "", pos := inputCtx.fileMap.toPosition parser.pos, severity := .information, data := output }]
    let report ← report.log "elaborate" messages
    if report.failure.isSome || Parser.isTerminalCommand command then return (after, report, done)
    go inputCtx after next report [] <|
      { command, start, before := state.env, after, messages, deferred, checked := ← IO.mkRef {} } :: done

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

/-- Checks a theorem or definition that the judge will not see, as a copy under a fresh name. -/
def checkUnused (env : KernelEnv) (name : Name) : IO Unit := do
  let copy := Name.num name 0
  let decl ← match declarationOf env name with
    | some (.thmDecl v) => pure (Declaration.thmDecl { v with name := copy })
    | some (.defnDecl v) => pure (Declaration.defnDecl { v with name := copy })
    | _ => return
  if let .error _ := addToKernel env decl (check := true) then throw <| .userError s!"the kernel rejects `{name}`"

/-- Compiles `text` and writes the declarations named `wanted`, or all when that is `none`. -/
unsafe def prove (state : Command.State) (text : String) (wanted : Option (Array Name)) (deferKernel : Bool)
    (earlier : List Done) : IO (List Done × Report × ByteArray) := do
  let (after, report, done) ← elaborate state text deferKernel earlier
  if report.failure.isSome then return (done, report, .empty)
  let (base, env) := (kernelEnv state.env, kernelEnv after.env)
  let added := addedNames base env
  let (roots, goals) ← match wanted with
    | none => pure (added, #[])
    | some wanted =>
      pure (added.filter fun n => wanted.contains (privateToUserName? n |>.getD n), ← sorryGoals after.env added)
  try
    let (handOver, written) ← encode base env roots
    for name in added do
      if written.contains name then continue
      let some command := done.find? fun each => each.deferred && each.adds name | continue
      unless (← command.checked.get).contains name do checkUnused env name
      command.checked.modify (·.insert name)
    return (done, { diagnostics := report.diagnostics ++ goals }, handOver)
  catch error =>
    let diagnostics := #[{ severity := "error", text := toString error }]
    return (done, { failure := "hand_over", diagnostics }, .empty)

end Worker
