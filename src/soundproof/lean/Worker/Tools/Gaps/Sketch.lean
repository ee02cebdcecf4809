import Worker.Tools.Closure
import Worker.Prover.Context
import Worker.Prover.Outline
import Worker.Tools.Gaps.Repair
import Worker.Tools.Gaps.Wire

/-! Runs a sketch and reports the goal of each `sorry`, then its outline. It runs the sketch's code, so nothing it says is believed. -/

open Lean Meta Elab

namespace Worker.Gaps

/-- One goal of one `sorry`. Offsets are in bytes. -/
structure Site where
  command : Nat
  start : Nat
  stop : Nat
  tactic : Bool
  statement : Json := .null
  /-- Names for the locals that have none, as `rename_i` takes them. -/
  renamed : Array String := #[]
  arguments : Array String := #[]
  /-- The ranges of the commands whose declarations the statement needs. -/
  needs : Array (Nat × Nat) := #[]
  deriving ToJson

abbrev Origins := NameMap (Nat × Nat)

partial def needed (env : Environment) (origins : Origins) (names : List Name) (seen : NameSet := {}) :
    Array (Nat × Nat) :=
  match names with
  | [] => #[]
  | name :: rest => match origins.find? name, env.find? name, seen.contains name with
    | some range, some info, false =>
      (needed env origins (info.getUsedConstantsAsSet.toList ++ rest) (seen.insert name)).push range
    | _, _, _ => needed env origins rest seen

def describe (site : Site) (origins : Origins) (before : Environment) (goal : Expr) : MetaM Site := do
  let closed ← Closure.close goal
  -- A gap has no proofs of the sketch to refer to, nor the matchers of the theorem that it is in.
  let type ← Core.transform closed.type (pre := fun e => do
    let .const name levels := e.getAppFn | return .continue
    let some info := (← getEnv).find? name | return .continue
    let value := match info with
      | .thmInfo v => if origins.contains name || !before.contains name then some v.value else none
      | .defnInfo v => if before.contains name then none else some v.value
      | _ => none
    let some value := value | return .continue
    return .visit ((value.instantiateLevelParams info.levelParams levels).beta e.getAppArgs))
  if type.hasMVar || type.hasFVar then return site
  let lctx ← getLCtx
  let hidden := lctx.foldl (init := #[]) fun hidden decl =>
    let shadowed := (lctx.findFromUserName? decl.userName).any (·.fvarId != decl.fvarId)
    if !decl.isImplementationDetail && (decl.userName.hasMacroScopes || shadowed) then hidden.push decl.toExpr else hidden
  let renamed := (Array.range hidden.size).map (s!"unnamed_{· + 1}")
  let arguments ← closed.arguments.mapM fun x => do
    if let some i := hidden.findIdx? (· == x) then return renamed[i]!
    let decl ← x.fvarId!.getDecl
    return if decl.isImplementationDetail then "_" else decl.userName.toString
  let needs := needed (← getEnv) origins type.getUsedConstants.toList
  return { site with statement := termToJson true type, renamed, arguments, needs }

def isWritten (stx : Syntax) (words : List String) : Bool :=
  stx.getNumArgs == 1 && words.contains stx[0].getAtomVal && stx.getHeadInfo matches .original ..

def sitesOf (command : Syntax) (origins : Origins) (before : Environment) (state : Command.State) :
    IO (Array Site) := do
  let mut sites := #[]
  for tree in state.infoState.trees do
    let nodes := (tree.substitute state.infoState.assignment).foldInfo (init := #[]) fun context info all =>
      if isWritten info.stx ["sorry", "admit"] then all.push (context, info) else all
    for (context, info) in nodes do
      let site : Site := { command := startOf command, start := startOf info.stx, stop := stopOf info.stx, tactic := false }
      match info with
      | .ofTermInfo term =>
        unless info.stx.isOfKind ``Parser.Term.sorry do continue
        let found := context.runMetaM term.lctx do describe site origins before (← inferType term.expr)
        sites := sites.push (← found <|> pure site)
      | .ofTacticInfo step =>
        let (goal :: _) := step.goalsBefore | continue
        let site := { site with tactic := true }
        -- Later steps may have filled in metavariables of this goal.
        let mctx := if (context.mctx.findDecl? goal).isSome then context.mctx else step.mctxAfter
        let found := { context with mctx }.runMetaM {} <| goal.withContext do
          describe site origins before (← goal.getType)
        sites := sites.push (← found <|> pure site)
      | _ => continue
  return sites

def runCommand (input : Parser.InputContext) (state : Command.State) (command : Syntax) :
    IO (Command.State × List Message) := do
  let run := Frontend.runCommandElabM (withLogging (Command.elabCommandTopLevel command))
  let (_, _, after) ← IO.FS.withIsolatedStreams <| run.run { inputCtx := input }
    |>.run { commandState := state, parserState := {}, cmdPos := command.getPos?.getD 0 }
  let (messages, after) := takeMessages after.commandState
  return (after, messages.filter (·.severity == .error))

/-- At a command that fails it asks for repairs, and reads the mended text from that command on. -/
partial def runSketch (state : Command.State) (parser : Parser.ModuleParserState := {}) (origins : Origins := {})
    (sites : Array Site := #[]) (outline : Array Outline.Entry := #[]) (text : Option String := none) : IO Unit := do
  let text ← text.elim receiveText pure
  let input := Parser.mkInputContext text "Submission.lean"
  let offset (message : Message) := (input.fileMap.ofPosition message.pos).byteIdx
  let mend (repairs : List Repair) : IO Unit := do
    sendJson (Json.mkObj [("repairs", toJson repairs)])
    runSketch state parser origins sites outline
  let (command, next, errors) := Context.parse input state parser
  if let error :: _ := errors.toList then return ← mend [⟨"parse", parser.pos.byteIdx, offset error⟩]
  if Parser.isTerminalCommand command then
    sendJson (Json.mkObj [("sites", toJson sites)])
    return ← sendJson outline
  let (after, errors) ← runCommand input { state with infoState := { enabled := true } } command
  unless errors.isEmpty do
    return ← mend <| errors.map fun error =>
      repairFor command (offset error) (error.data.hasTag (· == `Tactic.unsolvedGoals))
  let sites := sites ++ (← sitesOf command origins state.env after)
  let origins := (addedNames (kernelEnv state.env) (kernelEnv after.env)).foldl (init := origins)
    (·.insert · (startOf command, stopOf command))
  let scope := state.scopes.head!.currNamespace
  let entry := { Outline.describe text.toUTF8 command with scope := if scope.isAnonymous then "" else scope.toString }
  runSketch after next origins sites (outline.push entry) text

end Worker.Gaps

def Role.sketch (_header state : Lean.Elab.Command.State) : IO Unit :=
  Worker.Gaps.runSketch state
