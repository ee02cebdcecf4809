import Worker.Tools.Closure
import Worker.Prover.Context

/-! Reads a reference proof command by command: what each declares and uses, and the steps of its theorems. -/

open Lean Elab Meta

namespace Worker.Derive

/-- The tokens that the author wrote, which say more of the work than the size of a term does. -/
partial def tokens : Syntax → Nat
  | .node _ kind args => if kind == `hygieneInfo then 0 else if kind == choiceKind then tokens args[0]! else
    args.foldl (· + tokens ·) 0
  | .missing => 0
  | _ => 1

partial def collect (wanted : Syntax → Bool) (stx : Syntax) : Array Syntax :=
  stx.getArgs.foldl (· ++ collect wanted ·) (if wanted stx then #[stx] else #[])

/-- Offsets in UTF-8 bytes. -/
def span (stx : Syntax) : Nat × Nat := ((stx.getPos?.getD 0).byteIdx, (stx.getTailPos?.getD 0).byteIdx)

def userName (name : Name) : Name := privateToUserName? name |>.getD name

structure Step where
  source : Syntax
  closed : Closure.Closed
  constants : Array Name
  /-- What its proof applies, if that is all that it does. -/
  head : Option Name

structure Theorem where
  name : Name
  value : Syntax
  steps : Array Step

structure Piece where
  source : Syntax
  /-- Without a theorem's helpers, which belong to whichever command first asked Lean for them. -/
  owned : List Name
  /-- The names that the author gave. -/
  named : Array Name
  theorems : Array Theorem

/-- The tactics of `:= by …` that stand outside any case or bullet. -/
def topTactics (value : Syntax) : Array Syntax :=
  let block := (value[1].find? (·.isOfKind ``Parser.Term.byTactic)).getD .missing
  if value.isOfKind ``Parser.Command.declValSimple then block[1][0][0].getSepArgs else #[]

def isHave (tactic : Syntax) : Bool := tactic[0].isToken "have"

def stepOf (source : Syntax) (goal : MVarId) : MetaM (Option Step) := goal.withContext do
  let (type, proof, rest) ← match (← instantiateMVars (.mvar goal)).consumeMData with
    | .letE _ type proof rest _ | mkApp4 (.const `letFun _) type _ proof (.lam _ _ rest _) => pure (type, proof, rest)
    | _ => return none
  unless rest.hasLooseBVar 0 && (← isProp type) do return none
  -- A recursive call would close the step over the theorem itself.
  if (← getLCtx).any fun decl => decl.isAuxDecl && proof.containsFVar decl.fvarId then return none
  -- `omega` mentions every number in sight, though a variable that only the proof has could be any value.
  let needed ← (collectFVars {} proof).fvarIds.map Expr.fvar |>.filterM fun x => do
    let sort ← inferType x
    isProof x <||> (Option.isSome <$> isClass? sort) <||> (Option.isNone <$> do synthInstance? (← mkAppM ``Nonempty #[sort]))
  let closed ← Closure.close type needed
  return some { source, closed, constants := constantsIn [type, proof], head := proof.consumeMData.getAppFn.constName? }

def stepsOf (trees : List InfoTree) (value : Syntax) : IO (Array Step) := do
  let infos := trees.foldl (init := #[]) fun all tree => tree.foldInfo (init := all) fun context info all =>
    if let .ofTacticInfo info := info then all.push (context, info) else all
  (topTactics value).filter isHave |>.filterMapM fun source => do
    let some (context, info) := infos.find? (span ·.2.stx == span source) | return none
    let some goal := info.goalsBefore.head? | return none
    -- The outermost tactic ends knowing the whole proof.
    let some (_, whole) := infos.find? (·.2.stx.find? (span · == span source) |>.isSome) | return none
    let found ← ({ context with mctx := whole.mctxAfter }.runMetaM {} (stepOf source goal)).toBaseIO
    return found.toOption.join

def pieceOf (source : Syntax) (before : Environment) (after : Command.State) : IO Piece := do
  let added := addedNames (kernelEnv before) (kernelEnv after.env)
  let mut named := #[]
  let mut theorems := #[]
  for declaration in collect (·.getArgs.any (·.isOfKind ``Parser.Command.declId)) source do
    let written := (declaration.getArgs.find? (·.isOfKind ``Parser.Command.declId)).get![0].getId
    let fits := added.filter fun name => (written.replacePrefix `_root_ .anonymous).isSuffixOf (userName name)
    let some name := (fits.toArray.qsort (·.getNumParts < ·.getNumParts))[0]? | continue
    named := named.push name
    if (kernelEnv after.env).find? name matches some (.thmInfo _) && !declaration.isOfKind ``Parser.Command.instance then
      let value := declaration[3]
      theorems := theorems.push { name, value, steps := ← stepsOf after.infoState.trees.toList value }
  let owned := if !named.isEmpty && theorems.size == named.size then named.toList else added
  return { source, owned, named, theorems }

/-- The text is known to compile, so its messages are dropped and its theorems are not checked again. -/
partial def readPieces (input : Parser.InputContext) (state : Command.State) (parser : Parser.ModuleParserState := {})
    (pieces : Array Piece := #[]) : IO (Environment × Array Piece) := do
  let (command, next, _) := Context.parse input state parser
  if Parser.isTerminalCommand command then return (state.env, pieces)
  let plain := withLogging (Command.elabCommandTopLevel command)
  let action := Frontend.runCommandElabM <| if isTheorem command then
    Command.withScope (fun scope => { scope with opts := debug.skipKernelTC.set scope.opts true }) plain
  else plain
  let commandState := { state with infoState := { enabled := (command.find? isHave).isSome } }
  let (_, _, after) ← IO.FS.withIsolatedStreams <|
    action.run { inputCtx := input } |>.run { commandState, parserState := next, cmdPos := parser.pos }
  let after := (takeMessages after.commandState).2
  readPieces input after next (pieces.push (← pieceOf command state.env after))

/-- What `roots` rest on, outside the imports. It does not look beneath a name that `stop` holds for. -/
partial def reach (base env : KernelEnv) (stop : Name → Bool) (roots : Array Name) (seen : NameHashSet := {}) :
    NameHashSet :=
  roots.foldl (init := seen) fun seen name =>
    if seen.contains name || base.constants.contains name then seen
    else if stop name then seen.insert name
    else reach base env stop (constantsIn ((declarationOf env name).map (partsOf · |>.terms) |>.getD [])) (seen.insert name)

end Worker.Derive
