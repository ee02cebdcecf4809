import Worker.Sandbox.Channel
import Worker.Tools.Milestones.Repair
import Worker.Tools.Milestones.Steps

/-!
Runs an attempt to its end, whatever fails, and hands over every declaration and finished step.
They are sent as they come, so what is proved before a limit is reached is kept. This process runs
the attempt's code, and is told nothing of the milestones.
-/

open Lean Elab

namespace Worker.Milestones

/-- One hand-over, sent in pieces. -/
structure Stream where
  base : KernelEnv
  state : IO.Ref Encode.State
  /-- The encoder knows terms by their addresses. -/
  alive : IO.Ref (Array Declaration)

unsafe def Stream.write (stream : Stream) (env : KernelEnv) (roots : List Name) (step : Option Declaration) : IO Unit := do
  stream.alive.modify (· ++ step.toList ++ roots.filterMap (declarationOf env))
  let action : Encode.M Unit := do
    modify ({ · with wanted := roots })
    step.forM Encode.declaration
    Encode.drain
    modify fun s => { s with bytes := s.bytes.extract 0 (s.bytes.size - 1) }
  -- The environment shares `stream.state` between threads, so each change to it would copy its tables.
  let own ← IO.mkRef (← stream.state.swap {})
  discard (action { base := stream.base, env } own).toBaseIO
  let bytes ← own.modifyGet fun s => (s.bytes, { s with bytes := .empty })
  stream.state.set (← own.get)
  unless bytes.isEmpty do send bytes

/-- An `example`, or a second theorem of one name, as a theorem that stays in the environment. -/
partial def keepable (taken : Name → Bool) (fresh : Name) (command : Syntax) : Syntax :=
  if command.isOfKind ``Parser.Command.in then command.setArg 2 (keepable taken fresh command[2]) else
  let decl := command[1]
  if decl.isOfKind ``Parser.Command.example && decl[1][1].getNumArgs == 1 then
    command.setArg 1 <| mkNode ``Parser.Command.theorem #[mkAtomFrom decl "theorem",
      mkNode ``Parser.Command.declId #[mkIdentFrom decl fresh, mkNullNode],
      mkNode ``Parser.Command.declSig #[decl[1][0], decl[1][1][0]], decl[2]]
  else if isTheorem command && taken decl[1][0].getId then
    command.setArg 1 (decl.setArg 1 (decl[1].setArg 0 (mkIdentFrom decl[1] (decl[1][0].getId ++ fresh))))
  else command

unsafe def harvest (state : Command.State) : IO Unit := do
  let mut lines := ((← receiveText).splitOn "\n").toArray
  let stream : Stream := { base := kernelEnv state.env, state := ← IO.mkRef {}, alive := ← IO.mkRef #[] }
  let current ← IO.mkRef none
  let mut state := { state with env := withSteps state.env current }
  let mut input := inputOf lines
  let mut parser : Parser.ModuleParserState := {}
  let mut serial := 0
  repeat
    serial := serial + 1
    let (before, scope) := (state.env, state.scopes.head!)
    let keep := keepable (fun name => before.contains (scope.currNamespace ++ name)) (Name.appendIndexAfter `example serial)
    if isTheorem (keep (parseAt input state parser).1) && (badLine input state parser).isSome then
      lines := repair lines state parser
      input := inputOf lines
    let (command, next, _) := parseAt input state parser
    if command.isOfKind ``Parser.Command.eoi || command.isOfKind ``Parser.Command.exit then break
    let command := keep command
    let owner := (command.find? (·.isOfKind ``Parser.Command.declId)).elim .anonymous (·[0].getId)
    let emit label levelParams type value := do
      let name := Name.num (.str `_step s!"{label} of {owner}") (← stream.alive.get).size
      stream.write (kernelEnv before) [] (some (.thmDecl { name, levelParams, type, value }))
    let recorder : Recorder := { before, emit, finished := ← IO.mkRef #[], watched := ← IO.mkRef #[] }
    current.set (some recorder)
    let marked := if isTheorem command then markSteps command else command
    let run := Frontend.runCommandElabM (withLogging (Command.elabCommandTopLevel marked))
    let result ← IO.FS.withIsolatedStreams <| EIO.toBaseIO <|
      run.run { inputCtx := input } |>.run { commandState := state, parserState := next, cmdPos := parser.pos }
    parser := next
    let .ok (_, after) := result.2 | continue
    state := (takeMessages after.commandState).2
    let added := addedNames (kernelEnv before) (kernelEnv state.env)
    stream.write (kernelEnv state.env) added none
    -- A proof written as a term has no tactic steps.
    for name in added do
      if let some (.thmInfo { value, .. }) := state.env.find? name then
        if value.hasSorry then runFeedback state.env () (recorder.scan value)
  send .empty

end Worker.Milestones

unsafe def Role.harvest (_header state : Lean.Elab.Command.State) : IO Unit :=
  Worker.Milestones.harvest state
