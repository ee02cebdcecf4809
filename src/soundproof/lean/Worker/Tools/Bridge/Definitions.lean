import Worker.Tools.Bridge.Tactics

/-!
Proves that an attempt's definition is one of the challenge's.

Recursive definitions are compared in lockstep: each side is unfolded once, and of the inner calls nothing is
known but that they agree. So the induction shows only that both follow one recurrence. It cannot prove a
closed form or an invariant, which would be the task's own work.
-/

open Lean Meta

namespace Worker.Bridge

/-- Ways to pass all of `xs` to `f`, the given order first. -/
partial def applications (f : Expr) (xs : List Expr) : MetaM (List Expr) := do
  if xs.isEmpty then return [f]
  let .forallE _ domain _ _ ← whnf (← inferType f) | return []
  let mut found := []
  for x in xs do
    if found.length < 6 && (← isDefEq domain (← inferType x)) then
      found := found ++ (← applications (.app f x) (xs.erase x))
  return found

def closeCases (goal : MVarId) : SearchM Unit := do
  let goal ← normalGoal goal
  if ← succeeds (close goal) then return
  for case in ← tactic goal "repeat' split" do close (← normalGoal case)

def proveSame (own original : Definition) (goal : MVarId) : SearchM Unit := do
  match own.recursion, original.recursion with
  | none, none => closeCases goal
  | some equation, some _ =>
    for case in ← tactic goal "fun_induction NAMES" #[original.name] do
      for rest in ← tactic case "(conv => lhs; rw [NAMES]) <;> try dsimp only" #[equation] do closeCases rest
  | none, some equation => withFold own.name equation
  | some equation, none => withFold original.name equation
where
  /-- A fold over a list is a recurrence too. -/
  withFold (folded equation : Name) : SearchM Unit := do
    let some side := (← goal.getType).getAppArgs.find? (·.isAppOf folded) | failure
    let body := (← getConstInfoDefn folded).value.beta side.getAppArgs
    let (some (.str `List fold), some (.fvar list)) := (body.getAppFn.constName?, body.getAppArgs.back?) | failure
    unless ["foldr", "flatMap", "map"].contains fold do failure
    let steps := #[folded, .str `List s!"{fold}_nil", .str `List s!"{fold}_cons"]
    for case in ← goal.induction list ``List.rec do
      for rest in ← tactic case.mvarId "rw [NAMES]" #[equation] do
        (← tactic rest "simp only [NAMES] at *" steps).forM closeCases

/-- Each rule of one inductive predicate must be a single rule of the other. -/
def proveSameRules (own original : Name) (goal : MVarId) : SearchM Unit := do
  let rules := (← getConstInfoInduct own).ctors ++ (← getConstInfoInduct original).ctors
  for case in ← tactic goal "apply propext; constructor <;> intro soundproofH <;> induction soundproofH" do
    firstOf rules fun rule => do (← tactic case "apply NAMES <;> try assumption" #[rule]).forM fun rest => do
      unless ← rest.isAssigned do close rest

/-- Adds `∀ xs, own xs = original xs` as `name`, with the arguments of `own` in some order. -/
def addEquation (name own original : Name) (prove : MVarId → SearchM Unit) : SearchM Unit := do
  let (info, mine) := (← getConstInfo original, ← getConstInfo own)
  unless info.levelParams.length == mine.levelParams.length do failure
  let levels := info.levelParams.map Level.param
  forallTelescope info.type fun xs result => do
    let right := mkAppN (.const original levels) xs
    firstOf (← applications (.const own levels) xs.toList) fun left => do
      unless ← isDefEq (← inferType left) result do failure
      let goal ← mkFreshExprSyntheticOpaqueMVar (← mkEq left right)
      prove goal.mvarId!
      let mut value ← instantiateMVars goal
      let mut type ← mkForallFVars xs (← inferType goal)
      if left.getAppArgs == xs then
        -- As functions, it also rewrites `own` where that is not applied.
        for x in xs.reverse do value ← mkFunExt (← mkLambdaFVars #[x] value)
        type ← mkEq (.const own levels) (.const original levels)
      else value ← mkLambdaFVars xs value
      if value.hasMVar then failure
      withOptions (debug.skipKernelTC.set · true) <|
        addDecl (.thmDecl { name, levelParams := info.levelParams, type, value })

/-- Theorems in which the attempt itself equates a definition of its own with the challenge's. -/
def statedEquations (adopted : Adopted) (originals : Array Name) : MetaM (Array (Name × Name)) :=
  adopted.theorems.filterMapM fun name => do
    let info ← getConstInfo name
    forallTelescope info.type fun xs body => do
      let some (a, b) := body.iff? <|> body.eq?.map (·.2) | return none
      let (f, g) := (a.getAppFn.constName?.getD .anonymous, b.getAppFn.constName?.getD .anonymous)
      if copyRoot.isPrefixOf f && originals.contains g then return some (f, name)
      unless copyRoot.isPrefixOf g && originals.contains f do return none
      let proof := mkAppN (.const name (info.levelParams.map .param)) xs
      let value ← mkLambdaFVars xs (← mkAppM (if body.isEq then ``Eq.symm else ``Iff.symm) #[proof])
      let turned := name.str "soundproofSymm"
      addDecl (.thmDecl { name := turned, levelParams := info.levelParams, type := ← inferType value, value })
      return some (g, turned)

/-- The attempt's definitions that are known to be the challenge's, each with its equation. -/
abbrev Known := Array (Name × Name)

def rewritesOf (definitions : Array Definition) (known : Known) : Array Name :=
  known.map (·.2) ++ (definitions.filter fun d => d.recursion.isNone && known.all (·.1 != d.name)).map (·.name)

/-- Extends `known` with what this level can prove. -/
def relate (originals : Array Definition) (predicates : Array Name) (adopted : Adopted) (known : Known) :
    SearchM Known := do
  let mut known := known
  let asDefinition (name : Name) : Definition := ⟨name, none⟩
  let own := adopted.predicates.map asDefinition ++ adopted.definitions
  for mine in own.extract 0 12 do
    if known.any (·.1 == mine.name) then continue
    let isPredicate := adopted.predicates.contains mine.name
    let others := if isPredicate then predicates.map asDefinition else originals
    let (alike, unlike) := others.partition fun d => copyRoot.appendCore d.name == mine.name
    let equation := mine.name.str "soundproofSame"
    let rewrites := rewritesOf (originals ++ adopted.definitions) known
    let proved ← withReader ({ · with rewrites }) <| succeeds <| firstOf (alike ++ unlike).toList fun original =>
      addEquation equation mine.name original.name <|
        if isPredicate then proveSameRules mine.name original.name else proveSame mine original
    if proved then known := known.push (mine.name, equation)
  return known

end Worker.Bridge
