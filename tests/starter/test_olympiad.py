"""The olympiad problems that ship with the package."""

import json
import re
from collections import Counter

import pytest

from soundproof.starter import olympiad
from soundproof.tasks.read import load_tasks

TASKS = olympiad.tasks()
GRADED = olympiad.graded()
ANSWERS = olympiad.answers()


def test_the_set_spans_four_topics_and_three_difficulties():
    assert len({task.id for task in TASKS}) == len(TASKS) >= 12
    assert {(task.metadata["topic"], task.metadata["difficulty"]) for task in TASKS} == {
        (topic, difficulty)
        for topic in ("algebra", "combinatorics", "geometry", "number-theory")
        for difficulty in ("easy", "medium", "hard")
    }
    assert {(task.kind, task.metadata["labels"]) for task in TASKS} == {("informal", "model-labelled")}


@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.id)
def test_a_rubric_adds_up_to_seven(task):
    assert sum(map(int, re.findall(r"^- \*\*(\d) pts?:", task.rubric, re.MULTILINE))) == 7
    assert "**Worth nothing**" in task.rubric
    assert "**Deductions**" in task.rubric


def test_nothing_hidden_is_in_what_a_policy_sees():
    assert list(ANSWERS) == [task.id for task in TASKS]
    for task in TASKS:
        assert set(task.metadata) == {"topic", "difficulty", "labels"}
        visible = " ".join([task.id, task.problem, task.source, *task.metadata.values()])
        for hidden in (ANSWERS[task.id], task.rubric, task.reference):
            assert hidden
            assert hidden not in visible
        assert "\n" not in ANSWERS[task.id]


def test_samples_cover_the_scale_and_can_be_ranked_within_each_problem():
    assert min(Counter(sample.score for sample in GRADED)[score] for score in range(8)) >= 2
    assert len({sample.attempt_id for sample in GRADED}) == len({s.proof for s in GRADED}) == len(GRADED)
    assert {sample.task_id for sample in GRADED} == set(ANSWERS)
    for task in TASKS:
        assert len({sample.score for sample in GRADED if sample.task_id == task.id}) >= 3


def test_formulas_are_closed_and_keep_their_backslashes():
    texts = [text for task in TASKS for text in (task.problem, task.rubric, task.reference)]
    for text in [*texts, *ANSWERS.values(), *(sample.proof for sample in GRADED)]:
        assert text.count("$") % 2 == 0, text
        assert text.count("{") == text.count("}"), text
        assert text.replace("\n", "").isprintable(), text


def test_the_word_olympiad_names_the_set_unless_a_file_has_that_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert load_tasks("olympiad") == TASKS
    row = {"id": "mine", "kind": "informal", "problem": "Prove that 2 is prime."}
    (tmp_path / "olympiad").write_text(json.dumps(row) + "\n")
    assert [task.id for task in load_tasks("olympiad")] == ["mine"]
