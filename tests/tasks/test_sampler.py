from collections import Counter

import pytest
from snippets import snippets

from soundproof import InputError, Task, TaskSampler, write_values


def task(name, *needs):
    return Task(id=name, kind="lean", challenge="theorem t : True := sorry", metadata={"needs": list(needs)})


def shares(sampler):
    return Counter({name: count / 4000 for name, count in Counter(sampler.sample(4000)).items()})


def test_mixed_groups_are_favoured_and_nulls_are_no_mix():
    groups = {"mixed": [0, 1], "partial": [0, 0.2], "easy": [1, 1], "hard": [0, 0], "down": [None, 1]}
    sampler = TaskSampler(map(task, [*groups, "new"]))
    for name, rewards in groups.items():
        sampler.record(name, rewards)
    drawn = shares(sampler)
    assert min(drawn[name] for name in ("mixed", "partial", "new")) > 0.28
    assert all(0 < drawn[name] < 0.03 for name in ("easy", "hard", "down"))
    for _ in range(5):
        sampler.record("mixed", [1, 1])
    assert sampler.weight("mixed") == sampler.weight("easy")


def test_it_climbs_a_ladder():
    sampler = TaskSampler([task("top", "low", "middle"), task("middle", "low"), task("low", "left-out")])
    for rung in ("low", "middle", "top"):
        sampler.record(rung, [0, 0, 0, 0.1])
        assert shares(sampler)[rung] > 0.85
        for _ in range(5):
            sampler.record(rung, [1, 1])


def test_a_rung_that_was_proved_waits_for_no_other():
    sampler = TaskSampler([task("top", "low"), task("low")])
    sampler.record("top", [0, 1])
    assert sampler.weight("top") == 1


def test_a_saved_sampler_draws_alike(tmp_path):
    tasks = [task(name) for name in "abcd"]
    first, second = TaskSampler(tasks), TaskSampler(tasks)
    first.record("a", [1, 1])
    first.save(tmp_path / "state.json")
    assert first.sample(50, key=1) != second.sample(50, key=1)
    second.load(tmp_path / "state.json")
    assert first.sample(50, key=1) == second.sample(50, key=1)


def test_bad_input(tmp_path):
    (tmp_path / "cut.json").write_text('{"records": {')
    for cause, mistake in {
        "no tasks": lambda: TaskSampler([]),
        "floor": lambda: TaskSampler([task("a")], floor=0),
        "metadata.needs": lambda: TaskSampler([task("a", 1)]),
        "no task with the id 'b'": lambda: TaskSampler([task("a")]).record("b", [1]),
        "not a saved sampler": lambda: TaskSampler([task("a")]).load(tmp_path / "cut.json"),
    }.items():
        with pytest.raises(InputError, match=cause):
            mistake()


def test_the_snippet_of_the_manual(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tasks = [Task(id=name, kind="lean", challenge="theorem t : True := sorry") for name in ("easy", "mixed")]
    write_values(tmp_path / "tasks.jsonl", tasks, Task)
    drawn = []
    exec(snippets("training.md")[0], {"train_on": lambda name: drawn.append(name) or [1, name == "easy"]})
    assert drawn.count("mixed") > 10 * drawn.count("easy") > 0
    assert (tmp_path / "sampler.json").exists()
