"""The order in which waiting work runs. Jobs wait at gates, so no test depends on time."""

import threading
from functools import partial

import lean_rig as rig
import pytest
from fake_engine import read_jsonl, write_jsonl

from soundproof import Engine, write_values
from soundproof.core.observer import Observer
from soundproof.lean.parent import Parent
from soundproof.runs.batch import Batch
from soundproof.scheduler import MAX_OVERTAKES, MAX_POSTPONEMENTS, Preparation, Scheduler, on_behalf_of
from soundproof.tasks import read_tasks

PATIENCE = 120


class Gate:
    """A job that runs until it is opened."""

    def __init__(self):
        self.reached, self.opened = threading.Event(), threading.Event()

    def __call__(self):
        self.reached.set()
        assert self.opened.wait(PATIENCE)


def hold(scheduler):
    scheduler.submit(gate := Gate())
    assert gate.reached.wait(PATIENCE)
    return gate


def order_of(jobs, warm=()):
    """The names of `jobs`, each (client, header, name), as one worker runs them once all are waiting."""
    scheduler, order = Scheduler(1, lambda: warm), []
    gate = hold(scheduler)
    for client, header, name in jobs:
        with on_behalf_of(client):
            scheduler.submit(partial(order.append, name), header)
    gate.opened.set()
    scheduler.shutdown()
    return order


def test_one_clients_jobs_run_in_order():
    assert order_of([(None, n % 3, n) for n in range(20)]) == list(range(20))


def test_clients_take_turns():
    jobs = [(client, "h", client) for client in "aaaaabbc"]
    assert "".join(order_of(jobs)) == "abcabaaa"


def test_warm_headers_go_first_but_take_no_other_clients_turn():
    jobs = [("a", "cold", 1), ("a", "warm", 2), ("a", "warm", 3), ("b", "cold", 4)]
    assert order_of(jobs, {"warm"}) == [2, 4, 3, 1]


def test_a_cold_header_is_not_starved():
    order = order_of([(None, "cold", "cold")] * 2 + [(None, "warm", "warm")] * 100, {"warm"})
    assert order[: 2 * MAX_OVERTAKES + 2] == (["warm"] * MAX_OVERTAKES + ["cold"]) * 2


def test_slow_jobs_take_only_their_clients_share_of_the_workers():
    scheduler, order = Scheduler(2), []
    with on_behalf_of("slow"):
        first, second = hold(scheduler), hold(scheduler)
        scheduler.submit(partial(order.append, "slow"))
    with on_behalf_of("quick"):
        for number in range(5):
            scheduler.submit(partial(order.append, number))
    with on_behalf_of("slow"):
        last = scheduler.submit(partial(order.append, "slow"))
    first.opened.set()
    last.result(PATIENCE)
    second.opened.set()
    scheduler.shutdown()
    assert order == [0, 1, 2, 3, 4, "slow", "slow"]


def test_no_more_jobs_run_than_there_are_workers():
    scheduler = Scheduler(3)
    gates = [hold(scheduler) for _ in range(3)]
    cancelled, failing = scheduler.submit(pytest.fail), scheduler.submit(lambda: 1 / 0)
    assert cancelled.cancel()
    for gate in gates:
        gate.opened.set()
    scheduler.shutdown()
    assert isinstance(failing.exception(0), ZeroDivisionError)


def test_an_added_worker_takes_waiting_work():
    scheduler = Scheduler(1)
    gate, waiting = hold(scheduler), scheduler.submit(lambda: "done")
    scheduler.resize(2)
    assert waiting.result(PATIENCE) == "done"
    gate.opened.set()


def test_jobs_that_wait_for_a_preparation_leave_their_worker_and_keep_their_place():
    scheduler, importing, order = Scheduler(1), Preparation(), []

    def needs_it(name):
        with importing:
            order.append(name)

    with importing:
        for number in range(3):
            scheduler.submit(partial(needs_it, number))
        gate = hold(scheduler)
        scheduler.submit(partial(order.append, "later"))
    gate.opened.set()
    scheduler.shutdown()
    assert order == [0, 1, 2, "later"]


def test_a_job_is_not_postponed_for_ever():
    scheduler, tries = Scheduler(1), []

    def unlucky():
        tries.append(taken := Preparation())
        taken.__enter__()
        # Free again only once this job has been put off, or has begun to wait.
        taken.when_free = lambda resume: resume()
        if len(tries) > MAX_POSTPONEMENTS:
            threading.Timer(0.01, taken.__exit__).start()
        with taken:
            return len(tries)

    assert scheduler.submit(unlucky).result(PATIENCE) == MAX_POSTPONEMENTS + 1


COLD = "import Std.Data.HashMap\n"
TASKS = [rig.task(), rig.task("cold", COLD + rig.CHALLENGE), rig.task("cold too", f"{COLD}\n{rig.CHALLENGE}")]


@pytest.fixture(scope="module")
def engine():
    with Engine(TASKS, workers=2) as engine:
        rig.assert_accepted(rig.grade(engine))
        yield engine


@pytest.fixture
def importing(monkeypatch):
    """Every import waits at this gate."""
    gate, start = Gate(), Parent.start
    monkeypatch.setattr(Parent, "start", lambda *given: gate() or start(*given))
    yield gate
    gate.opened.set()


def test_one_worker_imports_while_the_other_grades(engine, importing):
    first = engine.submit(rig.attempt(task_id="cold"))
    assert importing.reached.wait(PATIENCE)
    cold = [engine.submit(rig.attempt(task_id=name)) for name in ("cold", "cold too")]
    snippet = engine.submit_snippet(COLD + rig.PROOF, 60)
    for _ in range(2):
        rig.wait_for(lambda: engine._backends.lean.get().scheduler._postponed == 3)
        rig.assert_accepted(engine.submit(rig.attempt()).result(PATIENCE))
    assert first.cancel()
    importing.opened.set()
    for each in cold:
        rig.assert_accepted(each.result(PATIENCE))
    assert not snippet.result(PATIENCE).transcript.failed


def test_the_engine_knows_which_attempts_are_warm(engine):
    other = rig.task("other", f"import Std.Data.TreeMap\n{rig.CHALLENGE}")
    warm = engine._backends.lean.get().warm_headers()
    assert [engine._backends.lean.get().header_of(task) in warm for task in (TASKS[0], other)] == [
        True,
        False,
    ]


def test_closing_ends_attempts_that_wait_for_an_import(importing):
    importing.opened.set()
    with Engine(TASKS, workers=2) as engine:
        engine.start()
        importing.opened.clear()
        waiting = [engine.submit(rig.attempt()) for _ in range(3)]
        rig.wait_for(lambda: engine._backends.lean.get().scheduler._postponed == 2)
        engine._backends.lean.get().closed = True
        importing.opened.set()
    assert all(each.done() for each in waiting)
    assert sum(each.cancelled() for each in waiting) >= 2


def test_grade_goes_past_a_slow_attempt(engine, tmp_path):
    rows, out = 40, tmp_path / "out.jsonl"
    proofs = [rig.GATED, *(f"{rig.PROOF} -- {number}" for number in range(rows))]
    attempts = write_jsonl(tmp_path / "attempts.jsonl", [{"task_id": "t", "proof": each} for each in proofs])
    write_values(tmp_path / "tasks.jsonl", TASKS)

    class OpensAtTheEnd(Observer):
        def advance(self):
            if len(read_jsonl(out)) == rows:
                rig.open_gate(rig.announced())

    Batch(engine, read_tasks(tmp_path / "tasks.jsonl"), attempts, out, OpensAtTheEnd()).run()
    assert [(each["row"], each["reward"]) for each in read_jsonl(out)][rows:] == [(1, 1)]
