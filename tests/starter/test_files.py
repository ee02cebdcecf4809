"""The starter set loads into the tasks and attempts that it promises."""

import re
from collections import Counter

from soundproof import HoleConstraint, starter

TASKS = {task.id: task for task in starter.tasks()}
VALID = starter.valid_attempts()
WRONG = starter.wrong_attempts()
TOPICS = ["arithmetic", "induction", "inductive-types", "lists", "logic", "programs"]


def test_each_topic_has_four_tasks_of_each_difficulty():
    counts = Counter((task.metadata["topic"], task.metadata["difficulty"]) for task in TASKS.values())
    assert counts == {(topic, level): 4 for topic in TOPICS for level in ("easy", "medium", "hard")}


def test_task_ids_are_distinct_and_name_their_topic():
    assert len(starter.tasks()) == len(TASKS) == 72
    for task in TASKS.values():
        assert re.fullmatch(rf"{task.metadata['topic']}/[a-z-]+", task.id)
        assert task.source == "soundproof-starter"


def test_each_task_has_three_valid_attempts_and_a_wrong_one():
    assert Counter(attempt.task_id for attempt in VALID) == dict.fromkeys(TASKS, 3)
    assert [attempt.task_id for attempt in WRONG] == list(TASKS)


def test_the_reference_is_one_of_the_valid_attempts():
    references = {a.task_id: a.proof for a in VALID if a.attempt_id.endswith("/reference")}
    assert references == {task.id: task.reference for task in TASKS.values()}


def test_attempts_differ_in_id_and_in_more_than_spacing():
    assert len({attempt.attempt_id for attempt in VALID + WRONG}) == 288
    assert len({"".join(attempt.proof.split()) for attempt in VALID + WRONG}) == 288


def test_challenges_leave_exactly_their_targets_and_holes_open():
    for task in TASKS.values():
        assert task.theorem_names, task.id
        assert task.challenge.count("sorry") == len(task.theorem_names + task.definition_names), task.id


def test_attempts_are_whole_files_without_sorry():
    for attempt in VALID + WRONG:
        task = TASKS[attempt.task_id]
        for line in task.challenge.splitlines():
            assert line.removesuffix("sorry").removesuffix(" by").strip() in attempt.proof, attempt.attempt_id
        assert "sorry" not in attempt.proof, attempt.attempt_id


def test_the_preamble_comes_first():
    header = "import Std.Data.HashMap\n\ndef bump "
    assert TASKS["programs/word-counter"].challenge.startswith(header)
    assert TASKS["programs/word-counter"].reference.startswith(header)
    assert TASKS["logic/and-rotate"].challenge.startswith("theorem ")


def test_there_is_a_hole_with_each_kind_of_constraint():
    assert {task.id: task.hole_constraints for task in TASKS.values() if task.definition_names} == {
        "arithmetic/three-remainders": {"answer": HoleConstraint(literal=True)},
        "arithmetic/largest-unpayable": {"largest": HoleConstraint(expected=("7",))},
        "induction/sum-of-odds": {
            "closedForm": HoleConstraint(allowed_constants=("HAdd.hAdd", "HMul.hMul", "HPow.hPow"))
        },
    }
