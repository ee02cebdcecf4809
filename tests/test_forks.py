"""An engine that is forked or pickled after it has begun to grade, on real Lean."""

import gc
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

import lean_rig as rig
import pytest
from scripted_judge import ScriptedJudge

from soundproof import Attempt, Engine, Judge, SoundproofError, Task, write_values
from soundproof.core.per_process import PerProcess
from soundproof.integrations.shared import close_graders
from soundproof.integrations.trl import ProofReward
from soundproof.integrations.verl import compute_score
from soundproof.lean.forker import connections

TASKS = [rig.task(), Task(id="p", kind="informal", problem="Prove it.", rubric="7 for a proof.")]
GOOD, SORRY, PROSE = rig.attempt(), rig.attempt("by sorry"), Attempt(task_id="p", proof="It is so.")
FORK = multiprocessing.get_context("fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")


@pytest.fixture(scope="module")
def engine():
    with (
        ScriptedJudge("Score: 7") as judge,
        Engine(TASKS, workers=2, judge=Judge(base_url=judge.url, api_key="")) as engine,
    ):
        assert [each.reward for each in engine.grade_many([GOOD, PROSE])] == [1, 1]
        yield engine


def in_children(*calls):
    """What each call returns in a forked child of its own. They run at once."""
    pipes = [FORK.Pipe(duplex=False) for _ in calls]
    children = [
        FORK.Process(target=lambda call=call, out=out: out.send(call()), daemon=True)
        for call, (_, out) in zip(calls, pipes, strict=True)
    ]
    for child in children:
        child.start()
    results = [answer.recv() if answer.poll(240) else "no answer" for answer, _ in pipes]
    for child in children:
        child.join(240)
    return results


def test_two_children_of_a_busy_engine_get_their_own_verdicts_and_leave_it_alone(engine):
    def grade_and_close(attempt):
        with engine:
            rewards = [engine.grade(each).reward for each in (attempt, attempt, attempt, PROSE)]
        gc.collect()
        return rewards

    held = engine.submit(rig.attempt(rig.GATED))
    prover, parent = rig.announced(), rig.warm_of(engine).parent.process.pid
    with rig.pool_of(engine)._lock, engine._backends.lean.get().scheduler._changed:
        rewards = in_children(lambda: grade_and_close(GOOD), lambda: grade_and_close(SORRY))
    assert rewards == [[1, 1, 1, 1], [0, 0, 0, 1]]
    assert all(map(rig.is_running, (prover, parent)))
    rig.open_gate(prover)
    assert [each.reward for each in (held.result(), *engine.grade_many([SORRY, PROSE]))] == [1, 0, 1]


def test_a_spawned_child_grades_with_a_pickled_engine(engine):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        verdicts = pool.apply(engine.grade_many, [[GOOD, SORRY, PROSE]])
    assert [each.reward for each in verdicts] == [1, 0, 1]
    assert verdicts[0].digest == engine.digest(GOOD)


def test_a_copy_that_is_dropped_ends_its_own_workers_only(engine):
    reward = pickle.loads(pickle.dumps(ProofReward(engine, sampler=True)))
    assert reward(completions=[GOOD.proof, SORRY.proof], task_id=["t", "t"]) == [1, 0]
    theirs, ours = (rig.warm_of(each).parent.process.pid for each in (reward.grader, engine))
    del reward
    gc.collect()
    rig.wait_for(lambda: not rig.is_running(theirs))
    assert rig.is_running(ours)


def test_a_copy_keeps_its_paths_and_a_closed_engine_stays_closed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Engine(TASKS, project="library", timeout=5, credit="partial") as original:
        pass
    monkeypatch.chdir("/")
    copy = pickle.loads(pickle.dumps(original))
    assert (copy.project, copy.tasks) == (tmp_path / "library", original.tasks)
    with pytest.raises(SoundproofError, match="closed"):
        copy.grade(GOOD)


def test_verls_reward_function_works_in_a_child(tmp_path):
    def score(attempt):
        return compute_score("", attempt.proof, "t", source=str(tmp_path / "tasks.jsonl"))["score"]

    write_values(tmp_path / "tasks.jsonl", TASKS[:1])
    try:
        assert (score(GOOD), in_children(lambda: score(SORRY)), score(GOOD)) == (1, [0], 1)
    finally:
        close_graders()


_OUTLIVED = """
import os, sys
import lean_rig as rig
from soundproof import Engine

engine = Engine([rig.task()], workers=1)
rig.grade(engine)
warm = rig.warm_of(engine)
workers = [process.pid for process in (warm.parent.process, *warm.judges)]
if not (child := os.fork()):
    sys.exit()  # It runs every exit hook and finalizer.
os.waitpid(child, 0)
assert all(map(rig.is_running, workers)) and rig.grade(engine, "trivial").reward == 1
if child := os.fork():
    print(child, *workers, flush=True)
sys.stdin.read()
"""


def test_workers_survive_a_childs_exit_and_die_with_their_owner_while_a_child_lives():
    paths = os.pathsep.join([str(Path(rig.__file__).parent), *sys.path])
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    command = [sys.executable, "-c", _OUTLIVED]
    with subprocess.Popen(command, env=os.environ | {"PYTHONPATH": paths}, **pipes) as owner:
        child, *workers = map(int, owner.stdout.readline().split())
        os.kill(owner.pid, signal.SIGKILL)
        assert workers
        rig.wait_for(lambda: not any(map(rig.is_running, workers)))
        assert rig.is_running(child)


def test_a_child_holds_no_connection_of_a_worker_that_is_being_started():
    with ExitStack() as ours, ExitStack() as theirs:
        channel, *ends = connections(ours, theirs)
        held = in_children(
            lambda: {str(Path(f"/proc/self/fd/{n}").readlink()) for n in (channel.fileno(), *ends)}
        )
        assert held == [{os.devnull}]
    with Path(__file__).open() as reusing_a_number:
        assert in_children(lambda: reusing_a_number.read(3)) == ['"""']


def test_a_fork_waits_for_a_value_that_another_thread_is_making():
    begun, forking = threading.Event(), threading.Event()
    value = PerProcess(lambda: begun.set() or (forking.wait(120) and os.getpid()))
    (maker := threading.Thread(target=value.get)).start()
    begun.wait(120)
    threading.Timer(0.05, forking.set).start()
    assert in_children(lambda: value.get() == os.getpid()) == [True]
    maker.join()
    assert value.get() == os.getpid()
