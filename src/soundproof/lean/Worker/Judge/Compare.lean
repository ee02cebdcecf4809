import Worker.Judge.Case

/-!
Is the attempt about the challenge's statements and definitions?

Terms of both sides are brought to one form and must then be equal up to binder names: the
challenge's constants become their counterparts, universe parameters are paired, and constants
with generated names are replaced by their values. Each challenge constant met on the way is then
compared with its counterpart in the same manner, type and value. Only targets keep a value of their own.

No step changes what a term means. Three need an argument:

* Where the challenge has a proof, the attempt may have any term. Which places those are is read from the
  challenge alone. All around such a place is equal, so once the kernel has checked the attempt, its term
  proves the same proposition, and two proofs of one proposition are equal by definition.
* The universe parameters of two declarations may be paired in any order, as long as each use of the
  constant is reordered in the same way.
* `panic!` records its position in a message, and is by definition `default` whatever the message.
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

/-- The classes of the instances that `file` declares without a name. -/
def anonymousClasses (file : File) : Array Name :=
  file.declarations.filterMap fun
    | .defnDecl { name := .str _ last, type, .. } =>
      if last.startsWith "inst" && (last.toList.getD 4 ' ').isUpper then classOf type else none
    | _ => none
where classOf (type : Expr) := type.getForallBody.getAppFn.constName?.map userName

/-- Stands for any term in a pattern. No counterpart has this name. -/
def wildcard : Expr := .const ((fileRoot 0).str "_") []

/-- `pattern`, with `given`'s part in place of each wildcard and of each level that is spelled in another way. -/
partial def fillIn (pattern given : Expr) : Expr := (go pattern given).run' {}
where
  go (a b : Expr) : StateM (Std.HashMap (Expr × Expr) Expr) Expr := do
    if a == wildcard || a == b then return b
    if let some filled := (← get)[(a, b)]? then return filled
    let filled : Expr ← match a, b with
      | .app f x, .app g y => pure (.app (← go f g) (← go x y))
      | .lam n s x info, .lam _ t y _ => pure (.lam n (← go s t) (← go x y) info)
      | .forallE n s x info, .forallE _ t y _ => pure (.forallE n (← go s t) (← go x y) info)
      | .letE n s v x _, .letE _ t w y _ => pure (.letE n (← go s t) (← go v w) (← go x y) false)
      | .proj name i x, .proj _ _ y => pure (.proj name i (← go x y))
      | .sort u, .sort v => pure (if u.isEquiv v then b else a)
      | .const name us, .const _ vs => pure (if us.isEqv vs Level.isEquiv then .const name vs else a)
      | _, _ => pure a
    modify (·.insert (a, b) filled)
    return filled

/-- `e` with `lcProof` for each proof in it. No safe declaration can mention that constant. -/
def withoutProofs (e : Expr) : MetaM Expr :=
  Meta.transform e (pre := fun e => do
    if ← Meta.isProof e then return .done (.app (.const ``lcProof []) (← Meta.inferType e))
    return .continue)

/-- The universe parameters of `wanted`, in the order of their partners in `given`. They pair by first use. -/
def pairedParams (wanted given : Parts) : List Name :=
  if wanted.levelParams.length < 2 || wanted.levelParams.length != given.levelParams.length then wanted.levelParams
  else
    let pairs := (byFirstUse given).zip (byFirstUse wanted)
    given.levelParams.map fun param => (pairs.lookup param).getD param
where
  byFirstUse (parts : Parts) : List Name :=
    let terms := if parts.kind == "theorem" then parts.terms.take 1 else parts.terms
    ((terms.foldl collectLevelParams {}).params.toList.filter parts.levelParams.contains ++ parts.levelParams).eraseDups

/-- The levels at which a term of the challenge uses `name`, in the order that its counterpart takes them. -/
def Case.counterpartLevels (case : Case) (name : Name) (levels : List Level) : List Level := Id.run do
  if levels.length < 2 then return levels
  let some wanted := (case.challenge.find? name).map partsOf | return levels
  let some given := (lookUp case.library case.attempt (case.counterpart name)).map partsOf | return levels
  -- A recursor takes the level of its motive first.
  let (motive, own) := levels.splitAt (levels.length - wanted.levelParams.length)
  return motive ++ (pairedParams wanted given).filterMap ((wanted.levelParams.zip own).lookup ·)

structure Comparison where
  /-- Applied to each term of the challenge's declarations, to free its proofs. -/
  erase : Expr → IO Expr := pure
  /-- Whether a file's own instances count as generated. -/
  unfoldInstances : Bool := false
  /-- Classes whose instances count as generated whatever their names. -/
  classes : Array Name := #[]
  /-- Terms in their common form, for the attempt (`false`) and the challenge (`true`). -/
  forms : Std.HashMap (Bool × Expr) Expr := {}
  /-- Constants of the challenge that were met and are yet to be compared. -/
  pending : List Name := []
  compared : NameHashSet := {}
  /-- The challenge's constant that each counterpart stands for. -/
  standsFor : Std.HashMap Name Name := {}

abbrev CompareM := ReaderT Case (StateRefT Comparison JudgeM)

partial def commonForm (inChallenge : Bool) (e : Expr) : CompareM Expr := do
  if inChallenge && e.isAppOfArity ``lcProof 1 then return wildcard
  if let some form := (← get).forms[(inChallenge, e)]? then return form
  -- Stands in until the form is known, so that a cyclic attempt ends. The kernel refuses cycles.
  remember e
  let go := commonForm inChallenge
  let form ← match e with
    | .const name levels =>
      match ← generatedValue name with
      | some (params, value) => pure ((← go value).instantiateLevelParams params levels)
      | none =>
        let case ← read
        pure (.const (← rename name) (if inChallenge then case.counterpartLevels name levels else levels))
    | .proj name i s => pure (.proj (← rename name) i (← go s))
    | .app f a =>
      if e.isAppOfArity ``panicWithPosWithDecl 6 || e.isAppOfArity ``panicWithPos 5 then
        go (mkAppN (.const ``panic e.getAppFn.constLevels!) (e.getAppArgs.extract 0 2))
      else pure (.app (← go f) (← go a))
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
    let (value, params, type) ← match lookUp case.library file name with
      | some (.defnDecl v) => pure (v.value, v.levelParams, v.type)
      | some (.thmDecl v) => pure (v.value, v.levelParams, v.type)
      | _ => return none
    let { erase, unfoldInstances, classes, .. } ← get
    let isInstance := unfoldInstances && file.byName.contains name &&
      (isInstanceName name || (anonymousClasses.classOf type).any classes.contains)
    if !(isGenerated name || isInstance) || case.targets.any (userName · == userName name) then return none
    let value ← if inChallenge then (erase value : IO Expr) else pure value
    return some (params, value)
  rename (name : Name) : CompareM Name := do
    let case ← read
    unless inChallenge && case.challenge.root.isPrefixOf name do return name
    let counterpart := case.counterpart name
    -- Two opaque constants can have equal declarations and still not be provably equal.
    unless (← get).standsFor.getD counterpart name == name do
      reject .definitionMismatch s!"the challenge has two constants named `{userName name}`, the attempt one"
    modify fun s => { s with pending := name :: s.pending, standsFor := s.standsFor.insert counterpart name }
    return counterpart

/-- Requires the first `count` terms of two declarations to be equal. -/
def compareTerms (wanted given : Parts) (count : Nat) (reason : Reason) (message : String) : CompareM Unit := do
  let numbered (params : List Name) (e : Expr) := e.instantiateLevelParams params <|
    (List.range params.length).map fun i => .param (Name.appendIndexAfter `u (i + 1))
  for (a, b) in (wanted.terms.zip given.terms).take count do
    let a ← commonForm true (← (← get).erase a)
    -- A theorem is used only as a proof, so its pairing need not be that of its uses.
    let params := pairedParams (if wanted.kind == "theorem" then { wanted with terms := [a] } else wanted) given
    let b := numbered given.levelParams (← commonForm false b)
    let a := fillIn (numbered params a) b
    unless a.eqv b do throw { reason, message, differing := (a, b) }
  unless wanted.levelParams.length == given.levelParams.length do
    reject reason s!"{message}: it has other universe parameters"

/-- The challenge's declaration of `name`, and the one that stands for it in the attempt. -/
def bothSides (name : Name) (reason : Reason) : CompareM (Parts × Parts) := do
  let case ← read
  match case.challenge.find? name, lookUp case.library case.attempt (case.counterpart name) with
  | some wanted, some given => return (partsOf wanted, partsOf given)
  | _, _ => reject reason s!"`{userName name}` is not declared as in the challenge"

/-- A target has the challenge's type. One declared as an axiom is left to the axiom check. -/
def compareTarget (name : Name) (kinds : List String) (reason : Reason) : CompareM Unit := do
  let (wanted, given) ← bothSides name reason
  unless kinds.contains given.kind do
    reject reason s!"`{userName name}` must be a {wanted.kind}, but is declared as {given.kind}"
  compareTerms wanted given 1 reason s!"`{userName name}` does not have the challenge's statement"

/-- Compares every challenge constant that was met, and all that those use. -/
partial def comparePending (reason : Reason) : CompareM Unit := do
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
def compareConstant (name : Name) (reason : Reason) : CompareM Unit := do
  modify fun s => { s with pending := name :: s.pending }
  comparePending reason

/-- Runs `comparison` on the terms as they are, which is quick. If they differ, it runs again with the challenge's
proofs left free, and then with instances going by their values too. -/
def leniently (imports : Environment) (comparison : CompareM Unit) : CompareM Unit := do
  let { standsFor, .. } ← get
  try comparison catch _ =>
    let { library, challenge, attempt, .. } ← read
    let env ← runMeta imports <| tryCatch (loadFile library challenge *> getEnv) fun _ => pure imports
    let erase (e : Expr) := runMeta env <| tryCatch (withoutProofs e) fun _ => pure e
    set { erase, standsFor : Comparison }
    -- This fault is the one to report, since it names a changed instance.
    try comparison catch fault =>
      let classes := anonymousClasses challenge ++ anonymousClasses attempt
      set { erase, standsFor, unfoldInstances := true, classes : Comparison }
      try comparison catch _ => throw fault

end Worker
