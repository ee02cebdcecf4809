import json
import os
import signal
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path

import fake_engine
import pytest
from fake_engine import FakeEngine, make_fake_engine, read_jsonl, write_jsonl
from typer.testing import CliRunner

from soundproof import InputError, SetupError
from soundproof.cli import app, options
from soundproof.tasks import load_verdicts

GRADE = ["grade", "tasks.jsonl", "attempts.jsonl", "--out", "out.jsonl"]
WITH_FAKE = [sys.executable, fake_engine.__file__]
WITH_LEAN = [sys.executable, "-m", "soundproof"]
TASK = {"id": "t", "kind": "lean", "challenge": "theorem goal (n : Nat) : n + 0 = n := sorry"}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_jsonl(tmp_path / "tasks.jsonl", [TASK])
    attempts("ok")


@pytest.fixture
def fake(monkeypatch):
    monkeypatch.setattr(options, "make_engine", make_fake_engine)


def attempts(*proofs):
    rows = [{"task_id": "t", "proof": proof} if isinstance(proof, str) else proof for proof in proofs]
    write_jsonl(Path("attempts.jsonl"), rows)


def run(*arguments):
    return CliRunner().invoke(app, arguments)


def stop_after(command, verdicts, how):
    """Run `command` and signal its group, as a terminal does, once it has written that many verdicts."""
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        try:
            out = Path("out.jsonl")
            while not out.exists() or out.read_bytes().count(b"\n") < verdicts:
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.01)
            os.killpg(process.pid, how)
            stderr = process.communicate()[1]
        finally:
            process.kill()
    return process.returncode, stderr


def test_version():
    result = subprocess.run([*WITH_LEAN, "--version"], capture_output=True, text=True, check=True)
    assert result.stdout == f"soundproof {version('soundproof')}\n"


def test_summary_and_messages(fake):
    write_jsonl(Path("tasks.jsonl"), [TASK | {"warnings": ["[red]hole[/x] \x1b[2J"]}])
    attempts("ok", "ok 2", "ok", "no", {"task_id": "[/b]", "proof": ""})
    result = run(*GRADE)
    assert result.exit_code == 2
    assert "attempts.jsonl, row 5: unknown task id '[/b]', which is not in tasks.jsonl" in result.stderr
    *counts, throughput, warning = result.stdout.splitlines()
    assert counts == [
        "verdicts     5 in out.jsonl",
        "accepted     3",
        "rejected     1 (compile_error 1)",
        "error        1 (unknown_task 1)",
        "mean reward  0.7500 over 4 graded",
        "nulls        20.00% (1 of 5)",
    ]
    assert "(3 checked in" in throughput
    assert warning == r"warning: [red]hole[/x] \x1b[2J"


def test_a_flood_of_bad_rows_is_cut_short_on_stderr_only(fake):
    attempts(*[{"task_id": "t"}] * 130)
    result = run(*GRADE)
    assert result.stderr.count("`proof` is missing") == 100
    assert "30 more rows" in result.stderr
    assert len(read_jsonl("out.jsonl")) == 130


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([*GRADE, "--disproof-reward", "0"], "--disproof-reward needs --credit partial"),
        ([*GRADE, "--credit", "partial", "--credit-cap", "1"], "--credit-cap should be less than 1"),
        ([*GRADE, "--credit", "partial", "--progress-cap", "0.5"], "must be lower than the cap"),
        ([*GRADE, "--timeout", "0"], "--timeout should be greater than 0"),
        ([*GRADE, "--timeout", "nan"], "--timeout should be a finite number"),
        ([*GRADE, "--memory", "-1"], "--memory should be greater than 0"),
        ([*GRADE, "--workers", "0"], "Invalid value"),
        ([*GRADE, "--sandbox", "landlock", "--no-sandbox"], "contradicts"),
        ([*GRADE, "--project", "nowhere"], "nowhere"),
        ([*GRADE[:4], "out.csv"], "name a .jsonl or .parquet file"),
        ([*GRADE[:4], "."], "not a regular file"),
        (["grade", "attempts.jsonl", "tasks.jsonl", *GRADE[3:]], "attempts.jsonl holds no tasks"),
        (["grade", "tasks.jsonl", "missing.jsonl", *GRADE[3:]], "cannot read missing.jsonl"),
    ],
)
def test_bad_usage_exits_2_and_leaves_nothing(arguments, cause):
    result = run(*arguments)
    assert result.exit_code == 2
    assert cause in result.stderr
    assert sorted(file.name for file in Path().iterdir()) == ["attempts.jsonl", "tasks.jsonl"]


@pytest.mark.parametrize(
    ("error", "status", "traceback"),
    [(InputError, 2, False), (SetupError, 3, False), (EOFError, 3, True), (RuntimeError, 3, True)],
)
def test_no_failure_exits_1(fake, monkeypatch, error, status, traceback):
    def fail(self):
        raise error("the cause")

    monkeypatch.setattr(FakeEngine, "start", fail)
    result = run(*GRADE)
    assert (result.exit_code, "Traceback" in result.stderr) == (status, traceback)
    assert "the cause" in result.stderr


@pytest.mark.parametrize(("how", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_stops_the_run_cleanly(how, status):
    attempts("ok", "slow", "no")
    stopped, stderr = stop_after([*WITH_FAKE, *GRADE], 2, how)
    assert stopped == status
    assert stderr.endswith("Run the same command to resume.\n")
    assert [verdict["row"] for verdict in read_jsonl("out.jsonl")] == [1, 3]


def test_a_full_disk_is_a_clear_error_and_the_run_resumes(fake):
    attempts(*(f"ok {n}" for n in range(30)))
    limited = os.environ | {"FILE_SIZE_LIMIT": "2000", "PYTHONDONTWRITEBYTECODE": "1"}
    full = subprocess.run([*WITH_FAKE, *GRADE], env=limited, capture_output=True, text=True)
    assert full.returncode == 3
    assert "cannot go on writing out.jsonl: File too large. The verdicts so far are kept" in full.stderr
    kept = len(read_jsonl("out.jsonl"))
    assert 0 < kept < 30
    assert f"({30 - kept} checked in" in run(*GRADE).stdout
    assert [verdict["row"] for verdict in read_jsonl("out.jsonl")] == list(range(1, 31))


def test_attempts_can_come_from_a_pipe():
    command = [*WITH_FAKE, "grade", "tasks.jsonl", "/dev/stdin", "--out", "new/out.parquet"]
    subprocess.run(command, input=json.dumps({"task_id": "t", "proof": "ok"}).encode(), check=True)
    assert [verdict.reward for verdict in load_verdicts("new/out.parquet")] == [1]


def test_lean_grades_a_mixed_file():
    write_jsonl(
        Path("tasks.jsonl"), [TASK, TASK | {"id": "b", "challenge": "theorem goal : Nope.x := sorry"}]
    )
    at_broken = {"task_id": "b", "proof": "rfl"}
    attempts("by rfl", "by sorry", "by rfl", "", "\ud800\0", at_broken, at_broken, ["malformed"])
    result = run(*GRADE, "--workers", "2")
    assert result.exit_code == 2, result.stderr
    verdicts = sorted(load_verdicts("out.jsonl"), key=lambda verdict: verdict.row)
    assert [verdict.reward for verdict in verdicts] == [1, 0, 1, 0, 0, None, None, None]
    assert (verdicts[1].reason, verdicts[2].cached, verdicts[5].reason) == ("sorry", True, "broken_task")
    assert result.stderr.count("tasks.jsonl, row 2: task 'b' is broken") == 1
    assert "Grading 5 rows again" in run(*GRADE, "--timeout", "7").stderr


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_lean_resumes_after_being_stopped(how):
    rows = 24
    attempts(*(f"by\n  have : {n} < 100 := by decide\n  sleep 100\n  rfl" for n in range(rows)))
    stop_after([*WITH_LEAN, *GRADE, "--workers", "2"], 3, how)
    before = Path("out.jsonl").read_bytes().rpartition(b"\n")[0]
    kept = len(before.splitlines())
    assert kept < rows
    result = run(*GRADE, "--workers", "4")
    assert result.exit_code == 0, result.stderr
    assert f"({rows - kept} checked in" in result.stdout
    assert Path("out.jsonl").read_bytes().startswith(before)
    assert sorted((v.row, v.reward) for v in load_verdicts("out.jsonl")) == [(n + 1, 1) for n in range(rows)]
