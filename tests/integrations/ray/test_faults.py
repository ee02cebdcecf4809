"""What real nodes are slow or hard to make do. The actors are scripted, and no Ray is started."""

import pickle
import time
from concurrent.futures import CancelledError

import pytest
from scripted_policy import lean_task

from soundproof import Attempt, Engine, Limits, PartialCredit, Reason, SetupError, Verdict
from soundproof.cluster import backend, cluster
from soundproof.cluster.link import NodeLost
from soundproof.cluster.node import release
from soundproof.lean.settings import LeanSettings

TASK, ATTEMPT = lean_task("t", reference="HIDDEN"), Attempt(task_id="t", proof="rfl")
FACTS = {"Lean": "4.33.0", "the Lean options": "none", "the project build": "abc"}


class Scripted:
    """A node's facts, its resources, and what it does with a job."""

    def __init__(self, answer=None, resources=None, **facts):
        self.answer, self.resources = answer or Verdict.accepted(ATTEMPT), resources or {"CPU": 1}
        self.facts, self.jobs = FACTS | facts, []


@pytest.fixture
def engine_on(monkeypatch):
    def make(options=None, **nodes):
        class Link:
            def __init__(self, key, name, workers):
                self.node, self.name, self.workers, self.lost = nodes[key], name, workers, False

            def ask(self, method, *arguments, stop):
                if method == "start":
                    self.node.options = arguments
                return release() if method == "release" else self.node.facts

            def run(self, job, stop, free):
                self.node.jobs.append(pickle.dumps(job))
                if isinstance(self.node.answer, NodeLost):
                    self.lost = True
                    raise self.node.answer
                free()
                return self.node.answer

            def keep_up(self, stop):
                while not (stop() or self.lost):
                    time.sleep(0.01)
                raise NodeLost if self.lost else CancelledError

            wake = close = lambda self: None

        same = {"Alive": True, "NodeManagerAddress": "127.0.0.1"}
        table = [same | {"NodeID": k, "NodeName": k, "Resources": n.resources} for k, n in nodes.items()]
        monkeypatch.setattr(backend, "_connect", lambda _: None)
        monkeypatch.setattr(cluster.ray, "nodes", lambda: table)
        monkeypatch.setattr(cluster.ray, "is_initialized", lambda: True)
        monkeypatch.setattr(cluster, "Link", Link)
        monkeypatch.setattr(cluster, "_POLL_SECONDS", 0.01)
        return Engine([TASK], ray="auto", **options or {})

    return make


def test_another_toolchain_is_refused(engine_on):
    with engine_on(new=Scripted(), old=Scripted(Lean="4.20.0")) as engine, pytest.raises(SetupError) as error:
        engine.start()
    assert all(
        words in str(error.value) for words in ("node", "new (", "old (", "Lean 4.", "4.33.0", "4.20.0")
    )


def test_an_attempt_whose_node_is_always_lost_is_an_error(engine_on):
    with engine_on(only=(node := Scripted(NodeLost("gone")))) as engine:
        verdict = engine.grade(ATTEMPT)
    assert (verdict.status, verdict.reward, verdict.reason, len(node.jobs)) == (
        "error",
        None,
        "grader_fault",
        5,
    )


@pytest.mark.parametrize(
    "fault", [Verdict.failed(ATTEMPT, Reason.GRADER_FAULT, "no fork"), SetupError("no room")]
)
def test_a_nodes_own_fault_is_tried_elsewhere(engine_on, fault):
    with engine_on(bad=(bad := Scripted(fault, {"CPU": 8})), good=Scripted()) as engine:
        assert engine.grade(ATTEMPT).reward == 1
    assert len(bad.jobs) == 1


def test_a_fault_of_every_node_is_reported(engine_on):
    with (
        engine_on(a=Scripted(SetupError("no room"))) as engine,
        pytest.raises(SetupError, match=r"a \(.*no room"),
    ):
        engine.grade(ATTEMPT)


def test_marked_nodes_alone_are_used_and_get_no_reference(engine_on):
    plain, marked = Scripted(), Scripted(resources={"CPU": 8, "soundproof": 3})
    with engine_on(plain=plain, marked=marked) as engine:
        assert (engine.grade(ATTEMPT).reward, engine.workers) == (1, 3)
    assert (plain.jobs, [b"HIDDEN" in job for job in marked.jobs]) == ([], [False])


def test_options_reach_the_nodes(engine_on, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plain = {"workers": 5, "timeout": 7, "memory": 99, "sandbox": "namespaces", "credit": "partial"}
    paths = {"project": "lib", "comparator": "comparator", "external_kernel": ["bin/kernel", "a/b"]}
    with engine_on(plain | paths, only=(node := Scripted())) as engine:
        engine.start()
    limits, kernel = Limits(timeout=7, memory_mb=99), (f"{tmp_path}/bin/kernel", "a/b")
    lean = LeanSettings(tmp_path / "lib", 5, limits, "namespaces", "comparator", kernel)
    assert node.options == (lean, PartialCredit())


def test_an_empty_cluster(engine_on):
    with engine_on({"ray_wait": 0}) as engine, pytest.raises(SetupError, match="has no node with a CPU"):
        engine.start()
