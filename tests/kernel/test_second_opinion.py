"""The checker here is a script that compiles what it is given with real Lake, as Comparator would."""

import json
import sys

import pytest

from soundproof import Attempt, Engine, Task
from soundproof.core.errors import InputError, SetupError

CHECKER = """\
import json, os, pathlib, subprocess, sys
config = json.load(open(sys.argv[1]))
with open({log!r}, "a") as log:
    print(json.dumps(config | {{"env": sorted(os.environ)}}), file=log)
solution = pathlib.Path(config["solution_module"] + ".lean").read_text()
if "soundproofControl" not in solution:
    subprocess.run(["lake", "build", config["challenge_module"], config["solution_module"]], check=True)
sys.exit({refuses})
"""
TASK = Task(id="t", kind="lean", context="def two := 2\n", challenge="theorem goal : two = 2 := sorry")


def checker(folder, refuses="'I object' if 'sorry' in solution or 'decide' in solution else 0"):
    path = folder / "check er"
    path.write_text(f"#!{sys.executable}\n" + CHECKER.format(log=str(folder / "log"), refuses=refuses))
    path.chmod(0o755)
    return path


def test_only_accepted_proofs_are_passed_on_and_a_refusal_is_loud(tmp_path, caplog, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "secret")
    attempts = [Attempt(task_id="t", proof=proof) for proof in ("rfl", "by decide", "by fail")]
    with Engine([TASK], comparator=checker(tmp_path), workers=1) as engine:
        verdicts = engine.grade_many(attempts)
    assert [(v.reward, v.reason) for v in verdicts] == [(1, None), (None, "disputed"), (0, "compile_error")]
    assert "DISAGREEMENT on task 't'" in caplog.text and "I object" in caplog.text
    asked = [json.loads(line) for line in (tmp_path / "log").read_text().splitlines()]
    assert [each["theorem_names"] for each in asked[2:]] == [["goal"], ["goal"]]
    assert "OPENAI_API_KEY" not in asked[-1]["env"]


def test_the_project_and_every_module_are_passed_on(tmp_path, library):
    task = Task(id="t", kind="lean", challenge="import Shelf.Basic\ntheorem goal : True := sorry")
    files = {"Submission/A.lean": "import Shelf.Basic\ntheorem goal : True := trivial"}
    with Engine([task], comparator=checker(tmp_path), project=library) as engine:
        verdict = engine.grade(Attempt(task_id="t", proof="import Submission.A", files=files))
    assert verdict.reward == 1 and "second_opinion" in verdict.timings


@pytest.mark.parametrize(
    ("refuses", "kernel", "cause"),
    [("0", [], "accepts `sorry`"), ("'no landrun'", [], "no landrun"), ("0", ["true"], "did not run")],
)
def test_a_checker_that_is_set_up_wrongly_stops_the_run(tmp_path, refuses, kernel, cause):
    with (
        Engine([TASK], comparator=checker(tmp_path, refuses), external_kernel=kernel) as engine,
        pytest.raises(SetupError, match=cause),
    ):
        engine.start()


def test_bad_settings_are_named(tmp_path):
    with pytest.raises(InputError, match="needs a Comparator"):
        Engine([TASK], external_kernel=["nanoda_bin"])
    with Engine([TASK], comparator=tmp_path / "absent") as engine, pytest.raises(InputError, match="absent"):
        engine.start()
