import Lean

/-!
Decides whether two propositions say the same, by comparing how they are written.

Nothing here evaluates a function, rewrites with a lemma or runs a tactic. That is why a match cannot do a
task's mathematics: unification and tactics only build the proof of a match that this file has allowed.
-/

open Lean Meta

namespace Worker.Milestones

/-- The term as a person would write it, without implicit arguments and proofs, and with one spelling for
`≥`, `>` and `≠`. The result is not well typed, and serves only for comparing. -/
partial def asWritten (e : Expr) : MetaM Expr :=
  Core.transform e fun e => do
    if let .mdata _ inner := e then return .visit inner
    if let .letE _ _ value body _ := e then return .visit (body.instantiate1 value)
    if e.isHeadBetaTarget then return .visit e.headBeta
    if e.isLambda && e.eta != e then return .visit e.eta
    let .const name _ := e.getAppFn | return .continue
    let parameters := (← getFunInfoNArgs e.getAppFn e.getAppNumArgs).paramInfo
    let shown := e.getAppArgs.toList.zip (List.range e.getAppNumArgs) |>.filter fun (_, index) =>
      parameters[index]?.all fun parameter => parameter.isExplicit && !parameter.isProp
    let written ← shown.toArray.mapM (asWritten ·.1)
    return .done <|
      if name == ``GE.ge then mkAppRev (mkConst ``LE.le) written
      else if name == ``GT.gt then mkAppRev (mkConst ``LT.lt) written
      else if name == ``Ne then mkNot (mkAppN (mkConst ``Eq) written)
      else mkAppN (mkConst name) written

/-- Terms in a fixed order, each the product of a sorted list of atoms and a coefficient that is not 0. -/
abbrev Polynomial := List (List Expr × Int)

def product (atoms : List Expr) : Expr := mkAppN (mkConst `product) atoms.toArray

def Polynomial.collect (terms : Polynomial) : Polynomial :=
  let sorted := terms.toArray.qsort fun a b => (product a.1).lt (product b.1)
  let merged := sorted.foldr (init := []) fun (atoms, coefficient) later => match later with
    | (next, more) :: rest => if atoms == next then (atoms, coefficient + more) :: rest else (atoms, coefficient) :: later
    | [] => [(atoms, coefficient)]
  merged.filter (·.2 != 0)

def Polynomial.negated (p : Polynomial) : Polynomial := p.map fun (atoms, coefficient) => (atoms, -coefficient)

def Polynomial.times (p q : Polynomial) : MetaM Polynomial := do
  if p.length * q.length > 4096 then failure
  return Polynomial.collect <| p.flatMap fun (a, x) => q.map fun (b, y) => (((a ++ b).toArray.qsort Expr.lt).toList, x * y)

/-- Multiplies out `e`, a number of the type `domain`. The state collects its atoms: the largest parts that are
not sums, differences, products or small powers. -/
partial def polynomial (domain : Name) (e : Expr) : StateRefT (Array Expr) MetaM Polynomial := do
  let e := e.consumeMData.headBeta
  let go := polynomial domain
  if let some n := e.int? then return Polynomial.collect [([], n)]
  if e.isAppOfArity ``Neg.neg 3 then return Polynomial.negated (← go e.appArg!)
  if e.getAppNumArgs == 6 then
    let (a, b) := (e.appFn!.appArg!, e.appArg!)
    if e.isAppOf ``HAdd.hAdd then return Polynomial.collect ((← go a) ++ (← go b))
    if e.isAppOf ``HMul.hMul then return ← Polynomial.times (← go a) (← go b)
    if e.isAppOf ``HSub.hSub && domain != ``Nat then
      return Polynomial.collect ((← go a) ++ Polynomial.negated (← go b))
    if let (true, some power) := (e.isAppOf ``HPow.hPow, b.nat?.filter (· ≤ 8)) then
      let base ← go a
      return ← (List.range power).foldlM (fun p _ => Polynomial.times p base) [([], 1)]
  modify fun atoms => if atoms.contains e then atoms else atoms.push e
  return [([← asWritten e], 1)]

/-- A comparison of numbers, as `0 = difference`, `0 ≠ difference`, `0 ≤ difference` or `0 < difference`. -/
structure Comparison where
  relation : Name
  domain : Name
  difference : Polynomial
  /-- Those that cancel are here too. -/
  atoms : Array Expr

partial def relationOf (e : Expr) : Option (Name × Expr × Expr × Expr) := do
  let e := e.cleanupAnnotations
  if let some inner := e.not? then
    let (relation, domain, a, b) ← relationOf inner
    return (← [(``Eq, ``Ne), (``Ne, ``Eq), (``LE.le, ``LT.lt), (``LT.lt, ``LE.le)].lookup relation, domain, b, a)
  let name ← e.getAppFn.constName?
  guard (e.getAppNumArgs ≥ 3)
  let (domain, a, b) := (e.getAppArgs[0]!, e.appFn!.appArg!, e.appArg!)
  if [``Eq, ``Ne, ``LE.le, ``LT.lt].contains name then return (name, domain, a, b)
  return (← [(``GE.ge, ``LE.le), (``GT.gt, ``LT.lt)].lookup name, domain, b, a)

def comparisonOf (e : Expr) : MetaM (Option Comparison) := do
  let some (relation, .const domain _, a, b) := relationOf e | return none
  unless [``Nat, ``Int, `Rat, `Real, `Complex].contains domain do return none
  let both := do return Polynomial.collect ((← polynomial domain b) ++ Polynomial.negated (← polynomial domain a))
  let some (difference, atoms) ← observing? (StateRefT'.run both #[]) | return none
  let signless := relation == ``Eq || relation == ``Ne
  let difference := if signless && difference.head?.any (·.2 < 0) then Polynomial.negated difference else difference
  -- A natural number that is not 0 is positive, and a positive whole number is at least 1.
  let positive := relation == ``LT.lt || relation == ``Ne && domain == ``Nat && difference.all (·.2 > 0)
  if positive && (domain == ``Nat || domain == ``Int) then
    return some { relation := ``LE.le, domain, atoms, difference := Polynomial.collect (([], -1) :: difference) }
  return some { relation, domain, atoms, difference }

/-- Whether multiplying out settles the comparison, so that it says nothing of its atoms. -/
def Comparison.isEmpty (c : Comparison) : Bool :=
  c.difference.all (·.1.isEmpty) || c.domain == ``Nat && c.relation == ``LE.le && c.difference.all (·.2 > 0)

/-- Whether the two could be the same once their variables are renamed. -/
def Comparison.resembles (a b : Comparison) : Bool :=
  let shape (c : Comparison) := (c.difference.map fun (atoms, coefficient) => 16 * coefficient.natAbs + atoms.length).toArray
  (shape a).qsort (· < ·) == (shape b).qsort (· < ·)

def Comparison.sameAs (a b : Comparison) : Bool :=
  a.relation == b.relation && a.domain == b.domain && a.difference == b.difference

end Worker.Milestones
