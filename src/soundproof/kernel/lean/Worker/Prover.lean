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

partial def isTheorem (command : Syntax) : Bool :=
  if command.isOfKind ``Parser.Command.in then isTheorem command[2]
  else command[1].isOfKind ``Parser.Command.theorem || command.getKind.components.getLast? == some `lemma

/-- The environments around a command that the kernel did not check. -/
structure Deferred where
  old : Environment
  new : Environment

def Deferred.covers (d : Deferred) (name : Name) : Bool :=
  (kernelEnv d.new).constants.map₂.contains name && !(kernelEnv d.old).constants.map₂.contains name

/-- Runs the commands of `text` from `state`, and stops after the first that fails. With `deferKernel`,
theorems are added unchecked, since the judge is about to check them. -/
partial def elaborate (state : Command.State) (text : String) (deferKernel : Bool) :
    IO (Command.State × Report × List Deferred) :=
  go (Parser.mkInputContext text "Submission.lean") state {} {} []
where
  go (inputCtx : Parser.InputContext) (state : Command.State) (parser : Parser.ModuleParserState)
      (report : Report) (deferred : List Deferred) : IO (Command.State × Report × List Deferred) := do
    let scope := state.scopes.head!
    let (command, next, errors) := Parser.parseCommand inputCtx
      { env := state.env, options := scope.opts, currNamespace := scope.currNamespace
        openDecls := scope.openDecls } parser {}
    let report ← report.log "parse" errors.toList
    if report.failure.isSome then return (state, report, deferred)
    let defer := deferKernel && isTheorem command
    let plain := withLogging (Command.elabCommandTopLevel command)
    let run := Frontend.runCommandElabM <| if defer then
      Command.withScope (fun scope => { scope with opts := debug.skipKernelTC.set scope.opts true }) plain
    else plain
    let (output, _, after) ← IO.FS.withIsolatedStreams <|
      run.run { inputCtx } |>.run { commandState := state, parserState := next, cmdPos := parser.pos }
    let deferred := if defer then ⟨state.env, after.commandState.env⟩ :: deferred else deferred
    let (messages, state) := takeMessages after.commandState
    let printed : List Message := if output.isEmpty then [] else
      [{ fileName := "", pos := inputCtx.fileMap.toPosition parser.pos, severity := .information, data := output }]
    let report ← report.log "elaborate" (messages ++ printed)
    if report.failure.isSome || Parser.isTerminalCommand command then return (state, report, deferred)
    go inputCtx state next report deferred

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
unsafe def prove (state : Command.State) (text : String) (wanted : Option (Array Name)) (deferKernel : Bool) :
    IO (Command.State × Report × ByteArray) := do
  let (after, report, deferred) ← elaborate state text deferKernel
  if report.failure.isSome then return (after, report, .empty)
  let (base, env) := (kernelEnv state.env, kernelEnv after.env)
  let added := addedNames base env
  let (roots, goals) ← match wanted with
    | none => pure (added, #[])
    | some wanted =>
      pure (added.filter fun n => wanted.contains (privateToUserName? n |>.getD n), ← sorryGoals after.env added)
  try
    let (handOver, written) ← encode base env roots
    for name in added do
      if !written.contains name && deferred.any (·.covers name) then checkUnused env name
    return (after, { diagnostics := report.diagnostics ++ goals }, handOver)
  catch error =>
    let diagnostics := #[{ severity := "error", text := toString error }]
    return (after, { failure := "hand_over", diagnostics }, .empty)

end Worker
