"""A server's limits, and its start and end."""

import asyncio
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx2
import pytest
from scripted_judge import Reply, ScriptedJudge
from serving import Server, clean_environment, events, eventually, result, serve_command, write_tasks

from soundproof import InputError
from soundproof.serve.run import bind

TASK = {"id": "t", "kind": "informal", "problem": "Prove it.", "rubric": "7 for a proof."}
LIMITS = ("--judge-concurrency", 1, "--max-queue", 1, "--max-body-mb", 0.1, "--max-episodes", 8)
KEY = "sk-operator-vole"


@pytest.fixture(scope="module")
def judge():
    with ScriptedJudge() as judge:
        yield judge


@pytest.fixture(scope="module")
def tasks(tmp_path_factory):
    return write_tasks(tmp_path_factory.mktemp("serve"), [TASK, {"id": "bad", "kind": "lean"}])


@pytest.fixture(scope="module")
def server(judge, tasks):
    with Server(tasks, *LIMITS, "--idle-timeout", 1, OPENAI_BASE_URL=judge.url, OPENAI_API_KEY=KEY) as server:
        yield server


@pytest.fixture
def release(judge):
    """The judge answers nothing until this is set."""
    event = threading.Event()
    judge.requests.clear()
    judge.reply = lambda request: Reply("Score: 7" if event.wait(60) else "")
    yield event
    event.set()


@contextmanager
def submitting(server, session):
    """A call whose connection is dropped at the end of the block. Gives the call's id."""
    body = {"name": "submit_proof", "input": {"proof": "Proof."}}
    with server.http.stream("POST", "/soundproof/call", json=body, headers=session) as response:
        lines = response.iter_lines()
        yield next(line for line in lines if line.startswith("data:")).split()[1]


def pending(server):
    return server.metric("soundproof_pending")


def test_a_bad_row_is_named_and_the_rest_are_served(server):
    assert "not served" in server.log() and "needs a `challenge`" in server.log()
    assert server.http.get("/v1/tasks").json()["total"] == 1


def test_a_full_queue_is_429_and_costs_an_episode_nothing(server, judge, release):
    with ThreadPoolExecutor() as threads:
        held = threads.submit(server.grade, ("t", "One."), ("t", "Two."))
        eventually(lambda: pending(server) == 2)
        session = server.episode("t")
        for refused in server.grade(("t", "Three.")), server.call(session, "Three."):
            assert refused.status_code == 429 and int(refused.headers["Retry-After"]) >= 1
        release.set()
        assert [verdict["reward"] for verdict in held.result().json()["verdicts"]] == [1, 1]
    assert result(server.call(session, "Four."))["output"]["reward"] == 1
    assert {request.headers["Authorization"] for request in judge.requests} == {f"Bearer {KEY}"}


def test_too_much_is_413(server):
    assert server.grade(("t", "x" * 2_000_000)).status_code == 413
    assert server.http.post("/v1/grade", content=(b" " * 50_000 for _ in range(9))).status_code == 413
    assert server.grade(*[("t", "x")] * 3).status_code == 413
    assert server.call({"X-Session-ID": "none"}, "x" * 200_000).status_code == 413


def test_an_oversized_proof_is_a_zero_and_not_a_lost_episode(server):
    async def run():
        async with (
            server.environment() as environment,
            environment.session(split="train", index=0) as session,
        ):
            return await session.call_tool("submit_proof", {"proof": "x" * 2_000_000})

    output = asyncio.run(run())
    assert (output.reward, output.finished, output.metadata["reason"]) == (0, True, "resource_limit")


def test_a_dropped_call_is_resumed_and_graded_once(server, judge, release):
    session = server.episode("t")
    with submitting(server, session) as call_id:
        eventually(lambda: judge.requests)
        assert result(server.call(session, "Another."))["reason"] == "episode_finished"
    release.set()
    for _ in range(2):
        assert result(server.call(session, "Proof.", task_id=call_id))["output"]["reward"] == 1
    assert len(judge.requests) == 1


def test_work_stops_when_its_client_goes_away(server, judge, release):
    import httpx2

    before = server.metric("soundproof_cancelled_total")
    with pytest.raises(httpx2.ReadTimeout):
        server.grade(("t", "One."), timeout=0.3)
    eventually(lambda: server.metric("soundproof_cancelled_total") == before + 1)
    session = server.episode("t")
    with submitting(server, session):
        server.http.post("/delete", headers=session)
        eventually(lambda: pending(server) == 0)
    asked, session = len(judge.requests), server.episode("t")
    with submitting(server, session) as call_id:
        # The judge takes one request at a time, so it gets this one only if the others were given up.
        eventually(lambda: len(judge.requests) > asked)
    eventually(lambda: pending(server) == 0)
    assert server.metric("soundproof_cancelled_total") == before + 3
    release.set()
    assert result(server.call(session, "Proof.", task_id=call_id))["output"]["reward"] == 1


def test_idle_episodes_expire_and_make_room(server):
    def create(number):
        body, headers = {"split": "train", "index": 0}, {"X-Session-ID": f"idle-{number}"}
        return server.http.post("/create", json=body, headers=headers).status_code

    def only_the_pinged_is_left():
        assert server.http.post("/ping", headers=pinged).status_code == 200
        return server.metric("soundproof_episodes") == 1

    pinged = server.episode("t")
    assert 429 in [create(number) for number in range(16)]
    eventually(only_the_pinged_is_left)
    assert server.call({"X-Session-ID": "idle-0"}, "Proof.").status_code == 404
    assert create(16) == 200


def test_a_web_page_cannot_use_a_server_without_a_token(server):
    assert server.grade(("t", "x"), headers={"Origin": "https://pages.example"}).status_code == 403
    assert server.http.get("/v1/tasks", headers={"Origin": server.url}).status_code == 200


def refuses_connections(server):
    try:
        server.http.get("/health")
    except httpx2.TransportError:
        return True
    return False


def test_sigterm_lets_grades_finish(judge, tasks, release):
    with (
        Server(tasks, "--judge-base-url", judge.url, "--judge-no-key", "--judge-concurrency", 1) as server,
        ThreadPoolExecutor() as pool,
    ):
        held = pool.submit(server.call, server.episode("t"), "Proof.")
        eventually(lambda: judge.requests)
        queued = pool.submit(server.grade, ("t", "One proof."), ("t", "Another."))
        eventually(lambda: pending(server) == 3)
        server.process.terminate()
        eventually(lambda: refuses_connections(server))
        release.set()
        assert [verdict["reward"] for verdict in queued.result().json()["verdicts"]] == [1, 1]
        assert result(held.result())["output"]["reward"] == 1
        assert server.process.wait(30) == 0
        assert "Traceback" not in server.log()


def test_what_outlasts_the_drain_is_told_so_and_gets_no_zero(judge, tasks, release):
    with (
        Server(tasks, "--judge-base-url", judge.url, "--judge-no-key", "--drain", 0) as server,
        ThreadPoolExecutor() as pool,
    ):
        call = pool.submit(server.call, server.episode("t"), "Proof.")
        batch = pool.submit(server.grade, ("t", "Another."))
        eventually(lambda: pending(server) == 2)
        server.process.terminate()
        assert events(call.result().text)[-1][0] == "error"
        assert batch.result().status_code == 503 and "send it again" in batch.result().text
        assert server.process.wait(30) == 0
        assert "Traceback" not in server.log()


def test_another_address_needs_a_token(tasks):
    command = serve_command(tasks, "--host", "0.0.0.0")
    done = subprocess.run(command, env=clean_environment(), capture_output=True, text=True, timeout=60)
    assert done.returncode == 2 and "SOUNDPROOF_TOKEN" in done.stderr and "--no-auth" in done.stderr


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError, match="in use"):
        bind("127.0.0.1", taken.getsockname()[1], loopback_only=True)
