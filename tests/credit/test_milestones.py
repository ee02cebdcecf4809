"""Milestones under partial credit, with real Lean."""

import random

import pytest

from soundproof import Attempt, Limits, Task
from soundproof.credit import PartialCredit
from soundproof.credit.appraise import Appraiser

DOUBLE = "def double : Nat → Nat\n  | 0 => 0\n  | n + 1 => double n + 2\n"
MAIN = "theorem main (n : Nat) (hn : 0 < n) : double n % 2 = 0 ∧ n < double n"
CHALLENGE = f"{DOUBLE}\n{MAIN} := sorry\n"
MILESTONES = {
    "closed": "(n : Nat) : double n = 2 * n",
    "grows": "(n : Nat) (h : 0 < n) : n < double n",
    "adds": "(a b : Nat) : double (a + b) = double a + double b",
    "three": ": double 3 = 6",
}
BY = "by induction n <;> simp only [double] <;> omega"
CLOSED = f"theorem mine (n : Nat) : double n = 2 * n := {BY}\n"
GROWS = f"theorem up (n : Nat) : 0 < n → n < double n := {BY}\n"
ADDS = "theorem sum (m n : Nat) : double (m + n) = double m + double n := by\n"
ADDS += "  induction n <;> simp only [double, Nat.add_eq, Nat.add_zero] <;> omega\n"
OPEN = f"{MAIN} := by\n"
HAVE = f"have key : ∀ n, double n = 2 * n := by\n    intro n\n    {BY[3:]}\n"


@pytest.fixture(scope="module")
def pay(grade):
    appraiser = Appraiser(PartialCredit())

    def pay(proof, challenge=CHALLENGE, milestones=MILESTONES, files=None, weights=None, **fields):
        listed = [
            {"statement": f"theorem {name} {text} := sorry", "weight": (weights or {}).get(name, 1)}
            for name, text in milestones.items()
        ]
        task = Task(id="task", kind="lean", challenge=challenge, milestones=listed, **fields)
        attempt = Attempt(task_id="task", proof=proof, files=files)
        return grade.grader.grade(task, attempt, appraise=appraiser)

    return pay


def earned(verdict):
    assert verdict.reward is not None, verdict.message
    assert verdict.reward == pytest.approx(sum(each.share for each in verdict.milestones) / 2)
    return " ".join(each.name for each in verdict.milestones)


EARNS = {
    "another name, and an instance": (CLOSED, "closed three"),
    "ten times": ("".join(GROWS.replace("up", f"up{i}") for i in range(10)), "grows"),
    "an example": (GROWS.replace("theorem up", "example"), "grows"),
    "a name used twice": ("theorem up : False := sorry\n" + GROWS, "grows"),
    "turned round": (f"theorem t (n : Nat) : 2 * n = double n := {BY}", "closed three"),
    "a part": (f"theorem t (n : Nat) : 0 ≤ n ∧ double n = 2 * n := ⟨n.zero_le, {BY}⟩", "closed three"),
    "unfolded": (f"theorem t (n : Nat) : n ≥ 1 → n + 1 ≤ double n := {BY}", "grows"),
    "other arithmetic": (f"theorem t (n : Nat) : n + n + 1 = 1 + double n := {BY}", "closed three"),
    "a hypothesis in other arithmetic": (f"theorem t (n : Nat) : n ≠ 0 → double n ≥ 1 + n := {BY}", "grows"),
    "less than the milestone": (f"theorem t (n : Nat) : double n ≤ n * 2 := {BY}", ""),
    "errors around": (
        f"theorem a : 1 = := (\n{GROWS}theorem b : False := by simp\n{ADDS}theorem c (n",
        "grows adds",
    ),
    "a chat reply": (f"So far:\n```lean\n{DOUBLE}{GROWS}{OPEN}  sorry\n```", "grows"),
    "a step before sorry": (f"{OPEN}  {HAVE}  sorry", "closed three"),
    "a bare proof": (f"  {HAVE}  exact missing", "closed three"),
    "a step after a failure": (f"{OPEN}  exact missing\n  {HAVE}  done", "closed three"),
    "a step after a parse error": (
        f"{OPEN}  have : 1 = 1 := by nlinarith [\n  ring_nf\n  {HAVE}",
        "closed three",
    ),
    "a step before cut-off text": (f"{OPEN}  {HAVE}  have next : (double /- so", "closed three"),
    "a step in a term": (f"{MAIN} :=\n  have t : double 3 = 6 := rfl\n  sorry", "three"),
    "a step on a step, in a case": (
        f"{OPEN}  {HAVE}  constructor\n  · sorry\n  · have : n < double n := by rw [key]; omega\n    sorry",
        "closed grows three",
    ),
    "a step on a witness": (
        f"{OPEN}  obtain ⟨k, hk⟩ : ∃ k, n = k + 1 := ⟨n - 1, by omega⟩\n"
        "  have le : ∀ n, n ≤ double n := fun n => " + BY + "\n"
        "  have : n < double n := by have := le k; rw [hk, double]; omega\n  sorry",
        "grows",
    ),
    "a step on a sorry": (
        f"{OPEN}  have key : double n = 2 * n := sorry\n  have : n < double n := by omega\n  sorry",
        "",
    ),
    "an error beneath": ("theorem t : double 3 = 6 := by\n  exact missing\n  rfl", ""),
    "trivial lemmas": (
        "".join(f"theorem t{i} : {i} = {i} := rfl\n" for i in range(20))
        + "theorem r {α} (a : α) : a = a := rfl\ntheorem i (p : Prop) (h : p) : p := h\n"
        "theorem z (n : Nat) : n + 0 = n := rfl\ntheorem d : double 0 = 0 := rfl\n"
        "theorem e (n : Nat) : double n = double n := rfl\ntheorem f (p : Prop) (h : False) : p := h.elim",
        "",
    ),
    "a step inside a finished lemma": (f"theorem t : True := by\n  {HAVE}  trivial", "closed three"),
    "a goal beside a failed one": (
        "theorem t : False ∧ double 3 = 6 := by\n  constructor\n  all_goals\n    decide",
        "three",
    ),
    "nothing relevant": (f"{OPEN}  simp [double]", ""),
    "sorry beneath": (f"theorem gap : False := sorry\n{CLOSED.replace(BY, 'gap.elim')}", ""),
    "an axiom": (f"axiom gap : False\n{CLOSED.replace(BY, 'gap.elim')}", ""),
    "a changed definition": ("def double (n : Nat) := 2 * n\n" + CLOSED.replace(BY, "rfl"), ""),
    "a false hypothesis": ("theorem t (n : Nat) (h : 1 = 2) : double n = 2 * n := by omega", ""),
    "itself as a hypothesis": ("theorem t (h : double 3 = 6) : double 3 = 6 := h", ""),
}


@pytest.mark.parametrize(("proof", "names"), EARNS.values(), ids=EARNS)
def test_what_an_attempt_earns(pay, proof, names):
    assert earned(pay(proof)) == names


def test_the_verdict_keeps_the_fault_and_names_the_step(pay):
    verdict = pay(f"{OPEN}  {HAVE}  sorry", weights={"closed": 3, "adds": 4, "three": 0})
    assert (verdict.status, verdict.reason, verdict.reward) == ("partial", "sorry", 3 / 16)
    assert [(each.name, each.by) for each in verdict.milestones] == [("closed", "step key of main")]


def test_a_planted_declaration_earns_nothing_and_hides_nothing(pay):
    challenge = f"import Lean\n{CHALLENGE}"
    planted = """open Lean Elab Term in
run_elab
  let type ← instantiateMVars (← elabTermAndSynthesize (← `(∀ n : Nat, double n = 2 * n)) none)
  withOptions (debug.skipKernelTC.set · true) <|
    addDecl (.thmDecl { name := `planted, levelParams := [], type, value := mkConst ``True.intro })
""".replace("double", "$(mkIdent `double)")
    assert earned(pay(planted + GROWS, challenge)) == "grows"
    assert earned(pay(planted + CLOSED, challenge)) == "closed three"


def test_hypotheses_may_be_fewer_reordered_or_taken_apart(pay):
    milestones = {
        "more": "(a b : Nat) (x : b < 9) (y : a < 7) (z : 0 < a) : double a + b < 30",
        "witness": "(n : Nat) (h : ∃ k, n = 2 * k ∧ 0 < k) : 1 < n",
    }
    proof = f"""{CLOSED}
theorem t (b a : Nat) (h : a < 7 ∧ b < 9) : double a + b < 30 := by rw [mine]; omega
theorem u : ∀ n, (∃ k, n = 2 * k ∧ 0 < k) → False := by
  intro n h
  obtain ⟨k, hk, pos⟩ := h
  have : 1 < n := by omega
  omega
"""
    assert earned(pay(proof, milestones=milestones)) == "more witness"


def test_arithmetic_lends_no_proof_of_its_own(pay):
    milestones = {
        "easy": "(n : Nat) : double n + 1 = 1 + double n",
        "linear": "(n : Nat) (h : n < 3) : n < 5",
        "moved": "(n : Nat) (h : double n < n) : double n + 1 ≤ n",
        "positive": "(n : Nat) : 0 < double n + 1",
        "unfolds": "(n : Nat) : double (n + 1) ≤ double n + 2",
        "turned": "(a b : Nat) : double a = b ↔ b = double a",
        "assembled": "(p q r : Prop) (h : p ∧ q ∧ r) : q ∧ r ∧ p",
        "instance": ": Nonempty (List Nat)",
    }
    trivial = "theorem e (n : Nat) : double n = double n := rfl\ntheorem i (p : Prop) (h : p) : p := h\n"
    trivial += "theorem l (a b : Nat) (h : a + 1 < b) : a < b := by omega\n"
    trivial += "theorem r (n : Nat) : double n ≤ double n := Nat.le_refl _\n"
    trivial += "theorem s (n : Nat) (h : double n < n) : double n < n := h\n"
    trivial += "theorem z (n : Nat) : 0 ≤ double n := Nat.zero_le _\n"
    trivial += "theorem q (a b : Nat) (h : a = b) : a = b := h\n"
    trivial += "theorem a (p q : Prop) (a : p) (b : q) : p ∧ q := ⟨a, b⟩\n"
    trivial += "theorem n {α} [Inhabited α] : Nonempty α := ⟨default⟩\n"
    assert earned(pay(trivial, milestones=milestones)) == ""


@pytest.mark.parametrize("in_context", [False, True])
@pytest.mark.parametrize(
    "proof", ["by sorry", "theorem copy : type_of% @mine := mine", "theorem six : double 3 = 6 := rfl"]
)
def test_what_the_task_gives_earns_nothing(pay, proof, in_context):
    given, main = f"{DOUBLE}{CLOSED}", f"{MAIN} := sorry"
    task = {"challenge": main, "context": given} if in_context else {"challenge": given + main}
    assert earned(pay(proof, **task)) == ""


def test_a_given_lemma_under_the_name_of_the_target_earns_nothing(pay):
    challenge = f"{DOUBLE}{CLOSED}theorem main (n : Nat) : double (n + 1) = 2 * (n + 1) := sorry"
    assert pay("theorem main : type_of% @mine := mine", challenge, {}).reward == 0
    proof = "theorem main (n : Nat) : double (n + 1) = 2 * (n + 1) := mine _\nexample : False := by simp"
    assert pay(proof, challenge, {}).reward == 0.5


def test_a_step_of_a_given_lemma_earns_nothing_and_other_work_does(pay):
    challenge = f"{DOUBLE}theorem given : True := by\n  {HAVE}  trivial\n{MAIN} := sorry"
    assert earned(pay(f"{GROWS}{OPEN}  sorry", challenge)) == "grows"


@pytest.mark.parametrize("milestones", [{}, MILESTONES])
def test_a_full_proof_beside_an_error_earns_the_cap(pay, milestones):
    verdict = pay(f"theorem a : False := by simp\n{CLOSED}{OPEN}  rw [mine]; omega", milestones=milestones)
    assert (earned(verdict), verdict.reward, verdict.reason) == ("main", 0.5, "compile_error")


def test_each_of_several_targets_is_a_milestone(pay):
    challenge = "namespace A\ntheorem one (n : Nat) : n < n + 1 := sorry\ntheorem two : 2 < 3 := sorry\nend A"
    verdict = pay("theorem two : 2 < 3 := by omega", challenge, {})
    assert (earned(verdict), verdict.reward) == ("A.two", 0.25)


@pytest.mark.parametrize(("answer", "names"), [(4, "main"), (5, "free"), ("sorry", "free")])
def test_a_wrong_answer_earns_only_what_does_not_mention_it(pay, answer, names):
    challenge = "def answer : Nat := sorry\ntheorem main : 3 < answer := sorry"
    milestones = {"positive": ": 0 < answer", "free": "(n : Nat) : n ≤ n * n"}
    proof = f"""def answer : Nat := {answer}
theorem p : 0 < answer := by decide
theorem q (n : Nat) : n ≤ n * n := Nat.le_mul_self n
theorem main : 3 < answer := by decide
theorem bad : False := by simp"""
    holes = {"definition_names": ["answer"], "hole_constraints": {"answer": {"expected": "4"}}}
    verdict = pay(proof, challenge, milestones, **holes)
    assert earned(verdict) == names
    assert (verdict.reward == 0.5) == (answer == 4)


@pytest.mark.parametrize(("proof", "reward"), [("", 0), ("import Missing", 0), (CLOSED, 0.5)])
def test_a_milestone_that_does_not_compile_is_left_out(pay, proof, reward):
    verdict = pay(proof, milestones={"bad": ": secret = 1 + true", "closed": MILESTONES["closed"]})
    assert verdict.reward == reward
    assert "milestone 1" in verdict.warnings[0]
    assert "secret" not in verdict.model_dump_json()


def test_a_context_and_its_namespace(pay):
    assert earned(pay(GROWS, f"{MAIN} := sorry", context=f"namespace A\n{DOUBLE}")) == "grows"


def test_several_files(pay):
    files = {
        "Submission/A.lean": f"{DOUBLE}namespace A\ntheorem bad : False := by simp\n{GROWS}",
        "Submission/B.lean": f"import Submission.A\n{ADDS}",
    }
    assert earned(pay(f"import Submission.B\n{OPEN}  sorry", files=files)) == "grows adds"


def test_an_endless_step_forfeits_nothing_before_it(pay):
    verdict = pay(f"{GROWS}{OPEN}  {HAVE}  sleep 600000", limits=Limits(timeout=1))
    assert (earned(verdict), verdict.reason) == ("closed grows three", "resource_limit")


def test_removing_a_proof_never_raises_the_reward(pay):
    chance = random.Random(5)
    lemmas = [CLOSED, GROWS, ADDS, "theorem six : double 3 = 6 := mine 3\n", f"{OPEN}  {HAVE}  sorry\n"]
    for _ in range(3):
        kept, rewards = list(lemmas), [pay("".join(lemmas)).reward]
        for index in chance.sample(range(len(kept)), len(kept)):
            kept[index] = chance.choice(["", kept[index].partition(":=")[0] + ":= sorry\n"])
            rewards.append(pay("".join(kept)).reward)
        assert rewards == sorted(rewards, reverse=True)
        assert (rewards[0], rewards[-1]) == (0.5, 0)
