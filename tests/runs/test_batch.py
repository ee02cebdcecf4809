import tracemalloc
from collections import deque
from concurrent.futures import Future

import pytest
from fake_engine import FakeEngine, read_jsonl, write_jsonl

from soundproof import InputError, SetupError
from soundproof.core.observer import Observer
from soundproof.runs.batch import Batch
from soundproof.tasks import load_verdicts, read_tasks

TASK = {"id": "t", "kind": "lean", "challenge": "c"}


class Run(Observer):
    """A run in a folder. `after` maps a count of written verdicts to what happens then."""

    def __init__(self, folder, proofs, out="out.jsonl", tasks=(TASK,), after=None, **settings):
        rows = [
            {"task_id": "t", "attempt_id": f"a{n}", "proof": proof} if isinstance(proof, str) else proof
            for n, proof in enumerate(proofs, 1)
        ]
        found = read_tasks(write_jsonl(folder / "tasks.jsonl", tasks))
        self.engine = FakeEngine(found.tasks.values(), **settings)
        self.out, self.after, self.written, self.problems = folder / out, after or {}, 0, []
        self.task_problem = self.row_problem = self.problems.append
        self.batch = Batch(self.engine, found, write_jsonl(folder / "attempts.jsonl", rows), self.out, self)

    def advance(self):
        self.written += 1
        if action := self.after.get(self.written):
            action(self)

    def go(self, **options):
        self.summary = self.batch.run(**options)
        return self

    def column(self, name):
        return [getattr(v, name) for v in sorted(load_verdicts(self.out), key=lambda verdict: verdict.row)]


def interrupt(run):
    raise KeyboardInterrupt


def release(run):
    run.engine.release()


def test_every_row_gets_one_verdict(tmp_path):
    odd = [{"task_id": "nope", "proof": "ok"}, {"task_id": "t", "attempt_id": "kept"}, ["list"]]
    run = Run(tmp_path, ["ok", *odd, "\ud800\0", "fault"]).go()
    assert run.column("row") == [1, 2, 3, 4, 5, 6]
    assert run.column("reward") == [1, None, None, None, 0, None]
    assert run.column("reason")[1:4] == ["unknown_task", "malformed_row", "malformed_row"]
    assert run.column("attempt_id")[:4] == ["a1", None, "kept", None]
    assert run.column("message")[4] == "cannot read \ufffd\0"
    assert run.problems == run.column("message")[1:4]
    assert run.problems[1] == f"{tmp_path}/attempts.jsonl, row 3: `proof` is missing"
    assert "mean reward  0.5000 over 2 graded" in run.summary.lines()
    assert "nulls        66.67% (4 of 6)" in run.summary.lines()


@pytest.mark.parametrize(
    ("proofs", "tasks", "status"),
    [
        ([], [TASK], 0),
        (["ok", "no"], [TASK], 0),
        (["ok", "fault"], [TASK], 3),
        (["fault", {"task_id": "nope", "proof": ""}], [TASK], 2),
        (["ok"], [TASK, TASK], 2),
        (["ok"], [TASK | {"challenge": "broken"}], 2),
    ],
)
def test_exit_status(tmp_path, proofs, tasks, status):
    run = Run(tmp_path, proofs, tasks=tasks).go()
    assert run.summary.exit_status == status
    assert len(read_jsonl(run.out)) == len(proofs)


def test_each_unusable_task_is_reported_once_with_its_row(tmp_path):
    tasks = [TASK, TASK | {"id": "b", "challenge": "broken"}, {"id": "m", "kind": "lean"}]
    run = Run(tmp_path, [{"task_id": id, "proof": "ok"} for id in "bmtbm"], tasks=tasks).go()
    assert run.column("reason") == ["broken_task", "broken_task", None, "broken_task", "broken_task"]
    assert run.problems == [
        f"{tmp_path}/tasks.jsonl, row 3: a task of kind 'lean' needs a `challenge`",
        f"{tmp_path}/tasks.jsonl, row 2: task 'b' is broken: 1:0: unknown identifier 'broken'",
    ]


def test_identical_attempts_are_checked_once_and_keep_their_own_ids(tmp_path):
    twin = {"task_id": "u", "attempt_id": "twin", "proof": "ok"}
    proofs = ["slow ok", "ok", "slow ok", twin, "slow ok", "no"]
    run = Run(tmp_path, proofs, tasks=[TASK, TASK | {"id": "u"}], after={3: release}).go()
    assert sorted(run.engine.graded) == ["no", "ok", "slow ok"]
    assert run.column("cached") == [False, False, True, True, True, False]
    assert run.column("attempt_id") == ["a1", "a2", "a3", "twin", "a5", "a6"]
    assert run.column("task_id") == list("tttutt")


def test_an_error_is_never_copied(tmp_path):
    run = Run(tmp_path, ["slow fault"] * 3 + ["fault"] * 2, after={2: release}).go()
    assert len(run.engine.graded) == 5
    assert run.column("cached") == [False] * 5


def test_a_failing_engine_costs_one_verdict(tmp_path):
    run, failed = Run(tmp_path, ["no", "ok"]), Future()
    failed.set_exception(RuntimeError("bug"))
    submit = run.engine.submit
    run.engine.submit = lambda attempt: failed if attempt.proof == "no" else submit(attempt)
    assert run.go().column("reason") == ["grader_fault", None]


def test_a_machine_that_cannot_grade_stops_the_run(tmp_path):
    run, failed = Run(tmp_path, ["ok"]), Future()
    failed.set_exception(SetupError("no sandbox"))
    run.engine.submit = lambda attempt: failed
    with pytest.raises(SetupError, match="no sandbox"):
        run.go()


def test_a_slow_attempt_and_its_twins_hold_nothing_up(tmp_path):
    def look_then_release(run):
        assert [verdict["row"] for verdict in read_jsonl(run.out)] == list(range(101, 401))
        release(run)

    run = Run(
        tmp_path, ["slow ok"] * 100 + [f"ok {n}" for n in range(300)], after={300: look_then_release}
    ).go()
    assert run.column("row") == list(range(1, 401))


def test_only_a_window_of_attempts_is_in_flight(tmp_path):
    run = Run(tmp_path, [f"slow {n}" for n in range(50)], workers=2, after={1: interrupt})
    submit = run.engine.submit

    def finish_the_sixteenth(attempt):
        future = submit(attempt)
        if len(run.engine.held) == 16:
            future.set_result(run.engine.grade(attempt))
        return future

    run.engine.submit = finish_the_sixteenth
    with pytest.raises(KeyboardInterrupt):
        run.go()
    assert [future.cancelled() for _, future in run.engine.held] == [True] * 15 + [False]


def test_memory_does_not_grow_with_the_rows(tmp_path):
    def peak(rows):
        run = Run(tmp_path, [f"ok {n // 2}" for n in range(rows)], out=f"{rows}.jsonl")
        run.engine.graded = deque(maxlen=0)
        tracemalloc.start()
        try:
            run.go()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(1500) + 50_000 > peak(4500)


@pytest.mark.parametrize("out", ["out.jsonl", "out.parquet"])
def test_resume_grades_nothing_twice_and_retries_errors(tmp_path, out):
    proofs = ["ok 1", "fault", "no", "ok 2", "ok 1"]
    with pytest.raises(KeyboardInterrupt):
        Run(tmp_path, proofs, out, after={3: interrupt}).go()
    run = Run(tmp_path, proofs, out).go()
    assert run.engine.graded == ["fault", "ok 2"]
    assert run.column("cached") == [False] * 4 + [True]
    assert (run.summary.total, run.summary.resumed, run.summary.copied) == (5, 2, 1)
    run = Run(tmp_path, [*proofs, "ok 3"], out).go()
    assert run.engine.graded == ["fault", "ok 3"]
    assert run.column("reward") == [1, None, 0, 1, 1, 1]
    assert {file.name for file in tmp_path.iterdir()} == {"tasks.jsonl", "attempts.jsonl", out}


def test_resume_from_a_cut_at_any_byte(tmp_path):
    proofs = ["ok", "né"]
    whole = Run(tmp_path, proofs).go().out.read_bytes()
    first = whole.index(b"\n")
    for size in [*range(0, len(whole), 7), first, first + 1, whole.index("é".encode()) + 1, len(whole) - 1]:
        run = Run(tmp_path, proofs)
        run.out.write_bytes(whole[:size])
        assert run.go().out.read_bytes() == whole
        assert run.engine.graded == proofs[(size >= first) + (size >= len(whole) - 1) :]


def test_mended_rows_and_tasks_are_graded_on_resume(tmp_path):
    other = {"task_id": "u", "proof": "ok u"}
    Run(
        tmp_path, ["ok", {"task_id": "t"}, other], tasks=[TASK, TASK | {"id": "u", "challenge": "broken"}]
    ).go()
    run = Run(tmp_path, ["ok", "ok 2", other], tasks=[TASK, TASK | {"id": "u"}]).go()
    assert run.engine.graded == ["ok 2", "ok u"]
    assert run.column("reward") == [1, 1, 1]


@pytest.mark.parametrize("out", ["out.jsonl", "out.parquet"])
@pytest.mark.parametrize(
    "change",
    [
        {"proofs": ["ok", "other", "fault"]},
        {"proofs": ["ok"]},
        {"proofs": ["ok", {"task_id": "t", "attempt_id": "other", "proof": "no"}, "fault"]},
    ],
)
def test_an_out_file_of_another_run_is_refused_until_overwrite(tmp_path, out, change):
    same = {"proofs": ["ok", "no", "fault"], "out": out}
    before = Run(tmp_path, **same).go().out.read_bytes()
    run = Run(tmp_path, **same | change)
    with pytest.raises(InputError, match=r"cannot resume .*row \d.*--overwrite"):
        run.go()
    assert run.out.read_bytes() == before
    assert len(list(tmp_path.iterdir())) == 3
    assert run.go(overwrite=True).summary.checked == len(run.column("row")) == len((same | change)["proofs"])


@pytest.mark.parametrize("out", ["out.jsonl", "out.parquet"])
@pytest.mark.parametrize("change", [{"tasks": [TASK | {"challenge": "other"}]}, {"timeout": 5}])
def test_stale_verdicts_are_graded_again_and_return_with_their_settings(tmp_path, out, change):
    first = Run(tmp_path, ["ok", "no"], out).go().column("digest")
    changed = Run(tmp_path, ["ok", "no"], out, **change).go()
    assert (changed.engine.graded, changed.summary.resumed) == (["ok", "no"], 0)
    assert "Grading 2 rows again" in changed.problems[0] and not set(first) & set(changed.column("digest"))
    back = Run(tmp_path, ["ok", "no"], out).go()
    assert (back.engine.graded, back.column("digest")) == ([], first)
    Run(tmp_path, ["ok", "no"], out).go(overwrite=True)
    assert {file.name for file in tmp_path.iterdir()} == {"tasks.jsonl", "attempts.jsonl", out}


@pytest.mark.parametrize("out", ["out.jsonl", "out.parquet"])
@pytest.mark.parametrize(
    "text",
    ["my notes", '{"task_id": "t", "proof": "rfl"}', '{"task_id": "t", "status": "error", "reward": null}\n'],
)
def test_other_files_are_never_taken_for_a_journal(tmp_path, out, text):
    run = Run(tmp_path, ["ok"], out)
    run.out.write_text(text)
    with pytest.raises(InputError, match="cannot resume"):
        run.go()
    assert run.out.read_text() == text


@pytest.mark.parametrize("out", ["out.jsonl", "out.parquet"])
def test_two_runs_cannot_share_an_out_file(tmp_path, out):
    def start_another(run):
        with pytest.raises(InputError, match="another run is writing"):
            second.go(overwrite=True)

    Run(tmp_path, ["fault", "ok"], out).go()
    second = Run(tmp_path, ["fault", "ok"], out)
    run = Run(tmp_path, ["fault", "ok"], out, after={1: start_another}).go()
    assert (run.written, run.column("row")) == (1, [1, 2])


@pytest.mark.parametrize("name", ["attempts.jsonl", "tasks.jsonl"])
def test_an_input_is_never_the_out_file(tmp_path, name):
    run = Run(tmp_path, ["ok"])
    run.out.hardlink_to(tmp_path / name)
    before = run.out.read_bytes()
    with pytest.raises(InputError, match="would overwrite the input"):
        run.go(overwrite=True)
    assert run.out.read_bytes() == before


def test_overwrite_waits_until_the_engine_has_started(tmp_path):
    def fail():
        raise SetupError("no Lean")

    before = Run(tmp_path, ["ok"]).go().out.read_bytes()
    run = Run(tmp_path, ["ok"])
    run.engine.start = fail
    with pytest.raises(SetupError):
        run.go(overwrite=True)
    assert run.out.read_bytes() == before
