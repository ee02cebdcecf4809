"""A proof stops at its first error, and an error that Lean takes back stops nothing."""

import pytest
from lean_rig import assert_accepted, assert_rejected, grade, task

from soundproof import Engine, Limits

NEVER = "sleep 100000"


@pytest.fixture(scope="module")
def engine():
    challenge = "theorem goal (n : Nat) : n = n ∧ n ≤ n := sorry"
    with Engine([task(challenge=challenge, limits=Limits(timeout=2))]) as engine:
        yield engine


@pytest.mark.parametrize(
    "steps",
    [
        f"have a : 1 = 1 := by exact missing\nhave b : 2 = 2 := by {NEVER}\nomega",
        f"have a : 1 = 1 := missing\n{NEVER}",
        f"constructor\n· exact missing\n· {NEVER}",
        f"constructor <;> first | (guard_target = (n ≤ n); {NEVER}) | exact missing",
        f"constructor\nall_goals first | (guard_target = (n ≤ n); {NEVER}) | exact missing",
        f"refine ⟨?_, missing⟩ <;> {NEVER}",
        f"match n with\n| 0 => exact missing\n| n + 1 => {NEVER}",
        f"constructor\ncase left => exact missing\nnext => {NEVER}",
        f"induction n with\n| zero => exact missing\n| succ n h => {NEVER}",
        f"cases n with\n| zero =>\n  have : 1 = 1 := by exact missing\n  {NEVER}\n| succ n => omega",
        f"have a : 1 = 1 := by\n  have b : 1 = 1 := by exact missing\n  {NEVER}\nomega",
        f"have a : 1 ≤ 3 := by\n  calc 1 ≤ 2 := by exact missing\n    _ ≤ 3 := by {NEVER}\nomega",
        f"obtain ⟨a, b⟩ : True ∧ True := by\n  constructor\n  · exact missing\n  {NEVER}\nomega",
    ],
)
def test_nothing_runs_after_the_first_error(engine, steps):
    verdict = grade(engine, "by\n" + "\n".join(f"  {line}" for line in steps.splitlines()))
    assert_rejected(verdict, "compile_error", "`missing`")
    assert [each.severity for each in verdict.diagnostics] == ["error"]


@pytest.mark.parametrize(
    "steps",
    [
        "first\n  | (have a : 1 = 2 := by omega); omega\n  | omega",
        "try (skip; exact missing; omega)\n  omega",
        "fail_if_success (have a : 1 = 2 := by skip; omega)\n  omega",
        "repeat (· exact missing)\n  constructor <;> (first | exact missing | omega)",
    ],
)
def test_an_error_that_is_taken_back_stops_nothing(engine, steps):
    assert_accepted(grade(engine, f"by\n  {steps}"))


def test_an_expected_error_is_seen_whole(engine):
    expecting = (
        "/--\nerror: Unknown identifier `one`\n---\nerror: Unknown identifier `two`\n-/\n#guard_msgs in\n"
        "theorem other : True ∧ True := by\n  constructor\n  · exact one\n  · exact two\n"
    )
    assert_accepted(grade(engine, f"{expecting}theorem goal (n : Nat) : n = n ∧ n ≤ n := by omega"))
