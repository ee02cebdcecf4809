import Worker.Judge.Decide

/-! Reads a compiled challenge once: finds its targets, and refuses one that no attempt could pass. -/

open Lean

namespace Worker

structure Inspection where
  theorems : Array String
  /-- The permitted axioms that the challenge or its own imports declare. No other can be the trusted one. -/
  axioms : Array String
  deriving ToJson

/-- Whether `decl` holds a `sorry`, itself or in a helper that Lean made for it. -/
partial def leftAsSorry (challenge : File) (decl : Declaration) : Bool :=
  (constantsIn (partsOf decl).terms).any fun name =>
    name == ``sorryAx || isGenerated name && name != nameOf decl &&
      ((challenge.find? name).filter (!· matches .inductDecl ..)).any (leftAsSorry challenge)

def inspect (memo : AxiomMemo) (library : KernelEnv) (challenge : File) (rules : Rules) : JudgeM Inspection := do
  let broken {α} (message : String) : JudgeM α := reject "broken_task" message
  let names := challenge.byUserName
  let mut theorems := rules.theorems
  if theorems.isEmpty then
    -- An author too can call a theorem `proof_1`. One that Lean made up is used by the declaration it came from.
    let used := constantsIn (challenge.declarations.toList.flatMap (partsOf · |>.terms))
    let isHelper (name : Name) := isGenerated name && name.getPrefix != challenge.root && used.contains name
    theorems := challenge.declarations.filterMap (fun decl => do
      let .thmDecl v := decl | none
      guard (leftAsSorry challenge decl && !isHelper v.name)
      guard (!rules.targets.contains (userName v.name))
      return toString (userName v.name)) |>.qsort (· < ·)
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
  let inContext := library.constants.map₂.foldl (init := #[]) fun found name _ => found.push (userName name)
  let isDeclared (name : Name) := names.contains name || (library.find? name).isSome || inContext.contains name
  return { theorems, axioms := rules.axioms.filter fun a => isDeclared a.toName && !targets.contains a.toName }

end Worker
