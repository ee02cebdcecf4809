import Worker.Sandbox.Channel
import Worker.Prover.Elaborate

/-! Compiles a task's context, from the header or from where a shorter context ended. The text is trusted. -/

open Lean Elab

namespace Worker.Context

/-- The last command of a context, with all that it takes to parse it again. -/
structure Last where
  state : Command.State
  parser : Parser.ModuleParserState
  command : Syntax

def parse (input : Parser.InputContext) (state : Command.State) (parser : Parser.ModuleParserState) :=
  let scope := state.scopes.head!
  Parser.parseCommand input
    { env := state.env, options := scope.opts, currNamespace := scope.currNamespace, openDecls := scope.openDecls }
    parser {}

/-- Where to go on in a longer text. `none` if the rest of that text belongs to the last command. -/
def resume (input : Parser.InputContext) : Option Last → Option Parser.ModuleParserState
  | none => some {}
  | some last =>
    let (command, next, errors) := parse input last.state last.parser
    let same := command.structEq last.command && command.getTailPos? == last.command.getTailPos?
    if same && !errors.hasErrors && !Parser.isTerminalCommand command then some next else none

/-- A theorem with `lcProof` for its proof, unless later commands can tell: `rfl` makes a theorem one for
`dsimp`, and `where` and `let rec` declare names. -/
partial def withoutProof (command : Syntax) : Command.CommandElabM Syntax := do
  if command.isOfKind ``Parser.Command.in then
    if (command[0].find? (·.getId == `deprecated.oldSectionVars)).isSome then return command
    return command.setArg 2 (← withoutProof command[2])
  let value := command[1][3]
  let known := [``Parser.Command.declValSimple, ``Parser.Command.declValEqns].contains value.getKind
  let declares := (value.find? (·.isOfKind ``Parser.Term.letRecDecl)).isSome
  -- With this option, the proof decides which hypotheses the theorem has.
  let oldVariables := (← getOptions).getBool `deprecated.oldSectionVars
  if !known || declares || oldVariables || value[1].isIdent then return command
  let assumed ← withRef value `(Parser.Command.declValSimple| := $(mkCIdent ``lcProof):ident)
  return command.setArg 1 (command[1].setArg 3 assumed)

/-- Earlier kernels unfold theorems, so they need their proofs. -/
def theoremsAreOpaque : Bool := Lean.version.minor ≥ 33

partial def run (input : Parser.InputContext) (built : Bool) (state : Command.State)
    (parser : Parser.ModuleParserState) (last : Option Last) : IO (Command.State × Option Last × Report) := do
  let (command, next, errors) := parse input state parser
  let report ← Report.log {} "parse" errors.toList
  if report.failure.isSome || command.isOfKind ``Parser.Command.eoi then return (state, last, report)
  let plain (command : Syntax) := withLogging (Command.elabCommandTopLevel command)
  let action := Frontend.runCommandElabM <| if built && isTheorem command then
    Command.withScope (fun scope => { scope with opts := debug.skipKernelTC.set scope.opts true }) do
      plain (← (if theoremsAreOpaque then withoutProof command else pure command))
  else plain command
  let (_, _, after) ← IO.FS.withIsolatedStreams <|
    action.run { inputCtx := input } |>.run { commandState := state, parserState := next, cmdPos := parser.pos }
  let (messages, after) := takeMessages after.commandState
  let report ← Report.log {} "elaborate" (messages.filter (·.severity == .error))
  let last := some { state, parser, command : Last }
  if report.failure.isSome || Parser.isTerminalCommand command then return (after, last, report)
  run input built after next last

/-- For the judge, a proof that was left out is a mention of the axioms that the build found it to need at most. -/
def withAxioms (env : KernelEnv) (names : List Name) : IO KernelEnv :=
  let axioms := [``propext, ``Quot.sound, ``Classical.choice].filter (env.find? · |>.isSome)
  let value := mkAppN (mkConst ``True.intro) (axioms.toArray.map (mkConst ·))
  names.foldlM (init := env) fun env name => do
    let some (.thmInfo info) := env.find? name | return env
    unless (constantsIn [info.value]).contains ``lcProof do return env
    let .ok env := addToKernel env (.thmDecl { info with value }) (check := false)
      | throw <| .userError s!"cannot assume `{name}`"
    return env

/-- Reads a whole context, of which `state` has seen the part up to `last`, and hands all of it over.
`built` says that a build has checked its theorems and found only the standard axioms. -/
unsafe def compile (imports : Environment) (state : Command.State) (last : Option Last) (built : Bool) :
    IO (Command.State × Option Last) := do
  let input := Parser.mkInputContext (← receiveText) "Submission.lean"
  let (after, last, report) ← match resume input last with
    | some parser => run input built state parser last
    | none => pure (state, last, { failure := "parse" })
  let handOver : IO ByteArray := do
    if report.failure.isSome then return .empty
    let (base, env) := (kernelEnv imports, kernelEnv after.env)
    let added := addedNames base env
    return (← encode base (← (if built then withAxioms env added else pure env)) added).1
  match ← handOver.toBaseIO with
  | .ok bytes => sendJson report; send bytes
  | .error error =>
    sendJson { failure := "hand_over", diagnostics := #[{ severity := "error", text := toString error }] : Report }
    send .empty
  return (after, last)

end Worker.Context
