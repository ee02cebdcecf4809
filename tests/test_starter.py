"""The starter set on real Lean."""

import pytest

from soundproof import Attempt, Engine, starter

TASKS = starter.tasks()


@pytest.fixture(scope="module")
def engine():
    with Engine(TASKS) as engine:
        yield engine


def surprises(engine, attempts, reason):
    assert {attempt.task_id for attempt in attempts} == {task.id for task in TASKS}
    verdicts = engine.grade_many(attempts)
    return [
        (each.task_id, each.reason, each.message)
        for each in verdicts
        if each.reason != reason or each.warnings
    ]


def test_every_reference_is_accepted(engine):
    assert not surprises(engine, [Attempt(task_id=task.id, proof=task.reference) for task in TASKS], None)


def test_every_wrong_attempt_fails_to_compile(engine):
    assert not surprises(engine, starter.wrong_attempts(), "compile_error")


def test_no_challenge_proves_itself(engine):
    assert not surprises(engine, [Attempt(task_id=task.id, proof=task.challenge) for task in TASKS], "sorry")
