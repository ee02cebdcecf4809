"""Which warm parents the pool keeps, and that many threads can share it."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import lean_rig as rig
import pytest
from lean_rig import assert_accepted, grade

from soundproof import Engine
from soundproof.lean import parent as parent_module
from soundproof.lean.parent import Parent

# Small headers, since each one starts a parent.
MODULES = ["Init.Notation", "Init.Coe", "Init.Tactics", "Init.SizeOf"]


def under(module):
    return rig.task(module, f"prelude\nimport {module}\n{rig.CHALLENGE}")


def kept(engine):
    """The tasks' parents, least recently used first."""
    return [str(s.header.imports[-1]) for s, warm in rig.pool_of(engine)._warm.items() if not warm.guest]


def workers(engine):
    warms = rig.pool_of(engine)._warm.values()
    return {process.pid for warm in warms for process in (warm.parent.process, *warm.judges)}


@pytest.fixture
def running_now():
    """The processes that were started since the test began and still run."""
    others = set(rig.descendants(os.getpid()))
    return lambda: set(filter(rig.is_running, rig.descendants(os.getpid()))) - others


@pytest.fixture
def starts(monkeypatch):
    """The headers that parents have been started for."""
    headers, start = [], Parent.start

    def counting(program, project, header, *rest):
        headers.extend(header.imports[-1:])
        return start(program, project, header, *rest)

    monkeypatch.setattr(Parent, "start", counting)
    return headers


def test_attempts_own_headers_never_evict_a_tasks_parent(starts, running_now):
    with Engine([under("Init.Coe"), under("Init.Notation")]) as engine:
        for task_id in engine.tasks:
            assert_accepted(grade(engine, task_id=task_id))
        pool, of_tasks = rig.pool_of(engine), workers(engine)
        pool.budget = sum(warm.size for warm in pool._warm.values())
        for module in ("Init.Tactics", "Init.SizeOf", "Init.Core", "Init.Core"):
            assert_accepted(grade(engine, f"import {module}\n{rig.PROOF}", "Init.Coe"))
        assert len(starts) == 5
        assert sum(warm.guest for warm in pool._warm.values()) == 1
        assert of_tasks < workers(engine)
        rig.wait_for(lambda: running_now() == workers(engine))


def test_attempts_that_take_turns_at_adding_imports_load_each_header_once(starts):
    with Engine([under("Init.Coe")]) as engine:
        for module in ("Init.Tactics", "Init.SizeOf", "Init.Core", "Init.Prelude") * 2:
            assert_accepted(grade(engine, f"import {module}\n{rig.PROOF}", "Init.Coe"))
    # The task's header has `Init.Prelude` already.
    assert list(map(str, starts)) == ["Init.Coe", "Init.Tactics", "Init.SizeOf", "Init.Core"]


def test_forks_that_wait_for_each_other_get_a_copy_of_the_parent(monkeypatch, running_now):
    monkeypatch.setattr(parent_module, "_SLOW_TO_FORK", 0)
    with Engine([under("Init.Coe")], workers=8) as engine:
        assert_accepted(grade(engine, task_id="Init.Coe"))
        parent = rig.warm_of(engine, "Init.Coe").parent
        os.kill(parent.process.pid, signal.SIGSTOP)
        attempts = [
            rig.attempt(f"theorem goal : True := (fun x{i} => x{i}) .intro", "Init.Coe") for i in range(16)
        ]
        assert {verdict.reward for verdict in engine.grade_many(attempts)} == {1}
        assert len(parent._forkers) > 1
    rig.wait_for(lambda: not running_now())


def test_the_budget_evicts_the_least_recently_used(running_now):
    first, second, third, _ = MODULES
    with Engine(map(under, MODULES)) as engine:
        for task_id in (first, second, first):
            assert_accepted(grade(engine, task_id=task_id))
        pool = rig.pool_of(engine)
        pool.budget = int(2.5 * max(warm.size for warm in pool._warm.values()))
        assert_accepted(grade(engine, task_id=third))
        assert kept(engine) == [first, third]
        assert_accepted(grade(engine, task_id=second))
        assert kept(engine) == [third, second]
        pool.budget = 0
        assert_accepted(grade(engine, task_id=second))
        assert kept(engine) == [second]
        rig.wait_for(lambda: running_now() == workers(engine))


def test_a_parent_in_use_is_never_evicted():
    with Engine([rig.task(context="def given := 1"), *map(under, MODULES[:2])], workers=2) as engine:
        rig.pool_of(engine).budget = 0
        waiting = engine.submit(rig.attempt(rig.GATED))
        prover = rig.announced()
        for task_id in MODULES[:2]:
            assert_accepted(grade(engine, task_id=task_id))
        rig.open_gate(prover)
        assert_accepted(waiting.result())


@pytest.mark.parametrize(("budget", "count"), [(2**40, 96), (0, 32)], ids=["roomy", "evicting"])
def test_many_threads_get_their_own_verdicts(starts, running_now, budget, count):
    header = "prelude\nimport Init.Notation\n"
    tasks = [under("Init.Coe"), under("Init.Notation")]
    tasks += [rig.task(f"context {i}", context=f"{header}def given{i} := True") for i in range(2)]

    def check(index):
        wrong = index % 3 == 0
        proof = f"theorem goal : True := {f'missing{index}x' if wrong else '.intro'}"
        verdict = grade(engine, proof, tasks[index % len(tasks)].id)
        assert verdict.reason == ("compile_error" if wrong else None), verdict.message
        assert not wrong or f"missing{index}x" in verdict.message

    with Engine(tasks, workers=12) as engine, ThreadPoolExecutor(24) as threads:
        rig.pool_of(engine).budget = budget
        list(threads.map(check, range(count)))
        assert not budget or len(starts) == 2
        rig.wait_for(lambda: running_now() == workers(engine))
    rig.wait_for(lambda: not running_now())
