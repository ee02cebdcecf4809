import Worker.Tools.Bridge.Tactics
import Worker.Tools.Milestones.Match
import Worker.Tools.Milestones.Steps

/-!
Matches a fact that says the same as a milestone in other arithmetic, such as `2 + n` for `n + 2`.

Still one fact gives the conclusion. Arithmetic never looks inside a definition, and what it proves
without the fact is not paid for.
-/

open Lean Meta

namespace Worker.Milestones

def relations : List Name := [``Eq, ``Ne, ``LE.le, ``LT.lt, ``GE.ge, ``GT.gt, ``Dvd.dvd]

def operations : List Name := [``HAdd.hAdd, ``HSub.hSub, ``HMul.hMul, ``HDiv.hDiv, ``HMod.hMod, ``HPow.hPow]

def isBinary (names : List Name) (e : Expr) : Bool := names.any e.isAppOf && e.getAppNumArgs ≥ 3

/-- The largest parts of a number that are neither arithmetic nor variables. -/
partial def atoms (e : Expr) : List Expr :=
  let e := e.consumeMData.headBeta
  if isBinary (relations ++ operations) e then (atoms e.appFn!.appArg! ++ atoms e.appArg!).eraseDups
  else if e.isFVar || e.isMVar || e.int?.isSome then [] else [e]

/-- A proof of `type` by a tactic, on a small budget. -/
def byTactic (text : String) (type : Expr) : MetaM (Option Expr) := attempt do
  if type.hasExprMVar then return none
  let (before, goal) := (← getEnv, ← mkFreshExprSyntheticOpaqueMVar type)
  discard <| (Bridge.tactic goal.mvarId! s!"intros; ({text}); done").run { step := 2000 * 1000 }
  return inlineNew before (← getEnv) (← instantiateMVars goal)

def byArithmetic : Expr → MetaM (Option Expr) := byTactic "first | omega | grind (ematch := 0) (splits := 0) only"

/-- Makes each of `own` one of `wanted`, in every way until `next` gives a proof. -/
partial def align (wanted : List Expr) (next : MetaM (Option Expr)) : (own : List Expr) → MetaM (Option Expr)
  | [] => next
  | atom :: rest => wanted.findSomeM? fun candidate => attempt (budget := 10000) do
    if ← unifiesAt .instances atom candidate then align wanted next rest else return none

/-- A fact about exactly the goal's atoms, such that arithmetic gives each of the two from the other. -/
def rearranged (goal : Goal) (fact : Fact) : MetaM (Option Expr) := attempt (budget := 10000) do
  let levels ← mkFreshLevelMVars fact.levels.length
  let (variables, _, conclusion) ← forallMetaTelescope (fact.type.instantiateLevelParams fact.levels levels)
  let (wanted, own) := (atoms goal.type, atoms conclusion)
  unless isBinary relations conclusion.cleanupAnnotations && own.length == wanted.length && own.length ≤ 4 do return none
  -- A law that holds of any function says nothing of the goal's.
  if own.any (·.getAppFn.isMVar) then return none
  let conclude : MetaM (Option Expr) := do
    let hypotheses ← variables.filterM fun x => do isProp (← inferType x)
    unless ← supply goal.given false goal.settle (fillRest variables) hypotheses.toList do return none
    let conclusion ← instantiateMVars conclusion
    if (← byArithmetic (← mkArrow goal.type conclusion)).isNone then return none
    let step ← byArithmetic (← mkArrow conclusion goal.type)
    step.mapM fun step => instantiateMVars (step.app (mkAppN (mkConst fact.name levels) variables))
  align wanted conclude own

def Search.byRearranging (search : Search) (type : Expr) (given : Array Proved) : MetaM (Option Expr) := do
  if ← computes type then return none
  let settle (hypothesis : Expr) := if isBinary relations hypothesis then byTactic "omega" hypothesis else pure none
  let goal : Goal := { type, given, unfold := true, computes := false, settle }
  let numeric ← pure (isBinary relations type && !(atoms type).isEmpty) <&&> do
    let domain ← inferType type.appArg!
    return domain.isConstOf ``Nat || domain.isConstOf ``Int
  unless numeric || given.any (isBinary relations ·.2) do return none
  let some proof ← search.facts.findSomeM? (if numeric then rearranged goal else byInstance goal) | return none
  return if (← byArithmetic type).isSome then none else proof

/-- A proof of the closed statement `type`. The cheaper kinds of match come first. -/
def Search.derive (search : Search) (type : Expr) : MetaM (Option Expr) := do
  if let some fact := search.facts.find? fun fact => fact.levels.isEmpty && fact.type == type then
    return mkConst fact.name
  let loosely type given := do (← search.byFact true type given).elim (search.byRearranging type given) (pure ∘ some)
  let passes := [(false, search.byFact false), (true, loosely)]
  (← passes.findSomeM? fun (unfold, leaf) => inParts leaf unfold type #[]).mapM fun proof => do
    -- A universe that nothing fixes may be any.
    return (← instantiateMVars proof).replaceLevel fun level => if level.isMVar then some .zero else none

end Worker.Milestones
