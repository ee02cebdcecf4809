import Worker.Prover.Elaborate

/-! Runs a proof's tactics one by one, going on after a failure, and reports each finished step as a theorem. -/

open Lean Meta Elab Tactic

namespace Worker.Milestones

structure Step where
  type : Expr
  /-- In the local context where it was made. -/
  proof : Expr

/-- What the steps of one command share. -/
structure Recorder where
  /-- Before the command. Whatever the command adds may yet be taken back. -/
  before : Environment
  emit : (label : String) → (levels : List Name) → (type value : Expr) → IO Unit
  finished : IO.Ref (Array Step)
  /-- Goals that count as steps once they are closed. -/
  watched : IO.Ref (Array MVarId)
  /-- Whether the steps after a failed one are run. -/
  pastFailures : Bool
  failed : IO.Ref Bool

/-- Replaces the constants that `now` adds to `before` by their values. -/
partial def inlineNew (before now : Environment) (e : Expr) : Expr :=
  e.replace fun
    | .const name levels => if before.contains name then none else
      match now.find? name with
      | some (.thmInfo v) => some (inlineNew before now (v.value.instantiateLevelParams v.levelParams levels))
      | some (.defnInfo v) => if v.safety != .safe then none else
        some (inlineNew before now (v.value.instantiateLevelParams v.levelParams levels))
      | _ => none
    | _ => none

/-- The local variables that `terms` need, in the order of the context. -/
def neededBy (terms : Array Expr) : MetaM (Array LocalDecl) := do
  let mut used := terms.foldl collectFVars {}
  let mut needed := #[]
  for id in (← getLCtx).getFVarIds.reverse do
    unless used.fvarSet.contains id do continue
    let decl ← instantiateLocalDeclMVars (← id.getDecl)
    used := (decl.type :: decl.value?.toList).foldl collectFVars used
    needed := needed.push decl
  return needed.reverse

def abstractOver (decls : Array LocalDecl) (step : Step) : Step :=
  decls.foldr (init := step) fun decl { type, proof } =>
    let (type, proof) := (type.abstract #[decl.toExpr], proof.abstract #[decl.toExpr])
    match decl.value? with
    | some value => ⟨type.instantiate1 value, proof.instantiate1 value⟩
    | none => ⟨.forallE decl.userName decl.type type decl.binderInfo, .lam decl.userName decl.type proof decl.binderInfo⟩

def inScope (e : Expr) : MetaM Bool := do
  let context ← getLCtx
  return !e.hasAnyFVar (!context.contains ·)

partial def conjuncts (step : Step) : Array Step :=
  match step.type.consumeMData.and? with
  | some (a, b) => #[step] ++ conjuncts ⟨a, mkApp3 (mkConst ``And.left) a b step.proof⟩
      ++ conjuncts ⟨b, mkApp3 (mkConst ``And.right) a b step.proof⟩
  | none => #[step]

/-- Replaces the hypotheses that `known` proves by their proofs. -/
def discharge (known : Array Step) (step : Step) : MetaM Step := do
  let mut step := step
  let mut done : FVarIdSet := {}
  repeat
    let some decl := (← neededBy #[step.proof]).findRev? (!done.contains ·.fvarId) | break
    done := done.insert decl.fvarId
    if step.type.containsFVar decl.fvarId then continue
    let type := decl.type.consumeMData
    let some earlier ← known.findM? fun each =>
      pure (each.type.consumeMData == type && !each.proof.containsFVar decl.fvarId) <&&> inScope each.proof | continue
    step := { step with proof := .letE decl.userName type earlier.proof (step.proof.abstract #[decl.toExpr]) false }
  return step

/-- Frees a step of a witness that `obtain` took from a finished step, unless its statement mentions it. -/
partial def dropWitnesses (known : Array Step) (step : Step) (fuel := 8) : MetaM Step := do
  if fuel == 0 then return step
  for witness in (← neededBy #[step.proof]).reverse do
    if step.type.containsFVar witness.fvarId || (← isProp witness.type) then continue
    for source in known do
      unless (← inScope source.proof) && !source.proof.containsFVar witness.fvarId do continue
      let stated ← whnfD source.type
      let some (domain, property) := stated.app2? ``Exists | continue
      unless domain == witness.type do continue
      let property' := property.beta #[witness.toExpr]
      let freed ← withLocalDeclD `spec property' fun spec => do
        let inner ← discharge (conjuncts ⟨property', spec⟩) step
        let needed ← neededBy #[inner.type, inner.proof]
        if needed.any fun each => each.toExpr != spec && each.type.containsFVar witness.fvarId then return none
        let body := (abstractOver #[witness, ← spec.fvarId!.getDecl] inner).proof
        return some (mkApp5 (mkConst ``Exists.elim stated.getAppFn.constLevels!) domain property step.type source.proof body)
      if let some proof := freed then return ← dropWitnesses known (← discharge known { step with proof }) (fuel - 1)
  return step

def Recorder.publish (recorder : Recorder) (label : String) (step : Step) : MetaM Unit := do
  let { type, proof } := abstractOver (← neededBy #[step.type, step.proof]) step
  let now ← getEnv
  let (type, proof) := (inlineNew recorder.before now type, inlineNew recorder.before now proof)
  if [type, proof].any fun e => e.hasMVar || e.hasFVar then return
  recorder.emit label (collectLevelParams (collectLevelParams {} type) proof).params.toList type proof

/-- A step is reported twice: with the earlier steps that it uses as hypotheses, and with their proofs. -/
def Recorder.record (recorder : Recorder) (name : Name) (type proof : Expr) : MetaM Unit := do
  let (type, proof) := (← instantiateMVars type, ← instantiateMVars proof)
  if proof.hasExprMVar || proof.hasSorry || type.hasExprMVar || !(← isProp type) then return
  let known ← recorder.finished.get
  -- The block of a `have` ends before its name is known.
  if name.isAnonymous && known.any (·.proof == proof) then return
  let label := if name.isAnonymous || name.hasMacroScopes then "a step" else s!"step {name}"
  let step : Step := { type, proof }
  if proof.isFVar then return ← recorder.finished.set (known ++ conjuncts step)
  recorder.publish label step
  let full ← dropWitnesses known (← discharge known step)
  if full.proof != proof then recorder.publish label full
  recorder.finished.set (known ++ conjuncts step)

def isUnfinished (e : Expr) : Bool := e.hasSorry || e.hasExprMVar

/-- Records the `have`s of an unfinished term, and whatever it passes to a goal or takes apart. With `deep` it also
records the `have`s inside finished terms. -/
partial def Recorder.scan (recorder : Recorder) (deep : Bool) (e : Expr) : MetaM Unit := do
  let isHave (e : Expr) := e.isLet && !e.letName!.hasMacroScopes || e.isAppOfArity `letFun 4
  unless isUnfinished e || deep && (e.find? isHave).isSome do return
  let scan := recorder.scan deep
  let step (name : Name) (type value body : Expr) : MetaM Unit := do
    scan value
    recorder.record name type value
    if ← isProp type then withLocalDeclD name type fun x => scan (body.instantiate1 x)
    else scan (body.instantiate1 value)
  match e with
  | .mdata _ inner => scan inner
  | .lam name type body info => withLocalDecl name info type fun x => scan (body.instantiate1 x)
  | .letE name type value body _ => step name type value body
  -- Older versions of Lean write `have` like this.
  | .app (.app (.app (.app (.const `letFun _) _) _) value) (.lam name type body _) => step name type value body
  | .app .. =>
    if e.isAppOf ``sorryAx then return
    scan e.getAppFn
    let unfinished := isUnfinished e
    for argument in e.getAppArgs do
      scan argument
      if unfinished && !isUnfinished argument then
        if ← isProof argument then recorder.record .anonymous (← inferType argument) argument
  | _ => pure ()

/-- Bookkeeping must neither fail a proof nor count against its heartbeats' limit. -/
def quietly (action : MetaM Unit) : MetaM Unit :=
  withCurrHeartbeats <| tryCatchRuntimeEx (withNewMCtxDepth action) fun _ => pure ()

/-- Leaves a `sorry` in the proof of the main goal, which stays open for the steps to come. -/
def spoilGoal : TacticM Unit := do
  let goal :: others ← getUnsolvedGoals | return
  goal.withContext do
    let type ← goal.getType
    let rest ← mkFreshExprSyntheticOpaqueMVar type (← goal.getTag)
    goal.assign (.letE `failed (mkConst ``True) (← mkSorry (mkConst ``True) true) rest false)
    setGoals (rest.mvarId! :: others)

def stepKind : Name := `Worker.Milestones.step

/-- `stx` holds a tactic and says whether it is the first of its block, whether more follow, and whether it is
known to fail. -/
def Recorder.runStep (recorder : Recorder) : Tactic := fun stx => do
  let before ← getUnsolvedGoals
  if !recorder.pastFailures && (← recorder.failed.get) then return ← before.forM (admitGoal ·)
  if stx[1].isAtom then recorder.watched.modify (· ++ before.take 1)
  let saved ← Tactic.saveState
  withCurrHeartbeats <| tryCatchRuntimeEx (if stx[3].isAtom then failure else evalTactic stx[0]) fun _ => do
    saved.restore
    recorder.failed.modify (· || !before.isEmpty)
    spoilGoal
  let after ← getUnsolvedGoals
  if after.length > before.length then recorder.watched.modify (· ++ after)
  if let goal :: _ := before then
    quietly <| goal.withContext do recorder.scan false (← instantiateMVars (.mvar goal))
    -- A `sorry` has closed the goal, so the steps that follow get a copy of it.
    if after.isEmpty && stx[2].isAtom && (← instantiateMVars (.mvar goal)).hasSorry then
      goal.withContext do setGoals [(← mkFreshExprSyntheticOpaqueMVar (← goal.getType)).mvarId!]
  for goal in (← recorder.watched.modifyGet (·, #[])).reverse do
    let some decl := (← getMCtx).findDecl? goal | continue
    let proof ← instantiateMVars (.mvar goal)
    if proof.hasExprMVar then recorder.watched.modify (#[goal] ++ ·)
    else quietly <| goal.withContext <| recorder.record .anonymous decl.type proof

/-- Tactics that act on the failure of those inside them. -/
def backtracking : List String :=
  ["first", "try", "repeat", "repeat'", "repeat1'", "iterate", "any_goals", "solve", "fail_if_success", "success_if_fail_with_msg"]

/-- Wraps each tactic of each block in a step. `fails` tells the tactic that is known to fail. -/
partial def markSteps (fails : Syntax → Bool) (stx : Syntax) : Syntax :=
  match stx with
  | .node info kind arguments =>
    if stx.isQuot || stx[0].isAtom && backtracking.contains stx[0].getAtomVal then stx else
    -- A tactic that fails on one goal may close the others.
    let repeats := arguments.any fun each => each.isAtom && ["all_goals", "<;>"].contains each.getAtomVal
    let stx := Syntax.node info kind (arguments.map (markSteps fun each => !repeats && fails each))
    let wrap (at' : Nat) := stx.setArg at' <| stx[at'].setArgs <| (Array.range stx[at'].getNumArgs).map fun i =>
      let tactic := stx[at'][i]
      let flag (holds : Bool) := if holds then mkAtom "" else mkNullNode
      let failing := fails tactic && (tactic.find? (·.isOfKind stepKind)).isNone
      if i % 2 == 1 then tactic else
        mkNode stepKind #[tactic, flag (i == 0), flag (i + 2 < stx[at'].getNumArgs), flag failing]
    if kind == ``Parser.Tactic.tacticSeq1Indented then wrap 0
    else if kind == ``Parser.Tactic.tacticSeqBracketed then wrap 1 else stx
  | _ => stx

/-- An environment in which marked steps run under the recorder that `current` holds. -/
def withSteps (env : Environment) (current : IO.Ref (Option Recorder)) : Environment :=
  let value : Tactic := fun stx => do
    if let some recorder ← current.get then recorder.runStep stx else evalTactic stx[0]
  -- Starting from a known entry keeps this free of fields that differ between versions.
  match tacticElabAttribute.getEntries env ``Parser.Tactic.skip, tacticElabAttribute.getEntries env stepKind with
  | known :: _, [] => tacticElabAttribute.ext.addEntry env { known with key := stepKind, value }
  | _, _ => env

end Worker.Milestones
