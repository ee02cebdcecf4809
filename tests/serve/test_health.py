"""`/health` follows whether Lean can grade, and SIGTERM ends a server whatever its workers do."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import lean_rig as rig
from fastapi.testclient import TestClient
from serving import Server, eventually, write_tasks

from soundproof import Engine, Task
from soundproof.kernel import backend
from soundproof.lean import disk
from soundproof.serve import health
from soundproof.serve.app import create_app


def status(http):
    answers = {(each.status_code, each.json()["status"]) for each in map(http.get, ("/health", "/"))}
    return answers.pop() if len(answers) == 1 else None


def test_health_fails_while_nothing_can_be_graded_and_recovers_by_itself(monkeypatch):
    def full(*_):
        raise disk.DiskFull("0 MB free")

    monkeypatch.setattr(backend, "_HEALTHY_SECONDS", 0)
    monkeypatch.setattr(health, "_ANSWER_SECONDS", 120)
    with Engine([rig.task()], workers=1) as engine, TestClient(create_app(engine)) as http:
        engine.submit(rig.attempt(rig.GATED))
        rig.announced()
        assert status(http) == (200, "ok"), "a busy worker is no fault"
        with monkeypatch.context() as patch:
            patch.setattr(disk, "require_room", full)
            assert status(http) == (503, "unavailable")
        eventually(lambda: status(http) == (200, "ok"), 120)
        engine.close()
        assert status(http) == (503, "unavailable")


def test_health_needs_lean_only_for_lean_tasks(tmp_path):
    for task, code in ((rig.task(), 503), (Task(id="p", kind="informal", problem="Prove it."), 200)):
        with Engine([task], project=tmp_path) as engine, TestClient(create_app(engine)) as http:
            assert http.get("/health").status_code == code


def test_sigterm_ends_a_server_whose_workers_are_all_stopped(tmp_path):
    tasks = write_tasks(tmp_path, [rig.task().model_dump(mode="json")])
    with Server(tasks, "--drain", 0) as server, ThreadPoolExecutor(1) as thread:
        answer = thread.submit(server.grade, ("t", rig.GATED))
        rig.announced(server.process.pid)
        for pid in (workers := rig.descendants(server.process.pid)):
            os.kill(pid, signal.SIGSTOP)
        server.process.terminate()
        assert (answer.result(120).status_code, server.process.wait(120)) == (503, 0)
    rig.wait_for(lambda: not any(map(rig.is_running, workers)))
