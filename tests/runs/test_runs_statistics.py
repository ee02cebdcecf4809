"""Figures, difficulty and the fine-tuning set, on runs written by hand."""

import json
from itertools import combinations
from statistics import fmean

import pytest
from fake_engine import read_jsonl, write_jsonl
from reported import grade_output, graded, informal, lean, mixed_run, run_folder

from soundproof import load_tasks, write_values
from soundproof.runs import Run, pass_at_k, statistics
from soundproof.tasks import load_verdicts

STATUS = {"1": "accepted", "0": "rejected", "p": "partial", "?": "error"}


def brute_force(rewards, k):
    return fmean("1" in chosen for chosen in combinations(rewards, min(k, len(rewards))))


def test_pass_at_k_is_the_share_of_subsets_with_a_pass():
    for n in range(1, 9):
        for passed in range(n + 1):
            for k in range(1, n + 1):
                assert pass_at_k(n, passed, k) == pytest.approx(brute_force(("1" * passed).ljust(n, "0"), k))


def test_short_groups_neither_end_the_curve_nor_leave_it(tmp_path):
    groups = {"a": "10000000", "b": "00000000", "c": "11p00010", "null": "0100?000", "lost": "000"}
    pairs = [graded(name, "x", STATUS[each]) for name, group in groups.items() for each in group]
    found = statistics(Run(run_folder(tmp_path / "run", map(lean, groups), pairs)))
    curve = found["pass_at_k"]
    assert [(each["k"], each["short_tasks"]) for each in curve] == [(1, 0), (2, 0), (4, 1), (8, 2)]
    for each in curve:
        expected = fmean(brute_force(group.replace("?", ""), each["k"]) for group in groups.values())
        assert each["value"] == pytest.approx(expected)
    assert (found["nulls"], found["tasks_with_signal"]) == (1, 3)


def test_the_interval_of_a_coin_is_the_binomial_one(tmp_path):
    pairs = [graded(str(i), "x", STATUS[str(i % 2)]) for i in range(100)]
    run = Run(run_folder(tmp_path / "run", [lean(str(i)) for i in range(100)], pairs))
    mean = statistics(run)["mean_reward"]
    assert (mean["low"], mean["value"], mean["high"]) == pytest.approx((0.4, 0.5, 0.6), abs=0.011)


def test_a_later_verdict_replaces_a_null_and_a_torn_line_is_passed_over(tmp_path):
    path = mixed_run(tmp_path / "run")
    later = graded("lost", "", attempt_id="a6", message="\ud800")[1]
    with (path / "verdicts.jsonl").open("a") as file:
        file.write(json.dumps(later) + '\n{"task_id": "ea')
    run = Run(path)
    assert run.rewards == {"easy": [1, 1], "mixed": [1, 0], "hard": [0, 0], "lost": [1]}
    ((verdict, attempt),) = run.fetch(run.samples["lost"][0])
    assert (verdict.message, attempt.proof) == ("\ud800", "by rfl")


@pytest.mark.parametrize("form", ["utf-8-sig", "utf-16", "parquet", "bad row"])
def test_every_form_of_a_grade_output_reads_alike(tmp_path, form):
    pairs = [graded("t", "good", timings={"total": 2}), graded("t", "bad", "rejected", "sorry")]
    verdicts, _, tasks, _, attempts = grade_output(tmp_path, [lean("t")], pairs)
    other, text = tmp_path / f"other.{'parquet' if form == 'parquet' else 'jsonl'}", verdicts.read_text()
    if form == "parquet":
        write_values(other, load_verdicts(verdicts))
    elif form == "bad row":
        other.write_text(text + '{"task_id": "t", "status": "accepted", "reward": 0}\n')
    else:
        other.write_text(text, encoding=form, newline="\r\n")
    run = Run(other, tasks, attempts)
    assert statistics(run) == statistics(Run(verdicts))
    assert [(v.reward, a.proof) for v, a in run.fetch(list(run.entries()))] == [(1, "good"), (0, "bad")]
    assert len(run.notices) == (form == "bad row")


def test_stats_compares_two_runs(runs, tmp_path):
    other = run_folder(tmp_path / "b", [lean("hard")], [graded("hard", "x")])
    found = json.loads(runs("stats", mixed_run(tmp_path / "a"), other, "--json").stdout)
    assert (found["comparison"]["mean_reward"]["value"], found["comparison"]["better"]) == (1, 1)


def test_difficulty_is_written_back_and_selects_a_band(runs, tmp_path):
    run, out = mixed_run(tmp_path / "run"), tmp_path / "out.jsonl"
    tasks = [lean("mixed", level=2, reward_counts={"1": 9}), lean("easy"), lean("new", reward_mean=0.5)]
    tasks = write_jsonl(tmp_path / "tasks.jsonl", tasks)
    runs("difficulty", run, "--tasks", tasks, "--out", tasks)
    mixed, _, new = (task.metadata for task in load_tasks(tasks))
    assert mixed == {"level": 2, "rewards": [1, 0], "reward_mean": 0.5, "reward_std": 0.5, "num_rewards": 2}
    assert new == {"reward_mean": 0.5}
    for band, names in [(["--max-reward", 0.5], ["mixed", "hard"]), (["--with-signal"], ["mixed"])]:
        runs("difficulty", run, "--out", out, *band)
        assert [task.id for task in load_tasks(out)] == names


def test_bad_input_is_named_and_nothing_is_written(runs, tmp_path):
    run, out = mixed_run(tmp_path / "run"), tmp_path / "out.jsonl"
    changed = write_jsonl(tmp_path / "changed.jsonl", [lean("easy", challenge="theorem t : False := sorry")])
    for arguments, cause in [
        (["difficulty", run, "--min-reward", 2], "between 0 and 1"),
        (["difficulty", run, "--min-reward", 0.6, "--max-reward", 0.7], "lies in this band"),
        (["difficulty", run, "--tasks", changed], "has changed"),
        (["export", run / "verdicts.jsonl"], "--tasks and --attempts"),
        (["regrade", run / "verdicts.jsonl"], "not a run folder"),
    ]:
        assert cause in runs(*arguments, "--out", out, status=2).stderr
        assert not out.exists()
    assert (
        "would overwrite the input" in runs("export", run, "--out", run / "attempts.jsonl", status=2).stderr
    )
    assert "new folder" in runs("regrade", run, "--out", run, status=2).stderr


def test_the_fine_tuning_set_holds_each_true_proof_once(runs, tmp_path):
    pairs = [
        graded("t", "Easy.\n```lean\nby trivial\n```"),
        graded("t", "by  trivial -- again"),
        graded("t", "I was wrong.\n```lean\nby simp\n```", reply={"turn": 1}),
        graded("t", "restated", reason="equivalent"),
        graded("t", "negated", reason="disproved"),
        graded("t", "opinion", kernel_checked=False),
        graded("t", "half", "partial"),
        graded("p", "A square."),
    ]
    run = run_folder(tmp_path / "run", [lean("t", reference="REFERENCE"), informal("p")], pairs)
    said = runs("export", run, "--out", (out := tmp_path / "chat.jsonl")).stdout
    asked, answers = zip(*(row["messages"] for row in read_jsonl(out)), strict=True)
    assert [each["content"] for each in answers] == [
        pairs[0][0]["proof"],
        "```lean\nby simp\n```",
        "A square.",
    ]
    assert "theorem goal" in asked[0]["content"] and "1 duplicate" in said
    assert "RUBRIC" not in out.read_text() and "REFERENCE" not in out.read_text()
