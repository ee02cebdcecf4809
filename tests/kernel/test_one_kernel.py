"""A theorem goes through the judge's kernel alone, and verdicts stay those of plain Lean."""

from grading import Grading, expect

GOAL = "theorem goal : 2 + 2 = 4 := sorry"
FORGE = """import Lean
elab "forge" : tactic => do (← Lean.Elab.Tactic.getMainGoal).assign (Lean.mkConst ``True.intro)
"""


def test_an_ill_typed_target_is_a_compile_error_at_its_line(grade):
    verdict = grade(GOAL, FORGE + "theorem goal : 2 + 2 = 4 := by forge")
    expect(verdict, "compile_error", "line 3", "(kernel)")


def test_an_ill_typed_lemma_fails_the_file_even_when_unused(grade):
    verdict = grade(GOAL, FORGE + "theorem unused : False := by forge\ntheorem goal : 2 + 2 = 4 := rfl")
    expect(verdict, "compile_error", "line 3")


def test_a_tactic_can_still_backtrack_from_the_kernel(grade):
    statement = "theorem goal : 2 + 2 = 5 ∨ True := "
    expect(grade(statement + "sorry", statement + "by first | (left; decide +kernel) | simp"), "accepted")


def test_verdicts_are_the_same_without_huge_pages(monkeypatch):
    monkeypatch.setenv("SOUNDPROOF_HUGE_PAGES", "0")
    with Grading(None) as grade:
        expect(grade(GOAL, "by decide"), "accepted")
        expect(grade(GOAL, "by sorry"), "sorry")
