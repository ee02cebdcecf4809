import Worker.Judge.Answer
import Worker.Judge.Holes
import Worker.Judge.KernelBugs

/-! The verdict: every check, in the order of the reasons for a rejection. -/

open Lean

namespace Worker

/-- What a task asks for. -/
structure Rules where
  theorems : Array String
  holes : Array Hole
  axioms : Array String
  deriving FromJson

def Rules.targets (rules : Rules) : Array Name := (rules.theorems ++ rules.holes.map (·.name)).map (·.toName)

/-- An axiom counts as permitted only if it is the library's, or equal to the challenge's. -/
def checkAxiom (imports : Environment) (permitted : Array Name) (name user : Name) : CompareM Unit := do
  let case ← read
  let written := if unrooted name == name then name else userName name
  let refuse (why : String) := reject .forbiddenAxiom s!"`{userName user}` uses the axiom `{written}`, {why}"
  unless permitted.contains written do refuse s!"which is not one of the permitted {permitted.toList}"
  if let some trusted := case.challengeNames[written]? then
    unless case.counterpart trusted == name do refuse "which is not the challenge's"
    leniently imports (compareConstant trusted .forbiddenAxiom)
  else if case.attempt.root.isPrefixOf name then
    refuse "which it declares itself under a permitted name"

def replay (library : KernelEnv) (declarations : Array Declaration) (check : Name → Bool) : JudgeM KernelEnv :=
  declarations.foldlM (init := library) fun env decl => do
    let check := check (nameOf decl)
    match addToKernel env decl check with
    | .ok env =>
      if let (true, .inductDecl _ _ types _) := (check, decl) then recheckInductive env types
      return env
    | .error error =>
      reject .kernelRejected
        s!"the kernel rejects `{userName (nameOf decl)}`: {← (error.toMessageData {}).toString}"

/-- The declarations that the kernel has `checked` before, as they are now and with all that they use. -/
def unchanged (checked : Std.HashMap Name Declaration) (file : File) (order : Array Declaration) : NameHashSet :=
  order.foldl (init := {}) fun same decl =>
    -- `find?` takes any `T.rec_…` for a recursor, so only a name that is really declared will do.
    let settled (used : Name) := (file.find? used).all fun other =>
      file.byName.contains used && same.contains (nameOf other)
    let own := (partsOf decl).names
    if checked[nameOf decl]? == some decl && (constantsIn (partsOf decl).terms).all fun n => own.contains n || settled n
    then same.insert (nameOf decl) else same

/-- Returns if the attempt deserves its reward, and throws otherwise. `checked` holds the declarations of an
accepted proof of the same targets, if there is one. `asked` names the task's theorems, even under a claim. -/
def decide (imports : Environment) (memo : AxiomMemo) (rules : Rules) (asked : Array String)
    (checked : Std.HashMap Name Declaration) : CompareM Unit := do
  let case ← read
  for target in case.targets do
    unless case.attempt.byName.contains (case.counterpart target) do
      reject .missingTheorem s!"the attempt does not declare `{userName target}`"
  let theorems := case.targets.extract 0 rules.theorems.size
  let holes := case.targets.extract rules.theorems.size case.targets.size
  leniently imports do
    for name in theorems do compareTarget name ["theorem", "def", "opaque", "axiom"] .statementMismatch
    for name in holes do compareTarget name ["def"] .definitionMismatch
    comparePending .definitionMismatch
  for hole in rules.holes, name in holes do checkHole imports hole name

  let reached ← walk memo case.library case.attempt (case.targets.map case.counterpart)
  if let some (_, user) := reached.axioms.find? (·.1 == ``sorryAx) then
    reject .usesSorry s!"`{userName user}` uses `sorry`"
  for (name, user) in reached.axioms do checkAxiom imports (rules.axioms.map (·.toName)) name user
  if let some name := reached.unknown[0]? then
    reject .kernelRejected s!"`{userName name}` is unknown, unsafe or partial"
  let same := unchanged checked case.attempt reached.order
  discard <| replay case.library reached.order (check := (!same.contains ·))
  for hole in rules.holes, name in holes do
    if hole.takesAnswer then checkAnswer imports memo (asked.filterMap (case.challengeNames[·.toName]?)) name
  -- Last, so that an attempt without a proof cannot use the reason to test its guesses.
  for hole in rules.holes, name in holes do checkExpected imports hole name

end Worker
