"""Attempts that are easy to give the wrong reward. `regressions.toml` lists each with its right values."""

import tomllib
from pathlib import Path

import pytest

from soundproof import Attempt, Engine, Task

CASES = tomllib.loads(Path(__file__).with_name("regressions.toml").read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def engines():
    tasks = [Task(id=name, kind="lean", **case["task"]) for name, case in CASES.items()]
    with Engine(tasks, workers=1) as strict, Engine(tasks, workers=1, credit="partial") as partial:
        yield {"strict": strict, "partial": partial}


@pytest.mark.parametrize("name", CASES)
def test_the_reward_is_right(engines, name):
    case = CASES[name]
    verdict = engines[case.get("credit", "strict")].grade(Attempt(task_id=name, proof=case["proof"]))
    assert (verdict.reason == "broken_task") == (verdict.reward is None), verdict.message
    assert ("null" if verdict.reward is None else verdict.reward) in case["reward"], verdict.message
