import Worker.Judge.Case

/-!
Refuses the inductive types that known proofs of `False` in released kernels depend on.

The kernel's bugs remain: these checks only deny them their input. They run on every version, so that
a verdict does not change with the toolchain. A declaration that names one of the kernel's `_nested`
types (lean4#14616) never gets this far, since the walk finds no such constant.
-/

open Lean

namespace Worker

/-- The universe that an inductive's type ends in, if unfolding alone finds it. Unlike a recursor's
reduction, unfolding goes the same way for all arguments, so the kernel can always tell whether the
type is a proposition (lean4#14807, lean4#14843). -/
partial def plainSort (env : KernelEnv) (type : Expr) : Option Level :=
  let args := type.getAppArgs
  match type.getAppFn with
  | .sort level => some level
  | .forallE _ _ body _ => plainSort env body
  | .lam .. => if args.isEmpty then none else plainSort env type.headBeta
  | .letE _ _ value body _ => plainSort env (mkAppN (body.instantiate1 value) args)
  | .const name levels => do
    let .defnInfo v ← env.find? name | none
    plainSort env (mkAppN (v.value.instantiateLevelParams v.levelParams levels) args)
  | _ => none

/-- Whether `Sort level` is `Prop`. Older kernels know `Prop` by one spelling only (lean4#14613). -/
def meansZero : Level → Bool
  | .zero => true
  | .max a b => meansZero a && meansZero b
  | .imax _ b => meansZero b
  | .succ _ | .param _ | .mvar _ => false

/-- The first `count` binders of `type`, around `rest` of what follows them. -/
def underBinders (rest : Expr → Expr) : (count : Nat) → (type : Expr) → Expr
  | count + 1, .forallE n t body info => .forallE n t (underBinders rest count body) info
  | _, type => rest type

/-- What `type` concludes, given that it does not depend on the hypotheses. -/
def conclusion : Expr → Expr
  | .forallE _ _ body _ => (conclusion body).lowerLooseBVars 1 1
  | type => type

/-- The type that the recursor promises for a rule: that of its minor premise number `minor`, which
takes `fields` fields, with the induction hypotheses supplied. -/
def promisedType (recursor : RecursorVal) (minor fields : Nat) : Expr :=
  let later := recursor.numMinors - minor
  underBinders (count := recursor.numParams + recursor.numMotives + minor) (type := recursor.type) fun type =>
    let premise := type.bindingDomain!.liftLooseBVars 0 later
    underBinders (fun _ => underBinders conclusion fields premise) later type

/-- Has the kernel check what it stored unchecked for the family `types`, just added to `env`: the
constructors as they are after nesting (lean4#14577), the recursors and their rules (lean4#14806). -/
def recheckInductive (env : KernelEnv) (types : List InductiveType) : JudgeM Unit := do
  let first := (types.map (·.name)).headD .anonymous
  let refuse {α} (type : Name) (why : String) : JudgeM α :=
    reject .kernelRejected s!"the type `{userName type}` {why}"
  let check (decl : Declaration) : JudgeM Unit := do
    unless (addToKernel env decl (check := true)).toBool do
      refuse first "has an ill-typed constructor or recursor"
  let checkType (v : ConstantVal) := check (.axiomDecl { v with name := `_recheck, isUnsafe := false })
  for type in types do
    let some level := plainSort env type.type
      | refuse type.name "must end in `Prop`, `Type` or `Sort`, written out or behind plain definitions"
    if meansZero level && !level.isZero then
      refuse type.name "is a proposition, so its sort must be written `Prop`"
    for ctor in type.ctors do
      let some info := env.find? ctor.name | refuse type.name "lacks a constructor"
      checkType info.toConstantVal
  let some (.recInfo { numMotives, .. }) := env.find? (first.str "rec") | refuse first "lacks a recursor"
  let nested := (List.range (numMotives - types.length)).map fun i => first.str s!"rec_{i + 1}"
  -- The rules of all recursors, in this order, belong to the minor premises in theirs.
  let mut minor := 0
  for name in types.map (·.name.str "rec") ++ nested do
    let some (.recInfo recursor) := env.find? name | refuse first "lacks a recursor"
    checkType recursor.toConstantVal
    for rule in recursor.rules do
      check <| .defnDecl {
        name := `_recheck, levelParams := recursor.levelParams, hints := .opaque, safety := .safe
        type := promisedType recursor minor rule.nfields, value := rule.rhs }
      minor := minor + 1

end Worker
