"""Clients share a server's workers and its queue, on every route."""

import threading
from concurrent.futures import ThreadPoolExecutor

import lean_rig as rig
import pytest
from fastapi.testclient import TestClient
from serving import eventually

from soundproof import Engine, Verdict
from soundproof.kernel.backend import KernelBackend
from soundproof.kernel.snippet.transcript import Checked
from soundproof.serve import ServerLimits
from soundproof.serve.app import create_app


class Recorder:
    """Stands in for the kernel grader. It notes each proof, and finishes none until `release` is set."""

    def __init__(self):
        self.order, self.release = [], threading.Event()

    def grade(self, task, attempt, *rest):
        self.check_snippet(attempt.proof)
        return Verdict.accepted(attempt)

    def check_snippet(self, source, *rest, **more):
        self.order.append(source)
        assert self.release.wait(60)
        return Checked.refused("no")


@pytest.fixture
def rigged(monkeypatch):
    recorder = Recorder()
    monkeypatch.setattr(KernelBackend, "grader", lambda self: recorder)
    monkeypatch.setattr(Engine, "digest", lambda self, attempt, strict: "")
    with Engine([rig.task()], workers=1) as engine, ThreadPoolExecutor(8) as threads:
        app = create_app(engine, limits=ServerLimits(max_queue=5))

        async def from_address(scope, receive, send):
            address = dict(scope.get("headers", ())).get(b"address", b"").decode()
            await app(scope | {"client": (address, id(scope))}, receive, send)

        with TestClient(from_address) as http:
            yield http, recorder, threads, engine._backends.lean.get().scheduler
            recorder.release.set()
            # Closing the client under open requests can hang it.
            threads.shutdown()


def waiting(scheduler):
    with scheduler._changed:
        return sum(len(lane) for backlog in scheduler._backlogs.values() for lane in backlog.lanes.values())


def grade(http, headers, *proofs):
    attempts = [{"task_id": "t", "proof": proof} for proof in proofs]
    return http.post("/v1/grade", json={"attempts": attempts}, headers=headers)


def check(http, headers, proof):
    return http.post("/v1/check", json={"attempt": {"task_id": "t", "proof": proof}}, headers=headers)


def kimina(http, headers, proof):
    return http.post("/api/check", json={"snippets": [{"id": "s", "code": proof}]}, headers=headers)


def episode(http, headers, proof):
    headers = headers | {"X-Session-ID": "session"}
    http.post("/create", json={"task_spec": {"id": "t"}}, headers=headers)
    return http.post("/call", json={"name": "submit_proof", "input": {"proof": proof}}, headers=headers)


@pytest.mark.parametrize("name", ["address", "X-Client-ID"])
@pytest.mark.parametrize("route", [grade, check, kimina, episode])
def test_a_batch_that_fills_the_queue_holds_up_no_other_client(rigged, route, name):
    http, recorder, threads, scheduler = rigged
    batch = threads.submit(grade, http, {name: "big"}, *"abcdef")
    eventually(lambda: recorder.order and waiting(scheduler) == 5)
    assert grade(http, {name: "big"}, "g").status_code == 429
    single = threads.submit(route, http, {name: "small"}, "!")
    eventually(lambda: waiting(scheduler) == 6)
    recorder.release.set()
    assert (batch.result().status_code, single.result().status_code) == (200, 200)
    assert "".join(recorder.order) == "ab!cdef"


def test_many_clients_cannot_swell_the_queue_without_bound(rigged):
    http, recorder, threads, scheduler = rigged
    admitted = 0
    for client, proofs in enumerate(["abcdef", "ghi", "jk", "l"]):
        threads.submit(grade, http, {"address": str(client)}, *proofs)
        admitted += len(proofs)
        eventually(lambda: recorder.order and waiting(scheduler) == admitted - 1)  # noqa: B023
    assert grade(http, {"address": "last"}, "m").status_code == 429
