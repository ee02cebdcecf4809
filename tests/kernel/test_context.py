"""Tasks with a `context`: trusted text before the challenge, which an attempt continues."""

import pytest
from grading import expect

BODY = """
namespace Shop
open Nat

def price (n : Nat) : Nat := match n with | 0 => 0 | k + 1 => 2 * k + 2
private def fee : Nat := 1
inductive Basket where
  | of (items : List Basket)
@[simp] theorem price_eq (n : Nat) : price n = 2 * n := by cases n <;> simp [price]; omega
theorem unfinished : 1 = 2 := sorry
axiom given : 1 = 2
local notation "cost" => price
macro "settle" : tactic => `(tactic| (simp; omega))
variable (n : Nat)
"""
GOAL = "theorem goal : cost n = n + n := "
FALSE = "theorem goal : 1 = 2 := "


@pytest.fixture(
    params=["", "module\n@[expose] public section\n", "module\n"], ids=["plain", "public", "private"]
)
def continued(request, grade):
    context = request.param + BODY
    return lambda statement, proof, **fields: grade(statement + "sorry", proof, context=context, **fields)


@pytest.mark.parametrize(
    "attempt",
    [
        GOAL + "by settle",
        "settle",
        f"theorem helper : price n = 2 * n := price_eq n\n{GOAL}by rw [helper]; omega\nend Shop",
    ],
    ids=["theorem", "bare", "helper"],
)
def test_an_attempt_continues_the_context(continued, attempt):
    expect(continued(GOAL, attempt), "accepted")


def test_private_definitions_and_recursors_of_the_context(continued):
    statement = "private theorem goal (b : Basket) : fee = 1 ∧ ∃ items, b = .of items := "
    expect(continued(statement, statement + "by cases b; exact ⟨by decide, _, rfl⟩"), "accepted")


def test_the_contexts_sorry_and_axioms_count(continued):
    expect(continued(FALSE, "unfinished"), "sorry", "unfinished")
    expect(continued(FALSE, "given"), "forbidden_axiom", "Shop.given")
    expect(continued(FALSE, "given", permitted_axioms=["Shop.given"]), "accepted")


def test_the_contexts_definitions_cannot_be_replaced(continued):
    statement = "theorem goal : price 1 = 3 := "
    expect(continued(statement, f"def price (_ : Nat) := 3\n{statement}rfl"), "compile_error", "= 3")
    shadowed = "def Own.price (_ : Nat) := 3\ntheorem goal : Own.price 1 = 3 := rfl"
    expect(continued(statement, shadowed), "statement_mismatch")


def test_an_attempt_leaves_nothing_to_the_next(continued):
    expect(continued(GOAL, f"theorem left : True := trivial\n{GOAL}by settle"), "accepted")
    expect(continued(GOAL, f"{GOAL}by have := Shop.left; settle"), "compile_error", "Shop.left")


def test_positions_leave_the_context_out(continued):
    expect(continued(GOAL, f"\n{GOAL}by\n  exact nonsense"), "compile_error", "line 3, column 8")


def test_two_contexts_that_share_their_names_stay_apart(grade):
    sound, unsound = "theorem step : 1 = 1 := rfl\n", "theorem step : 1 = 1 := sorry\n"
    for context, outcome in [(sound, "accepted"), (unsound, "sorry")] * 2:
        expect(grade("theorem goal : 1 = 1 := sorry", "step", context=context), outcome)


def test_a_hole_after_a_context(grade):
    source = "def answer : Nat := {}\ntheorem goal : answer = price 4 := {}"
    constraints = {"Shop.answer": {"expected": "8", "literal": True}}
    task = {"context": BODY, "definition_names": ["Shop.answer"], "hole_constraints": constraints}
    challenge = source.format("sorry", "sorry")
    expect(grade(challenge, source.format(8, "rfl"), **task), "accepted")
    expect(grade(challenge, source.format("price 4", "rfl"), **task), "definition_mismatch")


@pytest.mark.parametrize(
    ("context", "challenge", "cause"),
    [
        ("\ndef broken : Nat := nonsense", FALSE + "sorry", "context does not compile: line 2"),
        ("import Absent.Library", FALSE + "sorry", "Absent"),
        ("def one := 1", f"import Std\n{FALSE}sorry", "put them in the context"),
        ("def one : Nat := sorry", "theorem goal : one = 1 := sorry", "`one`"),
    ],
)
def test_a_broken_context_is_an_error(grade, context, challenge, cause):
    expect(grade(challenge, "rfl", context=context), "broken_task", cause)
