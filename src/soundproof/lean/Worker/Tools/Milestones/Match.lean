import Lean

/-!
Derives a milestone from what an attempt has proved, by instantiation alone.

Facts are never chained, and every part of the milestone's conclusion must come from one. A fact's
hypotheses must be among the milestone's, so a heap of general lemmas does not add up to a prover.
-/

open Lean Meta

namespace Worker.Milestones

structure Fact where
  name : Name
  levels : List Name
  type : Expr
  /-- The constants of the task and the attempt in its statement. -/
  subjects : Array Name

structure Search where
  facts : Array Fact

/-- Runs `action` on a budget of its own, in thousands of allocations. Unless it succeeds it leaves no trace. -/
def attempt (action : MetaM (Option α)) (budget := 3000) : MetaM (Option α) := do
  let saved ← saveState
  let limited := withTheReader Core.Context ({ · with maxHeartbeats := budget * 1000 }) action
  let result ← withCurrHeartbeats (tryCatchRuntimeEx limited fun _ => pure none)
  if result.isNone then saved.restore
  return result

/-- Terms that differ can be unfolded without end, so the budget is small. -/
def unifiesAt (mode : TransparencyMode) (a b : Expr) : MetaM Bool :=
  Option.isSome <$> attempt (budget := if mode == .reducible then 100 else 30) do
    return if ← withTransparency mode (isDefEq a b) then some () else none

/-- A definition that only names something: no recursion, no instance, no projection. -/
def isShorthand (name : Name) : MetaM Bool := do
  let some (.defnInfo { value, hints := .regular _, type, .. }) := (← getEnv).find? name | return false
  if isClass (← getEnv) (type.getForallBody.getAppFn.constName?.getD .anonymous) then return false
  return (value.find? fun | .const (.str _ last) _ => ["brecOn", "rec", "fix", "_unary"].contains last | _ => false).isNone

/-- Unfolds only where it can help: in a closed term, in different relations, or a shorthand of one side. -/
def unifies (unfold : Bool) (a b : Expr) : MetaM Bool :=
  unifiesAt .reducible a b <||> (pure unfold <&&> promising <&&> unifiesAt .default a b)
where
  promising : MetaM Bool := do
    if !b.hasFVar || a.getAppFn.constName? != b.getAppFn.constName? then return true
    let (left, right) := (a.getUsedConstants, b.getUsedConstants)
    (left.filter (!right.contains ·) ++ right.filter (!left.contains ·)).anyM isShorthand

/-- `e` as `∀`, `∧`, `↔` or `∃`, if it unfolds to one. -/
def connective (e : Expr) : MetaM Expr := do
  let shaped (e : Expr) := e.isForall || [``And, ``Iff, ``Exists].any e.isAppOf
  if shaped e then return e
  return (← attempt (budget := 30) do return (some (← whnfD e)).filter shaped).getD e

/-- A proof with its statement. -/
abbrev Proved := Expr × Expr

/-- The same, turned round, if it is an equation, an inequation or an equivalence. -/
def turned (proved : Proved) : Option Proved :=
  let (proof, type) := proved
  let levels := if let .const _ levels := type.getAppFn then levels else []
  match type.eq?, type.ne?, type.iff? with
  | some (α, a, b), _, _ => some (mkApp4 (mkConst ``Eq.symm levels) α a b proof, mkApp3 type.getAppFn α b a)
  | _, some (α, a, b), _ => some (mkApp4 (mkConst ``Ne.symm levels) α a b proof, mkApp3 type.getAppFn α b a)
  | _, _, some (a, b) => some (mkApp3 (mkConst ``Iff.symm) a b proof, mkApp2 type.getAppFn b a)
  | _, _, _ => none

def halves (proof type : Expr) : List Proved :=
  match type.and?, type.iff? with
  | some (a, b), _ => [(mkApp3 (mkConst ``And.left) a b proof, a), (mkApp3 (mkConst ``And.right) a b proof, b)]
  | _, some (a, b) => [(mkApp3 (mkConst ``Iff.mp) a b proof, .forallE `h a b .default),
      (mkApp3 (mkConst ``Iff.mpr) a b proof, .forallE `h b a .default)]
  | _, _ => []

/-- Runs `next` with `new` and all their parts among the hypotheses. It returns a proof of `goal`. -/
partial def assuming (goal : Expr) (given : Array Proved) (new : List Proved)
    (next : Array Proved → MetaM (Option Expr)) : MetaM (Option Expr) := do
  let (proof, type) :: rest := new | next given
  let type := type.cleanupAnnotations
  let given := given.push (proof, type) ++ (turned (proof, type)).toList
  if given.size > 200 then return ← next given
  let shape ← connective type
  let some (α, p) := shape.app2? ``Exists | assuming goal given (halves proof shape ++ rest) next
  withLocalDeclD `w α fun w => withLocalDeclD `h (p.beta #[w]) fun h => do
    let some body ← assuming goal given ((h, p.beta #[w]) :: rest) next | return none
    return mkApp5 (mkConst ``Exists.elim shape.getAppFn.constLevels!) α p goal proof (← mkLambdaFVars #[w, h] body)

/-- Such as `0 < 3`, which a general fact asks of a special case. -/
partial def comparesNumerals (e : Expr) : Bool :=
  if let some inner := e.not? then comparesNumerals inner else
  [``LT.lt, ``LE.le, ``GT.gt, ``GE.ge, ``Ne, ``Eq].any e.isAppOf && e.getAppNumArgs ≥ 3 &&
    [e.appFn!.appArg!, e.appArg!].all fun side => side.int?.isSome || side.isRawNatLit

def byNumerals (e : Expr) : MetaM (Option Expr) := do
  if comparesNumerals e && (← whnfD (← mkDecide e)).isConstOf ``true then some <$> mkDecideProof e else return none

/-- Gives each of a fact's hypotheses a proof from `given` or `settle`, in every way until `done` agrees. -/
partial def supply (given : Array Proved) (unfold : Bool) (settle : Expr → MetaM (Option Expr)) (done : MetaM Bool) :
    List Expr → MetaM Bool
  | [] => done
  | wanted :: rest => do
    if ← wanted.mvarId!.isAssigned then return ← supply given unfold settle done rest
    let type := (← instantiateMVars (← inferType wanted)).cleanupAnnotations
    let using' (proof : MetaM (Option (Expr × List Expr))) : MetaM Bool := do
      let saved ← saveState
      if let some (proof, more) ← proof then
        wanted.mvarId!.assign proof
        if ← supply given unfold settle done (more ++ rest) then return true
      saved.restore
      return false
    for (proof, stated) in given do
      if ← using' (return if ← unifies unfold stated type then some (proof, []) else none) then return true
    using' do
      if let some (a, b) := type.and? then
        let (left, right) := (← mkFreshExprMVar a, ← mkFreshExprMVar b)
        return some (mkApp4 (mkConst ``And.intro) a b left right, [left, right])
      if let some proof ← settle type then return some (proof, [])
      if (← isClass? type).isSome then return (← trySynthInstance type).toOption.map (·, [])
      return none

/-- Fills the variables that neither the conclusion nor a hypothesis has fixed. -/
def fillRest (variables : Array Expr) : MetaM Bool :=
  variables.allM fun x => do
    let x ← instantiateMVars x
    unless x.isMVar do return true
    let type ← inferType x
    if ← x.mvarId!.assumptionCore then return true
    if (← isClass? type).isSome then return ← (← trySynthInstance type).toOption.elim (pure false) (isDefEq x)
    let some inhabited := (← trySynthInstance (← mkAppM ``Inhabited #[type])).toOption | return false
    isDefEq x (← mkAppOptM ``default #[type, inhabited])

def sides (e : Expr) : Option (Expr × Expr) := e.eq?.map (·.2) <|> e.iff? <|> e.heq?.map fun (_, a, _, b) => (a, b)

/-- Whether unfolding alone could settle `e`, so that nearly any fact would seem to prove it. -/
def computes (e : Expr) : MetaM Bool := do
  if !e.hasFVar && !e.hasExprMVar && (e.find? (·.isBinding)).isNone then return true
  let some (a, b) := sides e | return false
  withNewMCtxDepth (unifiesAt .default a b)

structure Goal where
  type : Expr
  given : Array Proved
  computes : Bool
  /-- Whether definitions may be unfolded. -/
  unfold : Bool
  /-- Proves a fact's hypothesis that is not among the milestone's. -/
  settle : Expr → MetaM (Option Expr)

/-- Whether the fact, and not the unfolding, does the work when `conclusion` is taken for the goal. -/
def relevant (goal : Goal) (fact : Fact) (variables : Array Expr) (conclusion : Expr) (byItself : Bool) : MetaM Bool := do
  let conclusion ← Core.betaReduce (← instantiateMVars conclusion)
  if conclusion == goal.type then return true
  let shared := (goal.type.find? fun e => e.isConst && fact.subjects.contains e.constName!).isSome
  if goal.computes then return shared && !byItself
  if shared || (← unifiesAt .instances conclusion goal.type) then return true
  variables.allM fun x => do
    let x ← instantiateMVars x
    return x.isFVar || x.isMVar || (← isProof x) || (← isType x) || (← isClass? (← inferType x)).isSome

/-- Tries `proved` and each thing that follows from it by instantiation or by taking a part. -/
partial def instantiate (goal : Goal) (fact : Fact) (variables : Array Expr) (proved : Proved) (fuel := 64) :
    MetaM (Option Expr) := do
  let (proof, type) := (proved.1, proved.2.cleanupAnnotations.headBeta)
  if fuel == 0 then return none
  for (proof, type) in (proof, type) :: (turned (proof, type)).toList do
    if type.isForall && !goal.unfold then continue
    let found ← attempt do
      -- `∀ a, a = a` says nothing of the goal, whatever it is.
      if (sides type).any (fun (a, b) => a == b) && !(sides goal.type).any (fun (a, b) => a == b) then return none
      if goal.computes then unless ← withoutModifyingState (unifies goal.unfold type goal.type) do return none
      let byItself ← pure goal.computes <&&> computes type
      unless ← unifies goal.unfold type goal.type do return none
      let hypotheses ← variables.filterM fun x => do isProp (← inferType x)
      let done := fillRest variables <&&> relevant goal fact variables type byItself
      unless ← supply goal.given goal.unfold goal.settle done hypotheses.toList do return none
      return (some (← instantiateMVars proof)).filter (!·.hasExprMVar)
    if found.isSome then return found
  match ← if goal.unfold then connective type else pure type with
  | .forallE _ domain body _ =>
    let x ← mkFreshExprMVar domain
    instantiate goal fact (variables.push x) (proof.app x, body.instantiate1 x) (fuel - 1)
  | shape => (halves proof shape).findSomeM? (instantiate goal fact variables · (fuel - 1))

def byInstance (goal : Goal) (fact : Fact) : MetaM (Option Expr) := do
  let levels ← mkFreshLevelMVars fact.levels.length
  instantiate goal fact #[] (mkConst fact.name levels, fact.type.instantiateLevelParams fact.levels levels)

def Search.byFact (search : Search) (unfold : Bool) (type : Expr) (given : Array Proved) : MetaM (Option Expr) := do
  let settle := if comparesNumerals type then fun _ => pure none else byNumerals
  search.facts.findSomeM? (byInstance { type, given, unfold, settle, computes := ← computes type })

/-- Takes `type` apart, and proves each part with `leaf`. -/
partial def inParts (leaf : Expr → Array Proved → MetaM (Option Expr)) (unfold : Bool) (type : Expr)
    (given : Array Proved) (fuel := 64) : MetaM (Option Expr) := do
  let type := type.cleanupAnnotations.headBeta
  if fuel == 0 then return none
  if let .letE _ _ value body _ := type then return ← inParts leaf unfold (body.instantiate1 value) given (fuel - 1)
  unless type.isForall do
    if let some proof ← leaf type given then return proof
  let part (type : Expr) := inParts leaf unfold type given (fuel - 1)
  let both (rule : Name) (a b left right : Expr) : MetaM (Option Expr) := do
    let some left ← part left | return none
    return (← part right).map (mkApp4 (mkConst rule) a b left)
  let shape ← if unfold then connective type else pure type
  if let some (a, b) := shape.and? then return ← both ``And.intro a b a b
  if let some (a, b) := shape.iff? then return ← both ``Iff.intro a b (← mkArrow a b) (← mkArrow b a)
  let .forallE name domain body info := shape | return none
  withLocalDecl name info domain fun x => do
    let body := body.instantiate1 x
    let new := if ← isProp domain then [(x, domain)] else []
    (← assuming body given new (inParts leaf unfold body · (fuel - 1))).mapM (mkLambdaFVars #[x] ·)

end Worker.Milestones
