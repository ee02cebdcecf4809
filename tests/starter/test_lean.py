"""The starter set on real Lean, graded once, by `soundproof demo`."""

from contextlib import nullcontext

import pytest
from typer.testing import CliRunner

from soundproof import Attempt, Engine, starter
from soundproof.cli import app, options
from soundproof.starter import examples

TASKS = starter.tasks()


@pytest.fixture(scope="module")
def engine():
    with Engine([examples.TASK, *TASKS]) as engine:
        engine.start()
        yield engine


@pytest.fixture(scope="module")
def demo(engine):
    """What the command prints, and its verdict on each task and proof."""
    futures, submit = {}, engine.submit

    def recorded(attempt, **more):
        futures[attempt.task_id, attempt.proof] = future = submit(attempt, **more)
        return future

    def make_engine(tasks, lean):
        assert tasks == list(engine.tasks.values())
        return nullcontext(engine)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(engine, "submit", recorded)
        patch.setattr(options, "make_engine", make_engine)
        result = CliRunner().invoke(app, ["demo"])
    assert result.exit_code == 0, result.output
    return result.stdout, {key: future.result() for key, future in futures.items()}


def surprises(verdicts, reason):
    assert {each.task_id for each in verdicts} == {task.id for task in TASKS}
    return [
        (each.task_id, each.reason, each.message)
        for each in verdicts
        if each.reason != reason or each.warnings
    ]


def test_demo_prints_verdicts_and_throughput(demo):
    assert "definition_mismatch" in demo[0]
    honest, wrong, cheating = demo[0].splitlines()[-3:]
    assert honest.endswith("attempts/s, 0% null: 72 accepted")
    assert wrong.endswith("0% null: 72 compile_error")
    assert "forbidden_axiom" in cheating and "compile_error" not in cheating


def test_every_reference_is_accepted(demo):
    assert not surprises([demo[1][task.id, task.reference] for task in TASKS], None)


def test_every_wrong_attempt_fails_to_compile(demo):
    verdicts = [demo[1][each.task_id, each.proof] for each in starter.wrong_attempts()]
    assert not surprises(verdicts, "compile_error")


def test_no_challenge_proves_itself(engine):
    verdicts = engine.grade_many([Attempt(task_id=task.id, proof=task.challenge) for task in TASKS])
    assert not surprises(verdicts, "sorry")
