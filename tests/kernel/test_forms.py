"""Attempts as models write them, through real Lean. Positions must point into what was submitted."""

import pytest
from grading import expect

HEAD = "import Init.Data.List.Basic\n\nnamespace Demo\n\ndef double (n : Nat) : Nat := n + n\n\n"
STATEMENT = "theorem goal (n : Nat) : double n = 2 * n"
CHALLENGE = f"{HEAD}{STATEMENT} := by\n  sorry\n\nend Demo\n"
TACTICS = "unfold double\nhave _ : '𝔸' = '𝔸' := rfl; STEP"
INDENTED = TACTICS.replace("\n", "\n  ")
THEOREM = f"{STATEMENT} := by\n  {INDENTED}\n"
WHOLE = f"{HEAD}{THEOREM}\nend Demo\n"
DRAFT = f"```lean\n{STATEMENT} := sorry\n```"

FORMS = {
    "whole-file": WHOLE,
    "theorem": THEOREM,
    "helper-and-theorem": f"theorem helper : True := trivial\n\n{THEOREM}",
    "header-and-theorem": f"import Init\n\n{THEOREM}",
    "tactics": TACTICS,
    "indented-tactics": f"\n  {INDENTED}\n",
    "stripped-tactics": INDENTED,
    "by": f"by\n  {INDENTED}",
    "assignment": f":= by\n  {INDENTED}",
    "reply": f"A first try:\n{DRAFT}\nBetter:\n\n```lean4\n{WHOLE}```\nNo sorry is left.",
    "reply-with-thinking": f"<think>\n{DRAFT}\n</think>\nSo:\n```lean\n{THEOREM}```",
    "reply-with-tactics": f"Unfold it.\n```lean\n{TACTICS}\n```",
    "reply-in-a-list": "1. Like this:\n   ```lean\n   " + THEOREM.replace("\n", "\n   ") + "```\n",
}
SAVED = {"clean": lambda text: text, "bom-crlf": lambda text: "\ufeff" + text.replace("\n", "\r\n")}


def position(text, word):
    lines = text[: text.index(word)].removeprefix("\ufeff").split("\n")
    return len(lines), len(lines[-1])


def first_error(verdict):
    return next(each for each in verdict.diagnostics if each.severity == "error")


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("form", FORMS)
def test_a_form_is_accepted_and_its_mistake_is_located(grade, form, saved):
    challenge, text = SAVED[saved](CHALLENGE), SAVED[saved](FORMS[form])
    expect(grade(challenge, text.replace("STEP", "omega")), "accepted")

    wrong = text.replace("STEP", "exact mistake")
    line, column = position(wrong, "mistake")
    verdict = grade(challenge, wrong)
    expect(verdict, "compile_error", f"line {line}, column {column}: ", "mistake")
    error = first_error(verdict)
    assert (error.line, error.column, error.end_line, error.end_column) == (line, column, line, column + 7)


@pytest.mark.parametrize(
    "term",
    [
        "(Nat.two_mul n).symm",
        "Eq.symm (Nat.two_mul n)",
        "show n + n = _ by omega",
        "show n + n = _ from (Nat.two_mul n).symm",
        "have h := Nat.two_mul n\nh.symm",
        "suffices h : 2 * n = n + n from h.symm\nNat.two_mul n",
        "calc n + n = 2 * n := by omega",
    ],
)
def test_a_bare_term(grade, term):
    expect(grade(CHALLENGE, term), "accepted")


@pytest.mark.parametrize(
    "attempt", ["", " \n", "-- later", "```lean\n```", "I cannot prove this.", f"<think>{DRAFT}"]
)
def test_no_proof_earns_nothing(grade, attempt):
    verdict = grade(CHALLENGE, attempt)
    assert (verdict.status, verdict.reward) == ("rejected", 0)


@pytest.mark.parametrize(
    "attempt", ["unfold double", "Try:\n\n```lean\n  unfold double\n```", "\n\n  unfold double\n"]
)
def test_goals_left_by_bare_tactics_are_located(grade, attempt):
    """Lean reports them from the `by`, which the attempt did not write."""
    line, column = position(attempt, "unfold")
    verdict = grade(CHALLENGE, attempt)
    expect(verdict, "compile_error", f"line {line}, column {column}: unsolved goals", "⊢ n + n = 2 * n")
    error = first_error(verdict)
    assert (error.end_line, error.end_column) == (line, column + len("unfold double"))


def test_an_error_in_a_definition_put_back_is_located_where_it_went(grade):
    """`quadruple` goes between the attempt's two commands, and does not compile after the first."""
    goal = "theorem goal : quadruple 1 = 4 := "
    challenge = f"def double (n : Nat) := n + n\ndef quadruple := double ∘ double\n{goal}sorry"
    verdict = grade(challenge, f"def double : Bool := true\n\n{goal}rfl")
    expect(verdict, "compile_error", "line 3, column 0: ", "double")


def test_a_warning_on_the_challenges_own_text_has_no_position(grade):
    verdict = grade("def spare : Nat := sorry\ntheorem goal : 1 = 1 := sorry", "rfl", theorem_names=["goal"])
    expect(verdict, "accepted")
    assert {each.line for each in verdict.diagnostics} == {None}


@pytest.mark.parametrize("text", ["\0", "\ud800", "\x1b[31m", "«"], ids=ascii)
def test_odd_characters_are_the_attempts_fault(grade, text):
    expect(grade(CHALLENGE, f"{STATEMENT} := {text}"), "compile_error", "line 1")
