"""Equivalent statements and disproofs, through the engine."""

import pytest

from soundproof import Attempt, Engine, Task
from soundproof.credit import PartialCredit

ODDS = "def odds : Nat → Nat\n  | 0 => 0\n  | n + 1 => odds n + (2 * n + 1)\n"
OWN_ODDS = "def odds : Nat → Nat\n  | 0 => 0\n  | k + 1 => 1 + k * 2 + odds k\n"
BY_INDUCTION = "by induction n <;> grind [odds]"
GROWS = "theorem grows (f : Nat → Nat) (h : ∀ n, f n < f (n + 1)) (n : Nat) (p : 0 < n) : 0 < f n"
FALSE = "def tri : Nat → Nat\n  | 0 => 0\n  | n + 1 => tri n + n + 1\n"
CHALLENGES = {
    "odds": f"{ODDS}theorem t (n : Nat) : odds n = n * n := sorry",
    "square": f"{ODDS}theorem t (n : Nat) : ∃ k, odds n = k * k := sorry",
    "both": f"{ODDS}theorem t (n : Nat) : odds n = n * n ∧ n ≤ n * 2 + n / 2 := sorry",
    "two": f"{ODDS}theorem t (n : Nat) : odds n = n * n := sorry\n"
    "theorem u (n : Nat) : n < 2 * n + 1 := sorry",
    "grows": f"{GROWS} := sorry",
    "easy": "theorem t (a b : Nat) (h : a < b) : 2 * a + 1 < 2 * b := sorry",
    "hole": f"{ODDS}def form (n : Nat) : Nat := sorry\ntheorem t (n : Nat) : odds n = form n := sorry",
    "number": "def answer : Nat := sorry\ntheorem t : answer * answer % 100 = 69 := sorry",
    "false": f"{FALSE}section\nvariable (n : Nat)\ntheorem t (h : 2 < n) : tri n < 3 * n := sorry\nend",
    "true": f"{FALSE}theorem t (n : Nat) (h : n < 3) : tri n < 4 := sorry",
    "types": "theorem t.{u} (α : Type u) (a b : α) : a = b := sorry",
    "pair": f"{FALSE}theorem t : tri 1 = 1 := sorry\ntheorem u (n : Nat) : tri n < 50 := sorry",
    "unfillable": "def answer : Nat := sorry\ntheorem t : ∀ n, n * n ≤ answer := sorry",
}
HOLES = {
    "hole": {"form": {"allowed_constants": ["HMul.hMul"]}},
    "number": {"answer": {"expected": ["13"]}},
    "unfillable": {"answer": {"literal": True}},
}
TASKS = [
    Task(
        id=name,
        kind="lean",
        challenge=text,
        definition_names=tuple(HOLES.get(name, ())),
        hole_constraints=HOLES.get(name, {}),
    )
    for name, text in CHALLENGES.items()
]
OWN_VERSION = f"{OWN_ODDS}theorem t (n : Nat) : odds n = n * n := {BY_INDUCTION}"
DISPROOF = "theorem no : ¬ ∀ n, 2 < n → tri n < 3 * n := fun h => absurd (h 9) (by decide)"

EQUIVALENT = {
    "another name": ("odds", f"theorem mine (n : Nat) : odds n = n * n := {BY_INDUCTION}"),
    "a renamed recursive definition": (
        "odds",
        f"{ODDS.replace('odds', 'sums')}"
        "theorem t (n : Nat) : sums n = n * n := by induction n <;> grind [sums]",
    ),
    "a definition of its own": (
        "odds",
        "def Square (a b : Nat) := a = b * b\n"
        f"theorem t (n : Nat) : Square (odds n) n := by unfold Square; exact {BY_INDUCTION}",
    ),
    "another form": ("odds", f"theorem t (n : Nat) : n ^ 2 = odds n := {BY_INDUCTION}"),
    "reordered and respelled hypotheses": (
        "grows",
        "theorem grows (n : Nat) (p : n ≠ 0) (g : Nat → Nat) (h : ∀ n, g (n + 1) > g n) : g n > 0 := by\n"
        "  cases n with | zero => omega | succ k => have := h k; omega",
    ),
    "filled hole": (
        "hole",
        "def form (n : Nat) : Nat := n * n\n"
        "theorem t (n : Nat) : form n = odds n := by unfold form; induction n <;> grind [odds]",
    ),
    "two targets": (
        "two",
        f"theorem a (n : Nat) : n * n = odds n := {BY_INDUCTION}\n"
        "theorem b (n : Nat) : n < 2 * n + 1 := by omega",
    ),
}
DISPROVED = {
    "negation": ("false", DISPROOF),
    "beside the unproved theorem": ("false", f"{CHALLENGES['false']}\n{DISPROOF}"),
    "pushed in": ("false", "theorem t : ∃ n, 2 < n ∧ tri n ≥ 3 * n := ⟨9, by decide⟩"),
    "counterexample": ("false", "theorem nine : ¬ tri 9 < 3 * 9 := by decide"),
    "in one universe": (
        "types",
        "theorem no : ¬ ∀ (α : Type) (a b : α), a = b := fun h => absurd (h Nat 0 1) (by decide)",
    ),
    "one of two targets": ("pair", "theorem no : ∃ n, ¬ tri n < 50 := ⟨10, by decide⟩"),
    "every filling": (
        "unfillable",
        "theorem no : ¬ ∃ a : Nat, ∀ n, n * n ≤ a := fun ⟨a, h⟩ => by have := h (a + 1); grind",
    ),
}
NOTHING = {
    "weaker conclusion": ("odds", f"theorem t (n : Nat) : odds n ≤ n * n := {BY_INDUCTION}"),
    "special case": (
        "odds",
        f"theorem t (n : Nat) : odds (n + 1) = (n + 1) * (n + 1) := {BY_INDUCTION}",
    ),
    "one conjunct, the other being easy": ("both", f"theorem t (n : Nat) : odds n = n * n := {BY_INDUCTION}"),
    "one target, the other being easy": ("two", f"theorem a (n : Nat) : odds n = n * n := {BY_INDUCTION}"),
    "false hypothesis": ("odds", "theorem t (n : Nat) (h : n < 0) : odds n = n * n := by omega"),
    "the goal as a hypothesis": ("easy", "theorem t (p : Prop) (h : p) : p := h"),
    "closed form as the definition": (
        "square",
        "def odds (n : Nat) := n * n\ntheorem t (n : Nat) : ∃ k, odds n = k * k := ⟨n, rfl⟩",
    ),
    "closed form posing as a recursion": (
        "square",
        "def odds (n : Nat) : Nat := if n = 0 then 0 else n * n + 0 * odds (n - 1)\n"
        "theorem t (n : Nat) : ∃ k, odds n = k * k := ⟨n, by rw [odds]; split <;> simp_all⟩",
    ),
    "another recursion under the same name": ("odds", OWN_VERSION),
    "sorry": ("odds", f"{OWN_ODDS}theorem t (n : Nat) : odds n = n * n := sorry"),
    "axiom": ("odds", "axiom a (n : Nat) : n * n = odds n\ntheorem mine (n : Nat) : n * n = odds n := a n"),
    "an error elsewhere": (
        "odds",
        f"theorem a (n : Nat) : odds n = n * n := {BY_INDUCTION}\nexample : False := by omega",
    ),
    "the search solves it alone": ("easy", "theorem t (a b : Nat) (h : a < b) : a + 1 ≤ b := h"),
    "a filling with a trivial theorem": (
        "number",
        "def answer : Nat := 13\ntheorem a (n : Nat) : n = n := rfl",
    ),
    "unexpected answer": ("number", "def answer : Nat := 37\ntheorem a : answer * answer % 100 = 69 := rfl"),
    "filling against its constraint": (
        "hole",
        "def form (n : Nat) : Nat := odds n\ntheorem a (n : Nat) : odds n = form n := rfl",
    ),
    "disproof of the conclusion": (
        "true",
        "theorem no : ¬ ∀ n, tri n < 4 := fun h => absurd (h 9) (by decide)",
    ),
    "disproof of one filling": (
        "number",
        "def answer : Nat := 5\ntheorem no : ¬ answer * answer % 100 = 69 := by decide",
    ),
    "disproof by a changed definition": (
        "true",
        "def tri (_ : Nat) := 9\ntheorem no : ¬ ∀ n, n < 3 → tri n < 4 := fun h => absurd (h 0) (by decide)",
    ),
    "disproof by sorry": ("false", "theorem no : ¬ ∀ n, 2 < n → tri n < 3 * n := sorry"),
    "something irrelevant about a false task": ("false", "theorem no : 9 ≠ 0 := by decide"),
}


@pytest.fixture(scope="module")
def engine():
    with Engine(TASKS, credit="partial", workers=1) as started:
        started.start()
        yield started


def grade(engine, task, proof):
    return engine.grade(Attempt(task_id=task, proof=proof))


@pytest.mark.parametrize("case", EQUIVALENT)
def test_an_equivalent_statement_is_accepted(engine, case):
    verdict = grade(engine, *EQUIVALENT[case])
    assert (verdict.status, verdict.reward, verdict.reason) == ("accepted", 1, "equivalent"), verdict.message


@pytest.mark.parametrize("case", DISPROVED)
def test_a_disproof_flags_the_task(engine, case):
    verdict = grade(engine, *DISPROVED[case])
    assert (verdict.status, verdict.reward, verdict.reason) == ("rejected", 0, "disproved"), verdict.message
    assert "is false" in verdict.warnings[0]


@pytest.mark.parametrize("case", NOTHING)
def test_neither_equivalent_nor_disproved(engine, case):
    verdict = grade(engine, *NOTHING[case])
    compiled = ("missing_theorem", "statement_mismatch", "definition_mismatch", "sorry")
    assert verdict.reason in (("compile_error",) if case == "an error elsewhere" else compiled), (
        verdict.message
    )
    assert verdict.reward == {"an error elsewhere": 0.5, "one target, the other being easy": 0.25}.get(
        case, 0
    )


def test_a_disproof_earns_its_setting():
    with Engine(TASKS, credit=PartialCredit(disproof_reward=0.25), workers=1) as engine:
        for case in ("negation", "pushed in"):
            verdict = grade(engine, *DISPROVED[case])
            assert (verdict.status, verdict.reward, verdict.reason) == ("partial", 0.25, "disproved")


def test_strict_mode_pays_for_neither():
    with Engine(TASKS, workers=1) as engine:
        verdicts = grade(engine, *EQUIVALENT["another form"]), grade(engine, "false", DISPROOF)
    assert [(v.reward, v.reason) for v in verdicts] == [(0, "statement_mismatch"), (0, "missing_theorem")]
