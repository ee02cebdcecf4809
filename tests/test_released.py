"""What the released docs show still works, and what the released code stored still opens."""

import json
from pathlib import Path

import pytest
import surface

from soundproof import TaskSampler, load_attempts, load_tasks, load_verdicts
from soundproof.lab.validity.rows import read_labelled
from soundproof.runs import Run
from soundproof.runs.rollout.folder import Folder
from soundproof.validity.model import load_model

FILES = Path(__file__).with_name("released")


def test_nothing_documented_is_removed_or_changed():
    promised = surface.parse(surface.SNAPSHOT.read_text())
    assert {owner.split()[0] for owner in promised} == {"python", "command", "route", "validity", "format"}
    assert list(surface.breaks(promised, surface.parse(surface.show(surface.current(promised))))) == []


async def awaited(a, b=1, *, c=2): ...


@pytest.mark.parametrize(
    ("changed", "breaks"),
    [
        (lambda a, b=1, d=0, *, c=2, e=3: 0, None),
        (lambda a=0, b=1, c=2: 0, None),
        (lambda a, b=1: 0, "c is gone"),
        (lambda a, d=0, b=1, *, c=2: 0, "b is no longer `position 1`"),
        (lambda a, *, b=1, c=2: 0, "b is no longer `position 1`"),
        (lambda a, b=5, *, c=2: 0, "b is no longer `default 1`"),
        (lambda a, b=1, *, c=2, d: 0, "d has become required"),
        (awaited, "(call) is no longer `sync`"),
    ],
)
def test_an_addition_passes_and_any_other_change_fails(changed, breaks):
    old = surface.parse(surface.show(dict(surface.python("f", lambda a, b=1, *, c=2: 0))))
    found = list(surface.breaks(old, dict(surface.python("f", changed))))
    assert found == [f"python f: {breaks}"] * bool(breaks)


def holds(read, stored):
    """Whether all that was stored has been read, beside whatever fields are newer."""
    if isinstance(stored, dict):
        return all(key in read and holds(read[key], each) for key, each in stored.items())
    if isinstance(stored, list):
        return len(read) == len(stored) and all(map(holds, read, stored))
    return read == stored


def assert_whole(values, name):
    stored = [json.loads(line) for line in (FILES / name).read_bytes().splitlines()]
    assert stored
    assert holds([each.model_dump(mode="json") for each in values], stored)


@pytest.mark.parametrize("ending", ["jsonl", "parquet"])
@pytest.mark.parametrize(
    ("name", "load"), [("tasks", load_tasks), ("attempts", load_attempts), ("verdicts", load_verdicts)]
)
def test_rows_open_whole(name, load, ending):
    assert_whole(load(FILES / f"{name}.{ending}"), f"{name}.jsonl")


def test_a_run_folder_opens_whole():
    folder = Folder(FILES / "run")
    assert holds(folder.info().model_dump(mode="json"), json.loads((folder.path / "run.json").read_text()))
    readers = {"tasks": folder.tasks, "attempts": folder.replies, "verdicts": folder.verdicts}
    for name, read in (readers | {"failures": folder.failures}).items():
        assert_whole(read(), f"run/{name}.jsonl")
    assert sum(map(len, Run(folder.path).samples.values())) == 2


def test_a_saved_sampler_keeps_its_weights():
    sampler = TaskSampler(load_tasks(FILES / "tasks.jsonl"))
    sampler.load(FILES / "sampler.json")
    assert (sampler.weight("lean"), sampler.weight("prose")) == (0.5, 0.05)


def test_a_harbor_task_opens_whole():
    exam = surface.find(surface.FORMATS["Harbor task.json"]).read(FILES / "task.json")
    assert holds(exam.model_dump(mode="json"), json.loads((FILES / "task.json").read_text()))


def test_labelled_rows_open_whole():
    assert_whole(read_labelled(FILES / "labelled.jsonl"), "labelled.jsonl")


def test_a_model_folder_predicts_as_it_did():
    texts = [f"theorem t (d : Nat) : d + 3 = 3 + d := by\n  exact Nat.mul_one {name}" for name in "dc"]
    found = load_model(FILES / "model").probabilities(texts)
    assert found.tolist() == pytest.approx([0.9687, 0.0313], abs=1e-3)
