import Worker.Judge.Decide

/-! Reads a compiled challenge once: finds its targets, and refuses one that no attempt could pass. -/

open Lean

namespace Worker

structure Inspection where
  theorems : Array String
  /-- The permitted axioms that the challenge or its own imports declare. No other can be the trusted one. -/
  axioms : Array String
  deriving ToJson

/-- Whether Lean made `name` for another declaration. An author too can call a theorem `P.proof_1`. -/
def isHelper (challenge : File) (name : Name) : Bool :=
  isGenerated name && challenge.declarations.any fun decl =>
    let user := nameOf decl
    let isParent := (userName user).eraseMacroScopes.isPrefixOf (userName name).eraseMacroScopes
    user != name && (isParent || isGenerated user) && (constantsIn (partsOf decl).terms).contains name

open Answer in
/-- Why no answer in `hole` could be told from a restated question, if that is so. -/
def holeFault? (imports : Environment) (library : KernelEnv) (challenge : File) (holes : Array Name) (hole : Name) :
    IO (Option String) :=
  let check : Answer.M (Option String) := do
    let template ← templateOf library challenge hole
    let some value := (← getConstInfo hole).value? | return none
    (← openParts template value).findSomeM? fun part => do needsConstraint? (← Meta.inferType part)
  runMeta imports <| tryCatch ((check.run { holes, given := {}, attemptRoot := fileRoot 1 }).run' {})
    fun error => some <$> error.toMessageData.toString

def inspect (imports : Environment) (memo : AxiomMemo) (library : KernelEnv) (challenge : File) (rules : Rules) :
    JudgeM Inspection := do
  let broken {α} (message : String) : JudgeM α := reject .brokenTask message
  let names := challenge.byUserName
  let mut theorems := rules.theorems
  let mut unasked : Array Declaration := #[]
  if theorems.isEmpty then
    for decl in challenge.declarations do
      let name := userName (nameOf decl)
      if rules.targets.contains name || !leftAsSorry challenge decl || isHelper challenge (nameOf decl) then continue
      -- Lean keeps further copies of a recursive definition.
      if isGenerated name && rules.targets.contains name.getPrefix then continue
      if decl matches .thmDecl _ && names[name]? == some (nameOf decl) then theorems := theorems.push (toString name)
      else unasked := unasked.push decl
    theorems := theorems.qsort (· < ·)
  let targets := { rules with theorems }.targets
  if targets.isEmpty then broken "the challenge leaves no theorem as `sorry` and names no target"
  -- With the targets reduced to their statements, any `sorry` still in reach is one that every attempt inherits.
  let mut statements := challenge
  for target in targets do
    let some decl := names[target]? >>= challenge.find? | broken s!"the challenge does not declare `{target}`"
    let isHole := rules.holes.any (·.name.toName == target)
    let signature ← match decl, isHole with
      | .defnDecl v, true | .thmDecl v, false => pure v.toConstantVal
      | .defnDecl _, false => broken s!"`{target}` is a definition, so it belongs in `definition_names`"
      | _, _ => broken s!"the target `{target}` is not a {if isHole then "definition" else "theorem"}"
    statements := { statements with
      byName := statements.byName.insert signature.name (.axiomDecl { signature with isUnsafe := false }) }
  let reached ← walk memo library statements (targets.filterMap (names[·]?))
  if let some (_, user) := reached.axioms.find? (·.1 == ``sorryAx) then
    broken s!"the targets are stated with `{userName user}`, which holds a `sorry`; \
      finish it, or list it in `definition_names` or `theorem_names`"
  if let some decl := unasked.find? (leftAsSorry statements) then
    broken s!"`{userName (nameOf decl)}` holds a `sorry` that no attempt would have to fill; \
      finish it, list it in `definition_names`, or name the targets in `theorem_names`"
  for hole in rules.holes.filter (·.takesAnswer) do
    let name := names.getD hole.name.toName .anonymous
    if let some fault ← holeFault? imports library challenge (targets.filterMap (names[·]?)) name then
      broken s!"the value of `{hole.name}` {fault}; \
        give it a constraint in `hole_constraints`, or `anything` there"
  let inContext := library.constants.map₂.foldl (init := #[]) fun found name _ => found.push (userName name)
  let isDeclared (name : Name) := names.contains name || (library.find? name).isSome || inContext.contains name
  return { theorems, axioms := rules.axioms.filter fun a => isDeclared a.toName && !targets.contains a.toName }

end Worker
