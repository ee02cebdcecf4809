"""What other versions of Lean do differently, as far as the managed one can be made to do the same."""

import lean_rig as rig
import pytest

from soundproof import Attempt, Engine, SetupError, split_sketches
from soundproof.kernel import grader
from soundproof.lean import parent

DEEP_TERM = """import Lean
open Lean in
elab "deep%" : term =>
  return (List.range 90000).foldl (init := .const ``True.intro []) fun e _ =>
    mkApp2 (.const ``id [.zero]) (.const ``True []) e
set_option maxRecDepth 1000000
theorem goal : True := deep%
"""


def test_a_deep_term_fits_on_the_main_threads_stack(monkeypatch):
    """Before 4.30, Lean runs `main` there."""
    monkeypatch.setitem(parent._ENVIRONMENT, "LEAN_MAIN_USE_THREAD", "0")
    with Engine([rig.task(challenge=f"import Lean\n{rig.CHALLENGE}")], workers=1) as engine:
        rig.assert_accepted(rig.grade(engine, DEEP_TERM))


def test_a_missing_tool_is_refused_and_costs_no_proof_its_reward(monkeypatch, tmp_path):
    program = tmp_path / rig.worker().name
    program.symlink_to(rig.worker())
    for role in ("module", "gaps"):
        (tmp_path / f"{role}.missing").write_text("Extend.lean does not compile")
    monkeypatch.setattr(grader, "worker_program", lambda _: program)
    files = {"Submission/Main.lean": rig.PROOF}
    with Engine([rig.task()], workers=1) as engine:
        several = engine.grade(Attempt(task_id="t", proof="import Submission.Main", files=files))
        assert (several.reward, several.reason) == (None, "unsupported")
        assert "Extend.lean does not compile" in several.message
        rig.assert_accepted(engine.grade(Attempt(task_id="t", proof=rig.PROOF, files=files)))
    with pytest.raises(SetupError, match="gaps of a sketch is not available"):
        split_sketches([rig.task()], [rig.attempt("sorry")])
