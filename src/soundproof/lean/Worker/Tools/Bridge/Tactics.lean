import Worker.Tools.Bridge.Adopt

/-! The steps of a search, each under a budget of heartbeats. Tactics are given as text, so one that this
version of Lean or this header lacks merely fails. -/

open Lean Meta Elab

namespace Worker.Bridge

structure Search where
  /-- How strong the tactics are: an index into `closers`. -/
  level : Nat := 0
  /-- Heartbeats for one tactic. -/
  step : Nat
  /-- The count of heartbeats at which the search gives up. A control has none. -/
  deadline : Option Nat := none
  /-- Definitions to unfold, and equations that turn the attempt's definitions into the challenge's. -/
  rewrites : Array Name := #[]
  /-- The recursive definitions. Only a control may unfold them. -/
  recursive : Array Definition := #[]

abbrev SearchM := ReaderT Search MetaM

/-- Whether `action` succeeds. If not, it is undone. -/
def succeeds (action : SearchM Unit) : SearchM Bool := fun search => do
  let now ← IO.getNumHeartbeats
  if search.deadline.any (· < now) then return false
  let saved ← saveState
  tryCatchRuntimeEx (do action search; return true) fun _ => do saved.restore; return false

def firstOf (options : List α) (action : α → SearchM Unit) : SearchM Unit := do
  unless ← options.anyM (succeeds <| action ·) do failure

def bounded (action : MetaM α) : SearchM α := fun search =>
  withCurrHeartbeats <| withTheReader Core.Context ({ · with maxHeartbeats := search.step }) <|
    withOptions (maxHeartbeats.set · (search.step / 1000)) action

/-- Runs `text`, in which `NAMES` stands for `names` with commas between. Private names cannot be spelled. -/
def tactic (goal : MVarId) (text : String) (names : Array Name := #[]) : SearchM (List MVarId) := bounded do
  let slots := (List.range names.size).map (s!"soundproofName{·}")
  let text := text.replace "NAMES" (", ".intercalate slots)
  let parsed ← ofExcept (Parser.runParserCategory (← getEnv) `tactic s!"({text})")
  let filled ← parsed.replaceM fun stx =>
    return (slots.zip names.toList).find? (stx.isIdent && stx.getId == .mkSimple ·.1) |>.map (mkCIdent ·.2)
  let run := Term.withSynthesize <| Tactic.run goal <| Tactic.withoutRecover (Tactic.evalTactic filled)
  let goals ← (Term.withoutErrToSorry run).run'
  if (← instantiateMVars (.mvar goal)).hasSyntheticSorry then failure
  return goals

/-- By level. Each level also has those before it. -/
def closers : List (List String) := [
  ["with_reducible first | assumption | rfl | exact True.intro"],
  ["first | assumption | (symm; assumption) | ac_rfl | contradiction",
   "simp only [*, Nat.add_comm, Nat.add_left_comm, Nat.add_assoc, Nat.mul_comm, Nat.two_mul, Nat.mul_two, \
     and_comm, and_left_comm, and_assoc, or_comm, or_left_comm, or_assoc, and_self, implies_true]",
   "(try simp only [eq_comm, and_comm, and_left_comm, or_comm] at *) <;> solve_by_elim (maxDepth := 4)"],
  ["omega", "simp_all", "simp_all <;> omega", "decide"],
  ["grind", "linarith", "norm_num at * <;> linarith", "ring_nf at * <;> linarith", "tauto", "aesop"]]

def levels : List Nat := List.range closers.length

def close (goal : MVarId) : SearchM Unit := do
  firstOf ((closers.take ((← read).level + 1)).flatMap id) fun text => discard <| tactic goal s!"intros; ({text}); done"

def spelling : List Name := [
  `ge_iff_le, `gt_iff_lt, `ne_eq, `and_imp, `not_and, `not_exists, `Classical.not_forall, `Classical.not_not,
  `exists_prop, `forall_exists_index, `Nat.not_lt, `Nat.not_le, `Int.not_lt, `Int.not_le, `not_lt, `not_le,
  `funext_iff, `id_eq, `Function.comp_apply,
  `Nat.succ_eq_add_one, `decide_eq_true_eq, `beq_iff_eq, `Bool.and_eq_true, `Bool.or_eq_true]

/-- From level 1 on: `type` with definitions unfolded and one spelling of each connective. -/
def normalise (type : Expr) : SearchM Simp.Result := do
  let { level, rewrites, .. } ← read
  if level == 0 then return { expr := type }
  let env ← getEnv
  let other ← mkFreshExprMVar (mkSort .zero)
  let probe ← mkFreshExprSyntheticOpaqueMVar (← mkEq type other)
  let names := rewrites ++ (spelling.filter env.contains).toArray
  let simplified ← succeeds do
    -- `conv` ends with `rfl`, which makes `other` the result.
    let [] ← tactic probe.mvarId! "conv => lhs; simp only [NAMES]" names | failure
  unless simplified do return { expr := type }
  return { expr := ← instantiateMVars other, proof? := ← instantiateMVars probe }

def normalFact (proof : Expr) : SearchM Expr := do
  let result ← normalise (← instantiateMVars (← inferType proof))
  match result.proof? with
  | some same => mkExpectedTypeHint (← mkEqMP same proof) result.expr
  | none => return proof

/-- Splits every hypothesis that is a conjunction or gives a witness. -/
def takeApart (goal : MVarId) : MetaM MVarId := do
  let [goal] ← goal.casesRec (fun h => do
    let type := (← instantiateMVars h.type).cleanupAnnotations
    return type.isAppOf ``And || type.isAppOf ``Exists) | failure
  return goal

def normalGoal (goal : MVarId) : SearchM MVarId := goal.withContext do
  let result ← normalise (← instantiateMVars (← goal.getType))
  let goal ← match result.proof? with
    | some same => goal.replaceTargetEq result.expr same
    | none => pure goal
  takeApart (← goal.intros).2

/-- The control: whether this level proves `statement` with no help. It also unfolds recursive definitions and
splits cases, since a comparison of two definitions does. -/
def provableAlone (statement : Expr) : SearchM Bool := withoutModifyingMCtx do
  let { level, recursive, rewrites, step, .. } ← read
  withReader ({ · with step := 2 * step }) <| succeeds do
    let goal ← normalGoal (← mkFreshExprSyntheticOpaqueMVar statement).mvarId!
    if ← succeeds (close goal) then return
    if level == 0 then failure
    let byCases (text : String) (names : Array Name) : SearchM Unit := do
      (← tactic goal s!"({text}) <;> repeat' split" names).forM fun case => do close (← normalGoal case)
    let used := constantsIn [(← goal.getType)]
    let once := recursive.toList.filter (used.contains ·.name) |>.filterMap (·.recursion)
    let all := recursive.map (·.name) |>.filter (!copyRoot.isPrefixOf ·)
    let options := [("rfl", #[]), ("split", #[])] ++ once.map (fun equation => ("rw [NAMES]", #[equation])) ++
      if all.isEmpty then [] else [("simp only [NAMES] at *", all ++ rewrites)]
    firstOf options fun (text, names) => byCases text names

end Worker.Bridge
