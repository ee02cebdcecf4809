import Worker.Tools.Gaps.Sketch

/-! Checks and prints the statements that a sketch's fork reported, in a fork that has not run the sketch. -/

open Lean Meta Elab

namespace Worker.Gaps

structure Question where
  /-- The text before the gap, in parts. Those marked `false` are the sketch's definitions. -/
  parts : Array (String × Bool)
  /-- The task's theorem, as a command. -/
  target : String
  statement : Json
  /-- A proof by logic alone, for an implication. -/
  logic : String
  deriving FromJson

structure Answer where
  signature : String
  negation : Option String
  /-- The same for statements that differ only in their names. -/
  key : String
  /-- Section variables that a theorem here has unless it omits them. -/
  included : List String
  restates : Bool
  /-- It concludes `False` from no more than the theorem's own hypotheses. -/
  bare_false : Bool
  /-- It concludes one of its hypotheses. -/
  assumed : Bool
  deriving ToJson

/-- A definition or a type, with nothing in it that runs code or leaves a hole. -/
def isPlain (command : Syntax) : Bool :=
  let last (stx : Syntax) := match stx.getKind with | .str _ name => name | _ => ""
  let risky (stx : Syntax) :=
    ["tacticSeq", "byElab", "unsafe", "partial", "sorry", "includeStr", "set_option", "meta"].contains (last stx)
    || stx.isAtom && ["eval%", "run_elab"].contains stx.getAtomVal
    || last stx == "attrInstance" && last stx[1] != "simp" && ![`reducible, `expose].contains stx[1][0].getId
  command.isOfKind ``Parser.Command.declaration && (command.find? risky).isNone
    && ["definition", "abbrev", "inductive", "structure", "instance"].contains (last command[1])

partial def runPart (state : Command.State) (text : String) (trusted : Bool) (parser : Parser.ModuleParserState := {}) :
    IO Command.State := do
  let input := Parser.mkInputContext text "Submission.lean"
  let (command, next, errors) := Context.parse input state parser
  if errors.hasErrors then throw <| .userError "a definition that it needs does not parse outside the sketch"
  if command.isOfKind ``Parser.Command.eoi then return state
  unless trusted || isPlain command do throw <| .userError "it needs more of the sketch than plain definitions"
  let (after, errors) ← runCommand input state command
  if let error :: _ := errors then throw <| .userError s!"what comes before it fails: {← error.data.toString}"
  runPart after text trusted next

def proves (proof : Syntax) (claim : Expr) : TermElabM Bool := do
  let saved ← saveState
  let found ← tryCatchRuntimeEx (handler := fun _ => pure false) <| withCurrHeartbeats <|
    withTheReader Core.Context ({ · with maxHeartbeats := 2000000 }) do
      let term ← Term.withoutErrToSorry <| Term.withSynthesize <| Term.elabTermEnsuringType proof claim
      return !(← instantiateMVars term).hasSorry
  saved.restore
  return found

/-- Unfolds the sketch's definitions that are not recursive, so that they disguise nothing. -/
def unveil (own : Name → Bool) (e : Expr) : MetaM Expr := do
  let recursive ← e.getUsedConstants.filterM (isRecursiveDefinition ·)
  zetaReduce (← deltaExpand e fun name => own name && !recursive.contains name)

def answer (type goal : Expr) (own : Name → Bool) (logic : Syntax) (included : List String) : TermElabM Answer := do
  if type.hasLooseBVars then throwError "it is not a closed term"
  if type.hasSorry then throwError "its statement holds a `sorry`"
  if let some name := type.getUsedConstants.find? (!(← getEnv).contains ·) then
    throwError "it mentions `{name}`, which the task does not have"
  check type
  unless ← isProp type do throwError "it stands for data, not for a proof"
  let canonical (e : Expr) :=
    let levels := (collectLevelParams {} e).params.toList
    e.instantiateLevelParams levels ((List.range levels.length).map fun i => .param (.mkSimple s!"v_{i + 1}"))
  let (type, goal) := (canonical type, canonical goal)
  let some signature ← Closure.signature { type, arguments := (Array.range type.getForallBinderNames.length).map .bvar }
    | throwError "no way of printing it reads back as the same statement"
  let negation ← Closure.signature { type := mkNot type }
  let gap ← unveil own type
  let implies (a b : Expr) : TermElabM Bool := proves logic (.forallE `given a b .default)
  let restates ← withTransparency .instances (isDefEq gap goal)
    <||> implies gap goal <&&> implies goal gap <&&> (not <$> implies (mkConst ``True) goal)
  let absurd ← forallTelescope goal fun xs _ => mkForallFVars xs (mkConst ``False)
  let (endsInFalse, assumed) ← forallTelescope gap fun xs claim => do
    let assumed ← xs.anyM fun x => do withReducible (isDefEq (← inferType x) claim)
    return ((← whnfR claim).isConstOf ``False, assumed)
  let bare_false ← pure endsInFalse <&&> implies gap absurd
  return { signature, negation, key := (termToJson false type).compress, included, restates, bare_false, assumed }

def stateGap (start : Command.State) (question : Question) : IO Answer := do
  let mut state := start
  let mut own : List Name := []
  for (text, trusted) in question.parts do
    let after ← runPart state text trusted
    unless trusted do own := own ++ addedNames (kernelEnv state.env) (kernelEnv after.env)
    state := after
  let stated := (← runPart state question.target true).env
  let some target := stated.find? `soundproofTarget <|> stated.find? (mkPrivateName stated `soundproofTarget)
    | throw <| .userError "the task's theorem cannot be found"
  let type ← IO.ofExcept (termOfJson question.statement)
  let logic ← IO.ofExcept (Parser.runParserCategory state.env `term question.logic)
  let included := state.scopes.head!.includedVars.map (·.eraseMacroScopes.toString)
  let result ← IO.mkRef (.error "it could not be examined" : Except String Answer)
  let (env, sketched) := (state.env, own)
  let action : Command.CommandElabM Unit := Command.liftTermElabM do
    try
      -- The target's own matchers are not there yet where the gap stands.
      let goal ← withEnv stated (deltaExpand target.type (!env.contains ·))
      result.set (.ok (← answer type (← unveil sketched.contains goal) sketched.contains logic included))
    catch error => result.set (.error (← error.toMessageData.toString))
  discard <| (Frontend.runCommandElabM action).run { inputCtx := Parser.mkInputContext "" "" }
    |>.run { commandState := state, parserState := {}, cmdPos := 0 } |>.toBaseIO
  IO.ofExcept (← result.get)

partial def serveStatements (state : Command.State) : IO Unit := do
  match ← (stateGap state (← receiveJson Question)).toBaseIO with
  | .ok answer => sendJson answer
  | .error error => sendJson (Json.mkObj [("error", clip (toString error))])
  serveStatements state

end Worker.Gaps

def Role.gaps (_header state : Lean.Elab.Command.State) : IO Unit :=
  Worker.Gaps.serveStatements state
