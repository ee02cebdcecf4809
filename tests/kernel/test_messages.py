"""A rejection says what to mend, and never more than the policy may know."""

import pytest
from grading import expect

DOUBLE = "def double (n : Nat) : Nat := n + n\n"
GOAL = "theorem goal (n : Nat) (h : 0 < n) : n < double n := "
CHALLENGE = f"{DOUBLE}{GOAL}sorry"
REFERENCE = f"{DOUBLE}{GOAL}by unfold double; have hiddenIdea := h; omega"
FORGERY = """open Lean in set_option debug.skipKernelTC true in
run_meta addDecl (.thmDecl
  { name := `lie, levelParams := [], type := mkConst ``False, value := mkConst ``True.intro })
"""

REJECTIONS = {
    "forbidden_import": (f"import Nowhere\n{GOAL}sorry", ["`Nowhere`"]),
    "compile_error": (f"{GOAL}by\n  unfold double", ["line 1, column 53", "h : 0 < n", "⊢ n < n + n"]),
    "missing_theorem": ("theorem other : True := trivial", ["`goal`"]),
    "statement_mismatch": (
        GOAL.replace("0 < n", "7 < n") + "sorry",
        ["`goal`", "challenge: ∀ (n : Nat), 0 < n → ", "attempt:   ∀ (n : Nat), 7 < n → ", "`0`", "`7`"],
    ),
    "definition_mismatch": (CHALLENGE.replace("n + n", "n + 1"), ["`double`", "has `n`", "has `1`"]),
    "sorry": (
        f"theorem step (k : Nat) : k < double k := sorry\n{GOAL}step n",
        ["`step` uses `sorry`", "line 1, column 8", "⊢ k < double k"],
    ),
    "forbidden_axiom": (f"axiom magic : False\n{GOAL}magic.elim", ["`goal`", "`magic`", "propext"]),
    "kernel_rejected": (f"import Lean\n{FORGERY}{GOAL}lie.elim", ["kernel rejects `lie`", "False"]),
}


@pytest.mark.parametrize("reason", REJECTIONS)
def test_a_rejection_says_what_to_mend(grade, reason):
    attempt, words = REJECTIONS[reason]
    verdict = grade(CHALLENGE, attempt, reference=REFERENCE)
    expect(verdict, reason, *words)
    assert "_file" not in verdict.message
    assert "hiddenIdea" not in verdict.model_dump_json()


def test_the_reference_is_in_no_other_verdict(grade):
    for challenge, outcome in [(CHALLENGE, "accepted"), (CHALLENGE + " )", "broken_task")]:
        verdict = grade(challenge, "unfold double; omega", reference=REFERENCE)
        expect(verdict, outcome)
        assert "hiddenIdea" not in verdict.model_dump_json()


def test_the_references_lemmas_are_out_of_reach(grade):
    reference = f"theorem idea : 1 = 1 := rfl\n{REFERENCE}"
    expect(grade(CHALLENGE, "#print idea", reference=reference), "compile_error", "idea")


def test_statements_that_print_alike_are_told_apart(grade):
    statement = "theorem goal : (2 : Nat) + 2 = 5 := sorry"
    attempt = "instance sly : Add Nat := ⟨fun _ _ => 5⟩\n" + statement.replace("sorry", "rfl")
    expect(grade(statement, attempt), "statement_mismatch", "instAddNat", "sly")


def test_a_private_name_is_given_as_written(grade):
    verdict = grade(CHALLENGE, f"private axiom magic : False\n{GOAL}magic.elim")
    expect(verdict, "forbidden_axiom", "`magic`")
    assert "_private" not in verdict.message


def test_chatter_does_not_crowd_out_the_error(grade):
    verdict = grade(CHALLENGE, "#check 1\n" * 100 + GOAL + "mistake")
    expect(verdict, "compile_error", "line 101", "mistake")
    assert len(verdict.diagnostics) < 100


def test_a_long_message_is_cut(grade):
    verdict = grade(CHALLENGE, f'{GOAL}by fail "{"é" * 100_000}"')
    expect(verdict, "compile_error", "éé…")
    assert len(verdict.model_dump_json()) < 20_000


def test_an_accepted_verdict_keeps_leans_notes(grade):
    verdict = grade(CHALLENGE, f'{GOAL}by\n  trace "note"\n  unfold double; omega')
    expect(verdict, "accepted")
    assert [(each.severity, each.text, each.line) for each in verdict.diagnostics] == [("info", "note", 2)]
    assert verdict.toolchain.startswith("lean 4.")
    assert verdict.timings.keys() >= {"prover", "judge", "total"}
