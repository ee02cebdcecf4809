import Worker.Prover.Serve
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

structure HarvestRequest where
  text : String
  /-- Whether the steps after a failed one could earn anything. -/
  pastFailures : Bool
  deriving FromJson

/-- `earlier` is what this process has compiled already. Those commands are not run again, nor is the tactic at
which that stopped. -/
unsafe def harvest (state : Command.State) (earlier : Earlier) : IO Unit := do
  let request ← receiveJson HarvestRequest
  let mut lines := (request.text.splitOn "\n").toArray
  let stream : Stream := { base := kernelEnv state.env, state := ← IO.mkRef {}, alive := ← IO.mkRef #[] }
  let current ← IO.mkRef none
  let failedAt := (earlier.failure.filter (·.1 == request.text)).map (·.2)
  let mut state := state
  let mut done := earlier.done
  let mut input := inputOf lines
  let mut parser : Parser.ModuleParserState := {}
  let mut serial := 0
  let mut deferKernel := true
  repeat
    serial := serial + 1
    let (before, scope) := (state.env, state.scopes.head!)
    let keep := keepable (fun name => before.contains (scope.currNamespace ++ name)) (Name.appendIndexAfter `example serial)
    let mut parsed := parseAt input state parser
    if isTheorem (keep parsed.1) && (badLine input state parser).isSome then
      lines := repair lines state parser
      input := inputOf lines
      parsed := parseAt input state parser
    let (written, next, _) := parsed
    if written.isOfKind ``Parser.Command.eoi || written.isOfKind ``Parser.Command.exit then break
    let command := keep written
    deferKernel := deferKernel && !mentionsKernel command
    let placeOf (stx : Syntax) := input.fileMap.toPosition (stx.getPos?.getD parser.pos)
    let same := done.head?.filter (·.standsFor written (placeOf written) deferKernel)
    done := if same.isSome then done.drop 1 else []
    let owner := (command.find? (·.isOfKind ``Parser.Command.declId)).elim .anonymous (·[0].getId)
    let emit label levelParams type value := do
      let name := Name.num (.str `_step s!"{label} of {owner}") (← stream.alive.get).size
      stream.write (kernelEnv before) [] (some (.thmDecl { name, levelParams, type, value }))
    let recorder : Recorder := {
      before, emit, finished := ← IO.mkRef #[], watched := ← IO.mkRef #[]
      pastFailures := request.pastFailures, failed := ← IO.mkRef false }
    let after ← match same.filter fun _ => command.structEq written with
      | some same => pure same.after
      | none => do
        current.set (some recorder)
        let plain := withLogging <| Command.elabCommandTopLevel <|
          if isTheorem command then markSteps (fun tactic => failedAt == some (placeOf tactic)) command else command
        let run := Frontend.runCommandElabM <| if deferKernel && isTheorem command then
          Command.withScope (fun scope => { scope with opts := debug.skipKernelTC.set scope.opts true }) plain
        else plain
        let commandState := { state with env := withSteps before current }
        let result ← IO.FS.withIsolatedStreams <| EIO.toBaseIO <|
          run.run { inputCtx := input } |>.run { commandState, parserState := next, cmdPos := parser.pos }
        pure (result.2.toOption.elim state fun (_, after) => (takeMessages after.commandState).2)
    let added := addedNames (kernelEnv before) (kernelEnv after.env)
    stream.write (kernelEnv after.env) added none
    -- The steps of a proof whose tactics were not run one by one are read from its term.
    let deep := (← recorder.finished.get).isEmpty
    for name in added do
      if let (some (.thmInfo { value, .. }), false) := (after.env.find? name, name.isInternalDetail && !isPrivateName name) then
        runFeedback after.env () (recorder.scan deep value)
    parser := next
    state := same.elim after (·.after)
  send .empty

end Worker.Milestones

unsafe def Role.harvest (_header state : Lean.Elab.Command.State) (earlier : Worker.Earlier) : IO Unit :=
  Worker.Milestones.harvest state earlier
