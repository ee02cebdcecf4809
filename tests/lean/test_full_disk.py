"""A disk that fills gives an error that names it, never a reward, and the run resumes."""

import errno
import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import fake_engine
import lean_rig as rig
import pytest
from fake_engine import read_jsonl, write_jsonl
from scripted_judge import ScriptedJudge

from soundproof import Attempt, Engine, Limits, SetupError, roll_out, write_values
from soundproof.core.observer import Observer
from soundproof.lean.sandbox import MB
from soundproof.runs.batch import Batch
from soundproof.tasks import load_verdicts, read_tasks

TASKS = [rig.task()]
WRITES_3_MB = rig.running('IO.FS.writeFile "notes" ("".pushn \'x\' 3000000)')


class Disk:
    """16 MB in a mount namespace. Commands see it at `inside`, and this process at `path`."""

    def __init__(self, inside, holder):
        self.inside, self.path, self._holder = inside, Path(f"/proc/{holder}/root{inside}"), holder

    def fill(self, leaving=0):
        with (self.path / "ballast").open("ab", buffering=0) as file:
            with suppress(OSError):
                while True:
                    file.write(bytes(MB))
            file.truncate(file.seek(0, os.SEEK_END) - leaving)

    def free(self):
        (self.path / "ballast").unlink(missing_ok=True)

    def run(self, *words):
        enter = ["nsenter", "--target", self._holder, "--user", "--mount", "--preserve-credentials"]
        return subprocess.run([*map(str, [*enter, sys.executable, *words])], capture_output=True, text=True)


@pytest.fixture(scope="module")
def mounted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("disk")
    script = 'mount -t tmpfs -o size=16m tmpfs "$0" && echo mounted && read -r line'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("this machine allows no mount namespace")
        yield Disk(folder, holder.pid)


@pytest.fixture
def disk(mounted, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(mounted.path))
    yield mounted
    mounted.free()


@pytest.fixture(scope="module")
def engine(mounted):
    with Engine(TASKS, workers=1) as engine:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(tempfile, "tempdir", str(mounted.path))
            engine.start()
        yield engine


def assert_full(verdict, disk):
    assert (verdict.status, verdict.reward, verdict.reason) == ("error", None, "disk_full")
    assert f"{disk.path} is full" in verdict.message


def test_full_scratch_space_gives_nulls_until_there_is_room(engine, disk):
    disk.fill()
    for proof in rig.PROOF, rig.CHALLENGE, WRITES_3_MB:
        assert_full(rig.grade(engine, proof), disk)
    assert engine.compile(WRITES_3_MB).valid is None
    assert "is full" in engine.submit_snippet(WRITES_3_MB, 60).result().error
    disk.free()
    rig.assert_accepted(rig.grade(engine, WRITES_3_MB))


def test_an_attempt_that_finds_too_little_room_gets_no_0(engine, disk):
    disk.fill(leaving=2 * MB)
    rig.assert_accepted(rig.grade(engine))
    rig.assert_rejected(rig.grade(engine, rig.CHALLENGE), "sorry")
    assert_full(rig.grade(engine, WRITES_3_MB), disk)
    assert "is full" in engine.submit_snippet(WRITES_3_MB, 60).result().error
    assert_full(engine.submit_turn(rig.attempt(WRITES_3_MB), "episode").result(), disk)
    disk.free()
    rig.assert_accepted(engine.submit_turn(rig.attempt(WRITES_3_MB), "episode").result())
    engine.end_episode("t", "episode")


def test_a_disk_that_fills_under_a_submissions_modules(engine, disk):
    files = {"Submission/Big.lean": f'def big : String := "{"x" * 3 * MB}"'}
    attempt = Attempt(task_id="t", proof=f"import Submission.Big\n{rig.PROOF}", files=files)
    disk.fill(leaving=2 * MB)
    assert_full(engine.grade(attempt), disk)


def test_blaming_a_disk_that_has_room_earns_0(engine):
    task = rig.task(limits=Limits(disk_mb=2**24))
    blames = rig.attempt(rig.running(f'throw (IO.userError "{os.strerror(errno.ENOSPC)}")'))
    rig.assert_rejected(engine.kernel_grader().grade(task, blames), "compile_error", "No space left")


def test_an_engine_does_not_start_on_a_full_disk(disk):
    disk.fill()
    with Engine(TASKS) as engine, pytest.raises(SetupError, match="is full"):
        engine.start()


def test_grade_stops_when_scratch_space_fills_and_resumes(engine, disk, tmp_path):
    write_values(tasks := tmp_path / "tasks.jsonl", TASKS)
    rows = [{"task_id": "t", "proof": f"(fun x{n} => x{n}) trivial"} for n in range(12)]
    given = engine, read_tasks(tasks), write_jsonl(tmp_path / "attempts.jsonl", rows), tmp_path / "out.jsonl"

    class Fills(Observer):
        def advance(self):
            disk.fill()

    with pytest.raises(SetupError, match=r"is full.*run again to resume"):
        Batch(*given, Fills()).run()
    assert {verdict["reward"] for verdict in read_jsonl(given[-1])} == {1}
    disk.free()
    assert Batch(*given).run().resumed
    assert [verdict["reward"] for verdict in read_jsonl(given[-1])] == [1] * 12


def test_rollout_stops_when_scratch_space_fills_and_pays_for_no_reply_twice(engine, disk, tmp_path):
    with ScriptedJudge(lambda request: disk.fill() or "by trivial") as policy:
        with pytest.raises(SetupError, match="is full"):
            roll_out(engine, tmp_path, model="m", server=policy.url)
        disk.free()
        tally = roll_out(engine, tmp_path, model="m", server=policy.url)
    assert (tally.passed, tally.nulls, len(policy.requests)) == (1, 0, 1)


def test_a_full_out_file_is_named_and_the_run_resumes(disk, tmp_path):
    name = "out.parquet"
    write_values(tasks := tmp_path / "tasks.jsonl", TASKS)
    rows = [{"task_id": "t", "proof": f"ok {number}"} for number in range(200)]
    attempts = write_jsonl(tmp_path / "attempts.jsonl", rows)
    command = fake_engine.__file__, "grade", tasks, attempts, "--out", disk.inside / name
    disk.fill(leaving=16_384)
    full = disk.run(*command)
    assert full.returncode == 3
    assert f"cannot go on writing {disk.inside / name}: No space left on device" in full.stderr
    disk.free()
    resumed = disk.run(*command)
    assert resumed.returncode == 0 and "(200 checked in" not in resumed.stdout
    (copy := tmp_path / name).write_bytes((disk.path / name).read_bytes())
    assert [(each.row, each.reward) for each in load_verdicts(copy)] == [(n + 1, 1) for n in range(200)]


def test_a_full_run_folder_is_named_and_the_rollout_resumes(disk, tmp_path):
    task = {"id": "t", "kind": "informal", "problem": "Prove it.", "rubric": "7 for a proof."}
    tasks, out = write_jsonl(tmp_path / "tasks.jsonl", [task]), disk.inside / "run"
    with ScriptedJudge("By induction. " * 300) as policy, ScriptedJudge("Score: 7") as judge:
        command = "-m", "soundproof", "rollout", tasks, "--model", "m", "--base-url", policy.url, "-n", 12
        command += "--out", out, "--judge-base-url", judge.url, "--judge-no-key"
        disk.fill(leaving=32_768)
        full = disk.run(*command)
        assert full.returncode == 3
        assert f"cannot go on writing {out}: No space left on device" in full.stderr
        kept = (disk.path / "run/attempts.jsonl").read_bytes()
        disk.free()
        assert "12 of 12 graded samples passed, with 0 nulls" in disk.run(*command).stdout
    assert kept and (disk.path / "run/attempts.jsonl").read_bytes().startswith(kept)
