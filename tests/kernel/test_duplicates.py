"""Attempts that differ only in comments share one check, and get what each would get alone."""

import pytest

from soundproof import Attempt, Engine, Task

TASK = Task(id="t", kind="lean", challenge="theorem goal (a b : Nat) : a + b = b + a ∧ a ≤ a := sorry")
COMMENTED = "by\n  -- Split.\n  constructor  -- Two goals.\n\n  /- First\n  this. -/\n  omega\n  {}\n"


@pytest.fixture(scope="module")
def engine():
    with Engine([TASK], workers=2) as engine:
        yield engine


def grade(engine, *proofs):
    return engine.grade_many(Attempt(task_id="t", proof=proof) for proof in proofs)


@pytest.mark.parametrize(("last", "reason"), [("omega", None), ("exact missing", "compile_error")])
def test_a_copy_is_what_grading_alone_gives(engine, last, reason):
    (first,) = grade(engine, f"by\n  constructor\n  omega\n  {last}")
    (copy,) = grade(engine, COMMENTED.format(last))
    alone = engine.submit_turn(Attempt(task_id="t", proof=COMMENTED.format(last)), last).result()
    assert (first.cached, copy.cached, alone.cached, copy.reason) == (False, True, False, reason)
    assert copy.model_dump(exclude={"cached", "timings"}) == alone.model_dump(exclude={"cached", "timings"})


def test_a_group_is_checked_once_even_when_it_arrives_together(engine):
    verdicts = grade(engine, *(f"by\n  -- Try {number}.\n  omega" for number in range(6)))
    assert [(each.reward, each.cached) for each in verdicts].count((1, True)) == 5


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("by\n  constructor\n  · omega\n  omega", "by\n  constructor\n  · omega\n    omega"),
        ("by\n  /- Linear. -/\n  omega", "by\n  /- Linear.\n  omega"),
        ("by\n  simp /- a -/ [Nat.add_comm]", "by\n  simp /--a -/ [Nat.add_comm]"),
        ('by\n  have : " -- a" = " -- a" := rfl\n  omega', 'by\n  have : " -- a" = " -- b" := rfl\n  omega'),
    ],
)
def test_what_only_looks_like_a_comment_or_spacing_is_checked(engine, right, wrong):
    assert [each.reward for proof in (right, wrong) for each in grade(engine, proof)] == [1, 0]
