import Worker.Sandbox.Channel
import Worker.Prover.Encode
import Worker.Judge.Claim
import Worker.Judge.Inspect
import Worker.Tools.Milestones.Arithmetic

/-!
Looks for each milestone in a harvest, and writes a hand-over for the judge when it finds one.
This process reads the attempt only as data, so the attempt cannot learn milestones or answers from it.
It is not trusted either: the judge decides each claim.
-/

open Lean Meta

namespace Worker.Milestones

structure Job where
  holes : Array String
  axioms : Array String
  deriving FromJson

/-- One request: a theorem of the challenge, and the facts whose claim to it the judge has refused. -/
structure Wanted where
  goal : String
  avoid : Array String
  deriving FromJson

def label : Name → String
  | .num (.str `_step text) _ => text
  | name => toString (userName name)

/-- A file's declarations, each after those that it uses. Smart unfolding needs annotations that they lack. -/
partial def ordered (file : File) : Array Declaration :=
  let roots := (file.declarations.map nameOf).filter (·.components.getLast? != some `_sunfold)
  (roots.foldl visit ({}, #[])).2
where
  visit (state : NameHashSet × Array Declaration) (name : Name) : NameHashSet × Array Declaration :=
    let (seen, order) := state
    match (file.find? name).filter fun decl => !seen.contains (nameOf decl) with
    | some decl =>
      let (seen, order) := (constantsIn (partsOf decl).terms).foldl visit (seen.insert (nameOf decl), order)
      (seen, order.push decl)
    | none => (seen, order)

/-- Adds a file's declarations unchecked. -/
def load (file : File) : MetaM Unit := do
  for decl in ordered file do
    try
      withOptions (debug.skipKernelTC.set · true) (addDecl decl)
      if let .defnDecl { name, hints := .abbrev, .. } := decl then setReducibleAttribute name
    catch _ => pure ()

/-- The constants of `file` that rest on `sorry` or a forbidden axiom. One inside the library is left to the judge. -/
def tainted (file : File) (axioms : Array String) : MetaM NameHashSet := do
  let env ← getEnv
  let forbidden (name : Name) := match env.find? name with
    | some (.axiomInfo _) => !axioms.any (·.toName == userName name)
    | found => found.isNone
  return (ordered file).foldl (init := {}) fun found decl =>
    if (constantsIn (partsOf decl).terms).any fun name => found.contains name || forbidden name
    then found.insert (nameOf decl) else found

def inCommonForm (case : Case) (inChallenge unfoldInstances : Bool) (e : Expr) : IO (Option Expr) :=
  return (← (commonForm inChallenge e |>.run case |>.run' { unfoldInstances }).run).toOption

def factsOf (imports : Environment) (case : Case) (job : Job) : MetaM (Array Fact) := do
  let tainted ← tainted case.attempt job.axioms
  let mut facts := #[]
  for decl in case.attempt.declarations do
    let { names := [name], levelParams, terms := [type, _], .. } := partsOf decl | continue
    -- What Lean declares by itself, such as a definition's equations, is no work of the attempt's.
    let isStep := name.getRoot == `_step
    let generated := isGenerated name || (← getEnv).contains name.getPrefix && isAutomatic name
    if tainted.contains name || generated && !isStep then continue
    -- Nor is a lemma that the challenge gives with its proof.
    if (case.challengeNames[userName name]?.bind case.challenge.find?).any (!isOpen ·) then continue
    unless (← attempt do return some (← isProp type)) == some true do continue
    let some type ← inCommonForm case false false type | continue
    facts := facts.push { name, levels := levelParams, type, subjects := (constantsIn [type]).filter (!imports.contains ·) }
  -- Names that the author chose make the best account of what earned a milestone.
  let rank (fact : Fact) := if fact.name.getRoot != `_step then 0 else if (label fact.name).startsWith "step" then 1 else 2
  return #[0, 1, 2].flatMap fun wanted => facts.filter (rank · == wanted)
where
  isOpen (decl : Declaration) := leftAsSorry case.challenge decl
  isAutomatic : Name → Bool
    | .str _ last => last.startsWith "eq_" || last.startsWith "induct" || last == "fun_cases" || last == "congr_simp"
    | _ => false

/-- The facts used and a hand-over, if `wanted` follows from `facts`. -/
unsafe def claim (case : Case) (job : Job) (facts : Array Fact) (wanted : Wanted) :
    MetaM (Option (Array Name × ByteArray)) := do
  let some (.thmDecl stated) := case.challengeNames[wanted.goal.toName]?.bind case.challenge.find? | return none
  let env ← getEnv
  let facts := facts.filter (!wanted.avoid.contains ·.name.toString)
  let forms ← [false, true].filterMapM (inCommonForm case true · stated.type)
  let some type := forms.find? fun form => (constantsIn [form]).all env.contains | return none
  let some value ← Search.derive { facts } type | return none
  let decl := Declaration.thmDecl { name := claimName, levelParams := stated.levelParams, type, value }
  let .ok claimed := addToKernel (kernelEnv env) decl (check := false) | return none
  let holes := job.holes.toList.filterMap (case.attemptNames[·.toName]?)
  let used := (constantsIn [value]).filter fun name => facts.any (·.name == name)
  return some (used, (← encode case.library claimed (claimName :: holes)).1)

/-- Reads the job and the hand-overs of the context, the challenge and the harvest, then answers requests. -/
unsafe def search (imports : Environment) : IO Unit := do
  let job ← receiveJson Job
  let context ← IO.ofExcept (decode (← receive) .anonymous .anonymous)
  let challenge ← IO.ofExcept (decode (← receive) .anonymous (fileRoot 0))
  let attempt ← IO.ofExcept (decode (← receive) .anonymous .anonymous)
  let serve : MetaM Unit := do
    load context
    let library := kernelEnv (← getEnv)
    load attempt
    let holes := job.holes.filterMap (challenge.byUserName[·.toName]?)
    let case : Case := { library, challenge, attempt, targets := holes }
    let facts ← factsOf imports case job
    repeat
      let wanted ← receiveJson Wanted
      let found ← tryCatchRuntimeEx (claim case job facts wanted) fun _ => pure none
      let (used, handOver) := found.getD (#[], .empty)
      sendJson (used.map fun name => (name.toString, label name))
      send handOver
  discard <| serve.toIO { fileName := "", fileMap := default, maxHeartbeats := 0, options := maxHeartbeats.set {} 0 }
    { env := imports }

end Worker.Milestones

unsafe def Role.match (header _state : Lean.Elab.Command.State) : IO Unit :=
  Worker.Milestones.search header.env
