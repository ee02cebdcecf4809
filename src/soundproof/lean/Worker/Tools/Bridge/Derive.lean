import Worker.Tools.Bridge.Tactics

/-! Derives a goal from one theorem. The theorem is used once, and all its hypotheses must follow from the
goal's, so a special case is never completed by the search. -/

open Lean Meta

namespace Worker.Bridge

/-- The sides of the conjunctions and equivalences in a statement, each a statement of its own, and the
function that proves the whole from them. -/
partial def parts (statement : Expr) : MetaM (Array Expr × (Array Expr → MetaM Expr)) :=
  forallTelescope statement fun xs body => do
    let sides ← match body.cleanupAnnotations.and?, body.cleanupAnnotations.iff? with
      | some (a, b), _ => pure (some (``And.intro, a, b))
      | _, some (a, b) => pure (some (``Iff.intro, ← mkArrow a b, ← mkArrow b a))
      | _, _ => pure none
    let some (rule, a, b) := sides | return (#[statement], fun proofs => pure proofs[0]!)
    let (left, fromLeft) ← parts (← mkForallFVars xs a)
    let (right, fromRight) ← parts (← mkForallFVars xs b)
    return (left ++ right, fun proofs => do
      let (a, b) := (← fromLeft (proofs.extract 0 left.size), ← fromRight (proofs.extract left.size proofs.size))
      forallTelescope statement fun xs body => do
        mkLambdaFVars xs (mkAppN (.const rule []) (body.cleanupAnnotations.getAppArgs ++ #[mkAppN a xs, mkAppN b xs])))

/-- A theorem applied to unknowns. -/
structure Use where
  proof : Expr
  conclusion : Expr
  unknowns : Array MVarId

/-- The ways to read a theorem: as it is, and by each side of a conjunction or equivalence. -/
partial def uses (proof : Expr) (unknowns : Array MVarId := #[]) : MetaM (List Use) := do
  let (xs, _, body) ← forallMetaTelescope (← instantiateMVars (← inferType proof)).cleanupAnnotations
  let (proof, conclusion) := (mkAppN proof xs, body.cleanupAnnotations)
  let unknowns := unknowns ++ xs.map (·.mvarId!)
  let rules := if conclusion.isAppOf ``And then [``And.left, ``And.right]
    else if conclusion.isAppOf ``Iff then [``Iff.mp, ``Iff.mpr] else []
  let inner ← rules.mapM fun rule => uses (mkAppN (.const rule []) (conclusion.getAppArgs.push proof)) unknowns
  return { proof, conclusion, unknowns } :: inner.flatMap id

/-- Proves the hypotheses of a use. Those that are at hand come first, since they settle variables. -/
def discharge (unknowns : Array MVarId) : SearchM Unit := do
  for unknown in unknowns do
    if !(← unknown.isAssigned) && (← isProp (← unknown.getType)) then
      discard <| succeeds (bounded <| withReducibleAndInstances unknown.assumption)
  for unknown in unknowns do
    if ← unknown.isAssigned then continue
    let type ← instantiateMVars (← unknown.getType)
    if (← isClass? type).isSome then unknown.assign (← bounded (synthInstance type))
    else if !type.hasExprMVar && (← isProp type) then close unknown
    else failure

/-- The theorem's conclusion is the goal. -/
def byInstance (goal : MVarId) (fact : Expr) : SearchM Unit := goal.withContext do
  let target ← goal.getType
  firstOf (← uses fact) fun use => do
    let mut proofs := [use.proof]
    if use.conclusion.isEq then proofs := proofs ++ [← mkEqSymm use.proof]
    firstOf proofs fun proof => do
      unless ← bounded (withReducibleAndInstances <| isDefEq (← inferType proof) target) do failure
      discharge use.unknowns
      goal.assign proof

/-- Runs `action` with the theorem's variables taken from the goal's, each once, trying namesakes first. -/
partial def withVariables (unknowns : List MVarId) (free : List LocalDecl) (tries : IO.Ref Nat)
    (action : SearchM Unit) : SearchM Unit := do
  if (← tries.get) == 0 then failure
  let unknown :: rest := unknowns | do tries.modify (· - 1); action
  let { type, userName, .. } ← unknown.getDecl
  if (← unknown.isAssigned) || (← isProp type) || (← isClass? type).isSome then
    return ← withVariables rest free tries action
  let (alike, unlike) := free.partition (·.userName.eraseMacroScopes == userName.eraseMacroScopes)
  firstOf (alike ++ unlike) fun x => do
    unless ← isDefEq (.mvar unknown) x.toExpr do failure
    withVariables rest (free.filter (·.fvarId != x.fvarId)) tries action

def overVariables (use : Use) (action : SearchM Unit) : SearchM Unit := do
  let locals := (← getLCtx).decls.toList.filterMap id
  withVariables use.unknowns.toList (← locals.filterM (notM <| isProp ·.type)) (← IO.mkRef 3) action

/-- Runs `action` with the theorem's variables read off one side of the goal's equation. -/
def overSide (use : Use) (target : Expr) (action : SearchM Unit) : SearchM Unit := do
  let (some (_, a, b), some (_, x, y)) := (use.conclusion.eq?, target.cleanupAnnotations.eq?) | failure
  firstOf [(a, x), (b, y), (a, y), (b, x)] fun (side, wanted) => do
    if side.isMVar || !(← bounded (withReducibleAndInstances <| isDefEq side wanted)) then failure
    action

partial def conjuncts (proof : Expr) : MetaM (List Expr) := do
  let some _ := (← instantiateMVars (← inferType proof)).cleanupAnnotations.and? | return [proof]
  return (← conjuncts (← mkAppM ``And.left #[proof])) ++ (← conjuncts (← mkAppM ``And.right #[proof]))

def assume (goal : MVarId) (proofs : List Expr) : MetaM MVarId := do
  let add (goal : MVarId) (proof : Expr) := goal.withContext do
    return (← (← goal.assert (← mkFreshUserName `h) (← instantiateMVars (← inferType proof)) proof).intro1).2
  takeApart (← proofs.foldlM add goal)

/-- Closes a goal that has witnesses to give, with variables of its context or with what its body asks for. -/
partial def closeWithWitnesses (goal : MVarId) : SearchM Unit := goal.withContext do
  if ← succeeds (close goal) then return
  let target := (← instantiateMVars (← goal.getType)).cleanupAnnotations
  if target.isAppOf ``And then return ← (← tactic goal "constructor").forM closeWithWitnesses
  let some (type, body) := target.app2? ``Exists | failure
  let locals ← (← getLCtx).getFVars.toList.reverse.filterM fun x => do isDefEq (← inferType x) type
  firstOf (locals.take 3) fun x => do
    let rest ← mkFreshExprSyntheticOpaqueMVar (body.beta #[x])
    goal.assign (mkApp4 (.const ``Exists.intro target.getAppFn.constLevels!) type body x rest)
    closeWithWitnesses rest.mvarId!

/-- The goal follows from the theorem's conclusion. What the search can prove itself is left out, so a hint
that only steers a tactic earns nothing. -/
def byConsequence (goal : MVarId) (fact : Expr) : SearchM Unit := goal.withContext do
  let target ← instantiateMVars (← goal.getType)
  firstOf (← uses fact) fun use => firstOf [overVariables use, overSide use target] fun instantiated => instantiated do
    discharge use.unknowns
    let proofs ← conjuncts (← instantiateMVars use.proof)
    let finish (proofs : List Expr) : SearchM Unit := do closeWithWitnesses (← assume goal proofs)
    unless ← withoutModifyingMCtx (succeeds (finish proofs)) do failure
    let informative ← proofs.filterM fun proof => do notM (provableAlone (← inferType proof))
    if informative.isEmpty then failure
    finish informative

/-- The theorem is the goal's contrapositive: its conclusion contradicts the goal's hypotheses. -/
def byContraposition (goal : MVarId) (fact : Expr) : SearchM Unit := goal.withContext do
  let target ← goal.getType
  let outer ← getLCtx
  let instances ← getLocalInstances
  let proof ← withLocalDeclD `negated (mkNot target) fun negated => do
    let use :: _ ← uses fact | failure
    let result ← mkFreshExprMVar (mkConst ``False)
    overVariables use do
      let conclusion ← instantiateMVars use.conclusion
      if conclusion.hasExprMVar then failure
      let refuted ← mkFreshExprMVarAt outer instances (← mkArrow conclusion (mkConst ``False))
      close refuted.mvarId!
      discharge use.unknowns
      result.mvarId!.assign (.app refuted use.proof)
    mkLambdaFVars #[negated] (← instantiateMVars result)
  goal.assign (mkApp2 (mkConst ``Classical.byContradiction) target proof)

def derive (goal : MVarId) (fact : Expr) : SearchM Unit := do
  let ways := if (← read).level == 0 then [byInstance] else [byInstance, byConsequence, byContraposition]
  firstOf ways (· goal fact)

/-- Proves `False` from the claims in the goal's context and a theorem that denies one, or gives a
counterexample to it. -/
def refute (goal : MVarId) (fact : Expr) : SearchM Unit := goal.withContext do
  let claims ← (← getLCtx).getFVars.toList.filterM (isProof ·)
  let conclude (goal : MVarId) : SearchM Unit := goal.withContext do
    let denials ← (← getLCtx).getFVars.toList.filterMapM fun h => do
      return (← whnfR (← inferType h)).not?.map (h, ·)
    let byDenial := firstOf denials fun (denial, denied) => do
      let wanted ← mkFreshExprSyntheticOpaqueMVar denied
      goal.assign (.app denial wanted)
      let wanted ← normalGoal wanted.mvarId!
      firstOf claims (derive wanted)
    let atWitness := firstOf claims fun claim => do
      let use :: _ ← uses claim | failure
      overVariables use do discharge use.unknowns; close (← assume goal [use.proof])
    firstOf [byDenial, close goal, atWitness] id
  let overHoles : SearchM Unit := do
    let use :: _ ← uses fact | failure
    overVariables use do discharge use.unknowns; conclude (← assume goal [use.proof])
  firstOf [byInstance goal fact, do conclude (← assume goal [fact]), overHoles] id

end Worker.Bridge
