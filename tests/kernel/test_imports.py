"""Verdicts that depend on libraries, on the Lake project in `tests/library`."""

import json
import shutil
from functools import partial

import pytest
from grading import Grading, expect

from soundproof.core.task import STANDARD_AXIOMS

FALSE = "theorem goal : 2 = 1 := "
POSED = "theorem posed (n : Nat) : n < n + 2 := "
LIMIT = "def limit : Nat := 3\n"
PLAIN, MODULE = "import Shelf.Basic\n", "module\npublic import Shelf.Basic\n"


@pytest.fixture
def grade(grade_in_library):
    """Unless a test says otherwise, its task lets attempts import the project's modules."""
    return partial(grade_in_library, allowed_imports=["Shelf"])


@pytest.mark.parametrize(
    ("of_task", "of_attempt"),
    [(PLAIN, PLAIN), (MODULE, MODULE), (MODULE, PLAIN), (PLAIN, MODULE), ("", PLAIN), ("", MODULE)],
    ids=["plain", "module", "module-task", "module-attempt", "added", "added-by-module"],
)
def test_the_axiom_walk_goes_through_imports(grade, of_task, of_attempt):
    def verdict(statement, proof):
        return grade(of_task + statement + "sorry", of_attempt + statement + proof)

    expect(verdict("theorem goal (n : Nat) : 3 * n = n + n + n := ", "triple_eq n"), "accepted")
    expect(verdict(FALSE, "rests_on_sorry"), "sorry", "rests_on_sorry")
    expect(verdict(FALSE, "rests_on_axiom"), "forbidden_axiom", "assumed", "rests_on_axiom")
    expect(verdict(FALSE, "sealed.down"), "forbidden_axiom", "assumed")


def test_an_attempt_without_a_header_has_the_challenges(grade):
    statement = "theorem goal : triple 2 = 6 := "
    expect(grade(PLAIN + statement + "sorry", statement + "rfl"), "accepted")


def test_a_library_definition_cannot_be_replaced(grade):
    statement = "theorem goal : triple 2 = 7 := "
    attempt = f"import Init\ndef triple (_ : Nat) : Nat := 7\n{statement}rfl"
    expect(grade(PLAIN + statement + "sorry", attempt), "compile_error", "triple")


def test_an_import_supplies_the_challenges_definition(grade):
    statement = "theorem goal : 0 < limit := "
    expect(grade(f"{LIMIT}{statement}sorry", f"import Shelf.Extra.Same\n{statement}limit_pos"), "accepted")


def test_an_import_supplies_another_definition(grade):
    statement = "theorem goal : limit = 4 := "
    verdict = grade(f"{LIMIT}{statement}sorry", f"import Shelf.Extra.Different\n{statement}rfl")
    expect(verdict, "definition_mismatch", "limit")


@pytest.mark.parametrize(
    ("declared", "module", "proof", "outcome"),
    [
        (f"{LIMIT}axiom given : limit < 4\n", "Same", "given", "accepted"),
        (f"{LIMIT}axiom given : limit < 4\n", "Different", "given.elim", "forbidden_axiom"),
        ("def limit : Nat := 2\naxiom given : limit < 4\n", "Same", "given", "forbidden_axiom"),
        ("", "Different", "given.elim", "forbidden_axiom"),
    ],
    ids=["same", "other-type", "other-definition", "not-the-tasks"],
)
def test_an_import_supplies_a_permitted_axiom(grade, declared, module, proof, outcome):
    statement = "theorem goal : 3 < 4 := "
    attempt = f"import Shelf.Extra.{module}\n{statement}{proof}"
    verdict = grade(declared + statement + "sorry", attempt, permitted_axioms=[*STANDARD_AXIOMS, "given"])
    expect(verdict, outcome)


def test_a_permitted_axiom_of_the_challenges_imports(grade):
    challenge = "import Shelf.Extra.Same\ntheorem goal : 3 < 4 := sorry"
    expect(grade(challenge, "given", permitted_axioms=["given"]), "accepted")
    expect(grade(challenge, "given"), "forbidden_axiom", "given")


def test_a_name_shared_with_a_private_import(grade):
    header = "module\npublic import Shelf.Outer\npublic section\n"
    honest = "theorem inner_fact : 2 = 2 := rfl\ntheorem goal : 2 = 2 := inner_fact"
    expect(grade(f"{header}theorem goal : 2 = 2 := sorry", header + honest), "accepted")

    challenge = f"{header}theorem goal : 1 = 1 := sorry"
    for cheat, reason in [
        ("theorem inner_fact : 1 = 1 := sorry", "sorry"),
        ("axiom inner_fact : 1 = 1", "forbidden_axiom"),
    ]:
        expect(grade(challenge, f"{header}{cheat}\ntheorem goal : 1 = 1 := inner_fact"), reason)


def test_a_challenges_name_shared_with_a_private_import(grade):
    header = "module\npublic import Shelf.Outer\n@[expose] public section\n"
    source = header + "def innerValue : Nat := {}\ntheorem goal : innerValue = {} := {}"
    expect(grade(source.format(2, 2, "sorry"), source.format(2, 2, "rfl")), "accepted")
    expect(grade(source.format(2, 1, "sorry"), source.format(1, 1, "rfl")), "definition_mismatch")


def test_a_target_named_like_a_privately_imported_theorem(grade):
    source = "module\npublic import Shelf.Outer\npublic theorem inner_fact : 2 = 2 := "
    expect(grade(source + "sorry", source + "rfl"), "accepted")
    expect(grade(source + "sorry", source + "sorry"), "sorry")
    # An import of its own must not make the attempt answer for the challenge's.
    added = source.replace("\npublic theorem", "\nimport Shelf.Basic\npublic theorem")
    expect(grade(source + "sorry", added + "rfl"), "accepted")


def test_the_challenges_module_is_refused_whatever_its_name(grade):
    expect(grade(POSED + "sorry", "import Shelf.Challenge\n"), "forbidden_import", "Shelf.Challenge", "posed")


@pytest.mark.parametrize("module", ["Shelf.Solution", "«Shelf».«Solution»", "Shelf.Everything"])
def test_a_solutions_module_is_refused(grade, module):
    attempt = f"import {module}\n{POSED}the_idea n"
    expect(grade(POSED + "sorry", attempt), "accepted")
    verdict = grade(POSED + "sorry", attempt, forbidden_imports=["Shelf.Solution"])
    expect(verdict, "forbidden_import", "Shelf.Solution")


@pytest.mark.parametrize(
    "module",
    ["Nowhere", "Shelf.Missing", "«Shelf.Solution»", "«Shelf/Solution»", "Shelf.«..».Shelf.Solution"],
)
def test_an_import_that_is_no_module_is_the_attempts_fault(grade, module):
    attempt = f"import {module}\n{POSED}by omega"
    expect(grade(POSED + "sorry", attempt, allowed_imports=None), "forbidden_import", "not a module")


@pytest.mark.parametrize(
    ("allowed", "outcome"),
    [
        (["Shelf.Extra.Same"], "accepted"),
        (["Shelf.Extra"], "accepted"),
        (["Shelf.Ext"], "forbidden_import"),
        (["Shelf.Basic"], "forbidden_import"),
        ([], "forbidden_import"),
    ],
)
def test_allowed_imports(grade, allowed, outcome):
    attempt = f"import Shelf.Extra.Same\n{POSED}by omega"
    expect(grade(POSED + "sorry", attempt, allowed_imports=allowed), outcome)


def test_by_default_only_the_projects_own_modules_are_refused(grade):
    def verdict(module, header="", allowed=None):
        return grade(header + POSED + "sorry", f"import {module}\n{POSED}by omega", allowed_imports=allowed)

    expect(verdict("Std.Data.HashSet"), "accepted")
    expect(verdict("Shelf.Basic", PLAIN), "accepted")
    expect(verdict("Shelf.Solution"), "forbidden_import", "Shelf.Solution", "`allowed_imports`")
    expect(verdict("Shelf.Everything", allowed=["Shelf.Everything"]), "forbidden_import", "Shelf.Solution")


def test_a_dependencys_modules_may_be_imported(library, tmp_path):
    (tmp_path / "lakefile.toml").write_text('name = "user"')
    manifest = {"packages": [{"name": "shelf", "type": "path", "dir": str(library)}]}
    (tmp_path / "lake-manifest.json").write_text(json.dumps(manifest))
    with Grading(tmp_path) as grade:
        expect(grade(POSED + "sorry", f"import Shelf.Everything\n{POSED}the_idea n"), "accepted")


def test_a_module_that_is_missing_for_a_moment_gives_a_null_and_is_forgotten(library, tmp_path):
    root = shutil.copytree(library, tmp_path / "library")
    [compiled] = root.rglob("Solution.olean")
    proof = f"{POSED}the_idea n"
    pairs = [
        (f"import Shelf.Solution\n{POSED}sorry", proof),
        (f"{POSED}sorry", f"import Shelf.Solution\n{proof}"),
        (f"{POSED}sorry", f"import Shelf.Everything\n{proof}"),
    ]
    with Grading(root) as grading:
        grade = partial(grading, allowed_imports=["Shelf"])
        compiled.rename(tmp_path / "away")
        assert [grade(*pair).reward for pair in pairs] == [None] * 3
        expect(grade(POSED + "sorry", f"import Shelf.Never\n{proof}"), "forbidden_import")
        (tmp_path / "away").rename(compiled)
        assert [grade(*pair).reward for pair in pairs] == [1] * 3


def test_the_challenges_own_imports_are_always_allowed(grade):
    attempt = f"import Init.Core\n{PLAIN}{POSED}by omega"
    expect(grade(PLAIN + POSED + "sorry", attempt, allowed_imports=[]), "accepted")


def test_a_forbidden_import_comes_before_a_compile_error(grade):
    expect(grade(POSED + "sorry", f"{PLAIN}{POSED}nonsense", allowed_imports=[]), "forbidden_import")


def test_imports_that_clash_are_the_attempts_fault(grade):
    attempt = f"import Shelf.Extra.Same\nimport Shelf.Extra.Different\n{POSED}by omega"
    expect(grade(POSED + "sorry", attempt), "compile_error", "Shelf.Extra")


def test_a_module_name_with_a_subscript(grade):
    source = "import Shelf.H₂\ntheorem goal : water = 18 := "
    expect(grade(source + "sorry", source + "rfl"), "accepted")
    attempt = f"import Shelf.H₂\n{POSED}by omega"
    expect(grade(POSED + "sorry", attempt, allowed_imports=["Shelf.H₂"]), "accepted")
    expect(grade(POSED + "sorry", attempt, forbidden_imports=["Shelf.H₂"]), "forbidden_import")


def test_the_projects_options_hold_on_both_sides(grade):
    expect(grade("theorem goal : n + 0 = n := sorry", "rfl"), "broken_task", "`n`")
    attempt = f"theorem helper : m < m + 2 := by omega\n{POSED}helper"
    expect(grade(POSED + "sorry", attempt), "compile_error", "`m`")
    expect(grade(POSED + "sorry", "set_option autoImplicit true\n" + attempt), "accepted")


def test_a_librarys_interpreted_tactic(grade):
    challenge = "import Shelf.Tactic\ntheorem goal (p q : Prop) (a : p) (b : q) : p ∧ q ∧ {} := sorry"
    expect(grade(challenge.format("p"), "by take_apart"), "accepted")
    expect(grade(challenge.format("False"), "by take_apart"), "compile_error", "⊢ False")


def test_a_statement_that_rests_on_a_librarys_sorry_is_broken(grade):
    challenge = f"{PLAIN}theorem goal : (Fin.cast unfinished 0).val = 0 := sorry"
    expect(grade(challenge, "rfl"), "broken_task", "unfinished")


def test_a_context_with_added_imports(grade):
    task = {"challenge": "theorem goal : limit = 3 := sorry", "context": LIMIT}
    expect(grade(proof=f"{PLAIN}theorem goal : limit = 3 := triple_eq 1", **task), "accepted")
    clashing = "import Shelf.Extra.Different\ntheorem goal : limit = 3 := given.elim"
    expect(grade(proof=clashing, **task), "compile_error", "limit")


def test_an_added_import_cannot_change_what_a_context_means(grade):
    """The prover compiles the context again under the import. The judge keeps the task's own."""
    context = "def Claim : Prop := by\n  first | exact triple 1 = 3 | exact False\n"
    attempt = f"{PLAIN}theorem goal : Claim := by unfold Claim; rfl"
    expect(grade("theorem goal : Claim := sorry", attempt, context=context), "kernel_rejected")


@pytest.mark.parametrize(
    ("options", "reward"),
    [
        ({"autoImplicit": False, "weak.linter.x": True, "pp.all": True}, 1),
        ({"maxSynthPendingDepth": 3}, None),
    ],
)
def test_a_project_needs_the_options_that_an_imported_task_was_written_for(grade, options, reward):
    challenge = "theorem goal : True := sorry"
    assert grade(challenge, "trivial", metadata={"lean_options": options}).reward == reward
