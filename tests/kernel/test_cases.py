"""Every folder of `tests/cases`. Adding a case takes no code.

A case is `Challenge.lean`, `Solution.lean`, `config.json` (Comparator's, plus any field of a task) and
`expected.json`: a `status`, the `reasons` that are right, and `needs_limits` if only a limit ends it.
"""

import json
from pathlib import Path

import pytest

from soundproof import Attempt, Engine, Task

CASES = sorted(folder for folder in (Path(__file__).parents[1] / "cases").iterdir() if folder.is_dir())
SHORT_LIMITS = {"timeout": 1, "memory_mb": 512}


def read(case, name):
    return (case / name).read_bytes().decode()


def task_of(case):
    config = json.loads(read(case, "config.json"))
    if json.loads(read(case, "expected.json")).get("needs_limits"):
        config.setdefault("limits", SHORT_LIMITS)
    return Task(id=case.name, kind="lean", challenge=read(case, "Challenge.lean"), **config)


@pytest.fixture(scope="module")
def verdicts(request):
    """A future for each selected case, all queued at once."""
    cases = [item.callspec.params["case"] for item in request.session.items if item.path == request.path]
    with Engine(map(task_of, cases)) as engine:
        engine.start()
        yield {
            case: engine.submit(Attempt(task_id=case.name, proof=read(case, "Solution.lean")))
            for case in cases
        }


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(case, verdicts):
    expected, verdict = json.loads(read(case, "expected.json")), verdicts[case].result()
    assert verdict.status == expected["status"], f"{verdict.reason}: {verdict.message}"
    assert verdict.reason in expected.get("reasons", [None]), verdict.message
    assert bool(verdict.message) == (verdict.status != "accepted")
