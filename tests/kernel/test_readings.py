"""Lean's parser decides what an attempt is, and puts back what it leaves out of the challenge."""

import random

import pytest
from fuzzing.extractor import soup
from grading import expect

from soundproof import Attempt, Task

STATEMENT = "theorem goal : ∀ n : Nat, 0 + n = n"
CHALLENGE = f"{STATEMENT} := by\n  sorry\n"
F = "def f (n : Nat) := n + 1\n"
G = "def g (n : Nat) := f n\n"
GOAL = "theorem goal : g 0 = 1 := sorry\n"
PROOF = "theorem goal : g 0 = 1 := rfl\n"


def compiled(grade, challenge, proof, **fields):
    """The words of the text that was accepted."""
    outcomes = []
    task = Task(id="task", kind="lean", challenge=challenge, **fields)
    expect(
        grade.grader.grade(task, Attempt(task_id="task", proof=proof), observe=outcomes.append), "accepted"
    )
    return outcomes[0].text.split()


@pytest.mark.parametrize(
    "proof",
    [
        *["by simp", "by\nintro n\nomega", ":= by\n  simp", ":= Nat.zero_add", "simp", "intro n\nomega"],
        *["Nat.zero_add", "fun n => by omega", "(Nat.zero_add ·)", "@Nat.zero_add"],
        "| 0 => rfl\n  | _ + 1 => by omega",
        "\n    intro n\n    omega",
        "intro n\n  omega",
        " intro n\n    omega",
        "-- First.\n  intro n\n  omega",
        "intro n\n  /- A note\n that is out of line. -/\n  omega",
        "have h : True := by\n    trivial\n  simp",
        "have h : True := by\n  trivial\nsimp",
        "have h := Nat.zero_add\n  h",
        "exact fun n => by\n  omega",
        "exact\n  id Nat.zero_add",
        "exact fun n => (Nat.zero_add n).trans\n  rfl",
        "refine id\n  Nat.zero_add",
        "· intro n\n  omega",
        "· intro n\n    omega",
        "simp only [Nat.zero_add,\n  implies_true]",
        "simp only [Nat.add_comm 0,\n  Nat.add_comm 0]\nintro n\nrfl",
        "skip\n  <;> intro n\n  <;> omega",
        "open Nat in\nexact Nat.zero_add",
        "set_option maxRecDepth 99 in simp",
        "simp -- no theorem\n/-\ndef needed -/",
    ],
)
def test_a_bare_proof(grade, proof):
    expect(grade(CHALLENGE, proof), "accepted")


@pytest.mark.parametrize("proof", ["intro n\n  omega", "intro n\nomega", "by simp", "Nat.zero_add"])
@pytest.mark.parametrize(
    "more",
    [
        "\n#print axioms goal",
        "\n\ntheorem next : False := by\n  omega",
        "\nset_option maxHeartbeats 400\ntheorem next : False := by omega",
        "\n\nimport Mathlib\n",
        "\n\n/-- The next problem. -/",
        "\n\n/- A comment that was\n\ncut off",
        "\n  /- Cut off",
        "\n\nNat has this lemma",
        "\n\nThis completes the proof",
        "\n\n- We used `omega`.\n\n### Next",
    ],
)
def test_what_a_model_runs_on_into_is_dropped(grade, proof, more):
    expect(grade(CHALLENGE, proof + more), "accepted")


@pytest.mark.parametrize("proof", ["simp]", "intro n,\n  omega", "intro n\n  omega\n  )", "intro n\n\nend"])
def test_a_mistake_in_a_bare_proof_is_not_dropped(grade, proof):
    expect(grade(CHALLENGE, proof), "compile_error")


@pytest.mark.parametrize(
    ("proof", "place"),
    [
        ("linarith", "line 1, column 0"),
        ("linarith [h] at x", "line 1, column 0"),
        ("intro n\n  linarith", "line 2, column 2"),
        ("have h : True := by\n  linarith\nsimp", "line 2, column 2"),
        ("intro n\nlinarith [n]\nomega", "line 2, column 0"),
        (f"{STATEMENT} := by\n  linarith", "line 2, column 2"),
    ],
)
def test_an_unknown_tactic_is_named(grade, proof, place):
    expect(grade(CHALLENGE, proof), "compile_error", f"{place}: unknown tactic `linarith`")


def test_a_wrong_term_is_not_called_a_tactic(grade):
    expect(grade(CHALLENGE, "Nat.mul_comm 0"), "compile_error", "mismatch")


def test_a_word_that_is_both_a_tactic_and_a_constant(grade):
    expect(grade("theorem goal : (0 + ·) = @id Nat := sorry", "funext (Nat.zero_add ·)"), "accepted")


SECOND_TIME = """import Lean
elab "second_time" : tactic => do
  unless (← IO.stdGenRef.swap ⟨7, 7⟩).s1 == 7 do throwError "the first time"
"""


@pytest.mark.parametrize(
    "attempt",
    [
        "second_time\n  simp",
        "second_time\n\nsimp",
        "second_time; simp only [Nat.zero_add,\n  implies_true]",
        "  have h : ∀ n, 0 + n = n := by\n    second_time\n    simp\n  exact h",
        f"import Lean\nopen List\n{STATEMENT} := by second_time; simp",
    ],
)
def test_a_failing_proof_runs_once(grade, attempt):
    expect(grade(f"open Nat\n{CHALLENGE}", attempt, context=SECOND_TIME), "compile_error", "the first time")


@pytest.mark.parametrize(
    "challenge",
    [
        "theorem goal (n : Nat := 1) : id (α := Nat) n = n := sorry",
        "theorem goal : let a := 1; have b := a; b = b :=by sorry",
        "theorem goal : ∀ n : Nat, n = n\n  | 0 => sorry\n  | n + 1 => by have := n; sorry",
        '/-- a := sorry -/\n@[simp] theorem goal : ":=" = ":=" := by\n  sorry -- a := b\ndef later := 2',
        "mutual\n  theorem goal : 1 = 1 := sorry\n  theorem other : True := trivial\nend",
        "namespace A\n  open Nat in\n  private theorem goal : succ 0 = 1 := by\n    sorry\nend A",
        'macro "claim " n:ident " : " t:term " since " p:term "!!" : command => `(theorem $n : $t := $p)\n'
        "claim goal : 1 = 1 since (by sorry) !!",
    ],
)
def test_only_the_challenges_proof_is_replaced(grade, challenge):
    expect(grade(challenge, "intros\nrfl"), "accepted")


def test_a_bare_proof_needs_a_task_with_one_target(grade):
    expect(grade(f"theorem other : True := sorry\n{CHALLENGE}", "simp"), "compile_error")


HELPER = "theorem helper : g 0 = f 0 := rfl\n"


@pytest.mark.parametrize(
    ("attempt", "file"),
    [
        (PROOF, F + G + PROOF),
        (G + PROOF, F + G + PROOF),
        (F + HELPER + PROOF, F + G + HELPER + PROOF),
        (f"-- mine\ndef h := 1\n{F}{G}{PROOF}", f"-- mine\ndef h := 1\n{F}{G}{PROOF}"),
    ],
)
def test_missing_commands_go_after_those_that_precede_them(grade, attempt, file):
    challenge = f"{F}#eval f 1\nexample : True := trivial\n{G}{GOAL}def later := 1\n"
    assert compiled(grade, challenge, attempt) == file.split()


@pytest.mark.parametrize(
    "command",
    [
        "/-- A\ndef in a docstring. -/\n@[simp, inline]\nprivate def a := 1\n",
        "open Nat in\nset_option maxRecDepth 99 in\ndef a := succ 1\n",
        "mutual\n  def a : Nat → Nat\n    | 0 => 0\n    | n + 1 => b n\n  def b (_ : Nat) := 0\nend\n",
        "inductive a\n  /-- One. -/\n  | x\n  | y\nderiving Repr\n",
        'def a := "\ntheorem goal"\n',
        "def «a b».{u} (α : Type u) := α\n",
        "instance : Inhabited (Nat × Nat) := ⟨(1, 1)⟩\n",
        'local notation "one" => 1\n',
        "noncomputable section\nvariable (n : Nat)\n",
        'macro "define " n:ident : command => `(def $n := 1)\ndefine a\n',
    ],
)
def test_a_command_moves_whole_and_is_recognised_when_restated(grade, command):
    challenge, proof = command + "theorem goal : True := sorry", "theorem goal : True := trivial"
    for attempt in (proof, command + proof):
        assert compiled(grade, challenge, attempt) == (command + proof).split()


@pytest.mark.parametrize(
    "attempt",
    [
        PROOF,
        PROOF + "end A.B",
        f"namespace A.B\n{PROOF}end A.B",
        PROOF.replace("goal", "A.B.goal"),
        F + G + PROOF,
        f"  {G}  theorem goal : g 0 = 1 := by skip\n{' ' * 31}rfl",
    ],
)
def test_namespaces(grade, attempt):
    expect(grade(f"namespace A.B\n{F}{G}{GOAL}end A.B\n", attempt), "accepted")


@pytest.mark.parametrize(
    ("challenge", "attempt"),
    [
        ("open Nat in\ntheorem goal : succ 0 = 1 := sorry", "/-- Doc. -/\ntheorem goal : succ 0 = 1 := rfl"),
        (
            "open Nat\ntheorem goal : succ 0 = 1 := sorry",
            "import Init\nopen List\ntheorem goal : succ 0 = 1 := rfl",
        ),
        (
            "universe u v\ntheorem goal (α : Type u) (β : Type v) : True := sorry",
            "theorem goal.{u} (α : Type u) (β : Type v) : True := trivial",
        ),
        (
            "variable (n : Nat) (h : 0 < n)\ninclude h\ntheorem goal : n ≠ 0 := sorry",
            "theorem goal (n : Nat) (h : 0 < n) : n ≠ 0 := by omega",
        ),
        (
            f"{F}@[simp] theorem given : f 0 = 1 := rfl\ntheorem goal : f 0 = 1 ∧ True := sorry",
            f"{F}theorem goal : f 0 = 1 ∧ True := by\n  simp\n  rfl",
        ),
        (
            "open Nat Int\ntheorem goal : Nat.gcd 2 2 = 2 := sorry",
            "open Nat\ntheorem goal : Nat.gcd 2 2 = 2 := by\n  have := @gcd_self\n  exact this 2",
        ),
        (F + G + GOAL, f'notation "⟪" n "⟫" => n + 0\ntheorem a : ⟪1⟫ = 1 := rfl\n{F}{G}{PROOF}'),
    ],
)
def test_a_file_is_right_with_the_challenges_commands_or_without(grade, challenge, attempt):
    expect(grade(challenge, attempt), "accepted")


@pytest.mark.parametrize("name", ["Mine.goal", "my_goal"])
def test_the_right_theorem_under_another_name_is_named(grade, name):
    expect(grade(CHALLENGE, f"{STATEMENT.replace('goal', name)} := by simp"), "missing_theorem", f"`{name}`")


UNPROVED = f"""{F}theorem hard (n : Nat) : f n = 1 + n := sorry
theorem easy (n : Nat) : f n = 1 + n := hard n
attribute [simp] easy
theorem goal (n : Nat) : f n = 1 + n := sorry"""


@pytest.mark.parametrize(
    ("proof", "outcome"),
    [
        ("first | (simp; done) | exact Nat.add_comm ..", "accepted"),
        ("-- As in hard.\nexact?", "accepted"),
        ("easy n", "sorry"),
    ],
)
def test_an_unproved_lemma_is_supplied_only_to_an_attempt_that_names_it(grade, proof, outcome):
    expect(grade(UNPROVED, proof, theorem_names=["goal"]), outcome)


CONTEXT = f"""universe u
namespace A
{F}notation "⟪" n "⟫" => f n
end A
namespace B
open A
structure P where
  x : Nat
instance : Add P := ⟨fun a _ => a⟩
"""
IN_CONTEXT = "theorem goal (p : P) : ⟪(p + p).x⟫ = p.x + 1 := "


@pytest.mark.parametrize("restated", ["", CONTEXT, CONTEXT[CONTEXT.index("structure") :], "namespace B\n"])
def test_a_context_may_be_restated(grade, restated):
    expect(grade(IN_CONTEXT + "sorry", f"{restated}{IN_CONTEXT}rfl", context=CONTEXT), "accepted")


def test_an_example_with_a_sorry_asks_for_nothing(grade):
    expect(grade(f"example : 1 = 2 := sorry\n{CHALLENGE}", "simp"), "broken_task", "`example`")


def test_any_text_is_read_and_its_messages_lie_inside_it(grade):
    rng = random.Random(0)
    for _ in range(40):
        text = soup(rng).replace("\r", "")
        verdict = grade(f"namespace A\n{F}open Nat in\n{CHALLENGE}", text)
        assert verdict.reward is not None and verdict.reason != "aborted", (text, verdict.message)
        lines = text.split("\n")
        for each in verdict.diagnostics:
            assert each.line is None or each.column <= len(lines[each.line - 1]), (text, each)


MATHLIKE = """import Mathlike
open scoped Mathlike
noncomputable section
variable (n : Nat)
#help tactic
@[to_additive] lemma mul_same : n * 1 = n := Nat.mul_one n
lemma goal : n⁺ * 1 = n + 1 := by
  sorry
"""


@pytest.mark.parametrize(
    "attempt",
    [
        "exact mul_same _\n\nlemma next : False := by omega",
        "have := add_same n\n  omega",
        "lemma goal : n⁺ * 1 = n + 1 := mul_same _",
        "theorem goal : n⁺ * 1 = n + 1 := by omega",
        MATHLIKE.replace("sorry", "omega"),
    ],
)
def test_commands_like_mathlibs(grade_in_library, attempt):
    expect(grade_in_library(MATHLIKE, attempt), "accepted")
