import Worker.Judge.Case

/-!
Is the attempt about the challenge's statements and definitions?

Terms of both sides are brought to one form and must then be equal up to binder names: the
challenge's constants become their counterparts, universe parameters are numbered, and constants
with generated names are replaced by their values. Each challenge constant met on the way is then
compared with its counterpart in the same manner, type and value. Only targets keep a value of their own.
-/

open Lean

namespace Worker

/-- Names that Lean makes up and that an earlier declaration can shift: `_proof_2`, `match_1`, `match_1.eq_1`…
Getting this wrong cannot cause an accept, since replacing a constant by its value keeps a term's meaning. -/
def isGenerated (name : Name) : Bool :=
  name.hasMacroScopes || (userName name).components.any fun
    | .str _ part =>
      part.startsWith "_" || ["match_", "proof_"].any fun stem =>
        part.startsWith stem && (part.toList.drop stem.length).all fun c => c.isDigit || c == '_'
    | _ => false

/-- Names that Lean makes up for instances: `instAddPoint`, or `instAddPoint_1` after an earlier one. -/
def isInstanceName (name : Name) : Bool :=
  name.components.any fun | .str _ part => part.startsWith "inst" | _ => false

structure Comparison where
  /-- Whether a file's own instances count as generated. -/
  unfoldInstances : Bool := false
  /-- Terms in their common form, for the attempt (`false`) and the challenge (`true`). -/
  forms : Std.HashMap (Bool × Expr) Expr := {}
  /-- Constants of the challenge that were met and are yet to be compared. -/
  pending : List Name := []
  compared : NameHashSet := {}
  /-- The challenge's constant that each counterpart stands for. -/
  standsFor : Std.HashMap Name Name := {}

abbrev CompareM := ReaderT Case (StateRefT Comparison JudgeM)

partial def commonForm (inChallenge : Bool) (e : Expr) : CompareM Expr := do
  if let some form := (← get).forms[(inChallenge, e)]? then return form
  -- Stands in until the form is known, so that a cyclic attempt ends. The kernel refuses cycles.
  remember e
  let go := commonForm inChallenge
  let form ← match e with
    | .const name levels =>
      match ← generatedValue name with
      | some (params, value) => pure ((← go value).instantiateLevelParams params levels)
      | none => pure (.const (← rename name) levels)
    | .proj name i s => pure (.proj (← rename name) i (← go s))
    | .app f a => pure (.app (← go f) (← go a))
    | .lam n t b info => pure (.lam n (← go t) (← go b) info)
    | .forallE n t b info => pure (.forallE n (← go t) (← go b) info)
    | .letE n t v b _ => pure (.letE n (← go t) (← go v) (← go b) false)
    | .mdata _ inner => go inner
    | .bvar _ | .fvar _ | .mvar _ | .sort _ | .lit _ => pure e
  remember form
  return form
where
  remember (form : Expr) : CompareM Unit :=
    modify fun s => { s with forms := s.forms.insert (inChallenge, e) form }
  generatedValue (name : Name) : CompareM (Option (List Name × Expr)) := do
    let case ← read
    let file := if inChallenge then case.challenge else case.attempt
    let generated := isGenerated name || (← get).unfoldInstances && file.byName.contains name && isInstanceName name
    if !generated || case.targets.any (userName · == userName name) then return none
    match lookUp case.library file name with
    | some (.defnDecl v) => return some (v.levelParams, v.value)
    | some (.thmDecl v) => return some (v.levelParams, v.value)
    | _ => return none
  rename (name : Name) : CompareM Name := do
    let case ← read
    unless inChallenge && case.challenge.root.isPrefixOf name do return name
    let counterpart := case.counterpart name
    -- Two opaque constants can have equal declarations and still not be provably equal.
    unless (← get).standsFor.getD counterpart name == name do
      reject "definition_mismatch" s!"the challenge has two constants named `{userName name}`, the attempt one"
    modify fun s => { s with pending := name :: s.pending, standsFor := s.standsFor.insert counterpart name }
    return counterpart

/-- Requires the first `count` terms of two declarations to be equal. -/
def compareTerms (wanted given : Parts) (count : Nat) (reason message : String) : CompareM Unit := do
  let numbered (parts : Parts) (e : Expr) := e.instantiateLevelParams parts.levelParams <|
    (List.range parts.levelParams.length).map fun i => .param (Name.appendIndexAfter `u (i + 1))
  for (a, b) in (wanted.terms.zip given.terms).take count do
    let a := numbered wanted (← commonForm true a)
    let b := numbered given (← commonForm false b)
    unless a.eqv b do throw { reason, message, differing := (a, b) }
  unless wanted.levelParams.length == given.levelParams.length do
    reject reason s!"{message}: it has other universe parameters"

/-- The challenge's declaration of `name`, and the one that stands for it in the attempt. -/
def bothSides (name : Name) (reason : String) : CompareM (Parts × Parts) := do
  let case ← read
  match case.challenge.find? name, lookUp case.library case.attempt (case.counterpart name) with
  | some wanted, some given => return (partsOf wanted, partsOf given)
  | _, _ => reject reason s!"`{userName name}` is not declared as in the challenge"

/-- A target has the challenge's type. One declared as an axiom is left to the axiom check. -/
def compareTarget (name : Name) (kinds : List String) (reason : String) : CompareM Unit := do
  let (wanted, given) ← bothSides name reason
  unless kinds.contains given.kind do
    reject reason s!"`{userName name}` must be a {wanted.kind}, but is declared as {given.kind}"
  compareTerms wanted given 1 reason s!"`{userName name}` does not have the challenge's statement"

/-- Compares every challenge constant that was met, and all that those use. -/
partial def comparePending (reason : String) : CompareM Unit := do
  let name :: pending := (← get).pending | return
  modify fun s => { s with pending }
  let case ← read
  unless case.targets.contains name || (← get).compared.contains name do
    modify fun s => { s with compared := s.compared.insert name }
    let (wanted, given) ← bothSides name reason
    let message := s!"`{userName name}` differs from the challenge's"
    unless wanted.kind == given.kind do
      reject reason s!"{message}: expected {wanted.kind}, found {given.kind}"
    unless wanted.names.map case.counterpart == given.names do
      reject reason s!"{message}: expected {wanted.names.map userName}, found {given.names.map userName}"
    compareTerms wanted given wanted.terms.length reason message
  comparePending reason

/-- Compares the challenge's constant `name` with its counterpart, in full. -/
def compareConstant (name : Name) (reason : String) : CompareM Unit := do
  modify fun s => { s with pending := name :: s.pending }
  comparePending reason

end Worker
