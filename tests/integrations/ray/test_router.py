"""Routing, with names for nodes and no Ray."""

import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor

import pytest
from serving import eventually

from soundproof.cluster.router import Need, Router

FOREVER = 1e9


def need(key, kind="header", kept=8, patience=FOREVER):
    return Need(kind, key, kept, patience)


def router_of(**places):
    router = Router()
    for name, count in places.items():
        router.add(name, count)
    return router


def take(router, *needs, avoid=()):
    """Raises `CancelledError` unless a place is to be had at once."""
    return router.take(needs, lambda: True, avoid)


def visit(router, *needs, avoid=()):
    router.give_back(node := take(router, *needs, avoid=avoid))
    return node


def test_a_job_goes_to_the_node_that_has_its_imports():
    router = router_of(a=1, b=1)
    homes = {key: take(router, need(key)) for key in "xy"}
    for node in "ab":
        router.give_back(node)
    assert sorted(homes.values()) == ["a", "b"]
    assert [visit(router, need(key)) for key in "yxxy"] == [homes[key] for key in "yxxy"]


def test_a_job_waits_for_its_node_only_as_long_as_its_patience():
    router = router_of(a=1, b=1)
    home = take(router, need("x"))
    with pytest.raises(CancelledError):
        take(router, need("x"))
    assert router.take([need("x", patience=0.3)], lambda: False) != home


def test_many_short_waits_bring_an_idle_node_in():
    router, used = router_of(a=1, b=1), set()
    node = take(router, need("x"))
    for _ in range(50):
        threading.Timer(0.01, router.give_back, [node]).start()
        used.add(node := router.take([need("x", patience=0.3)], lambda: False))
    assert used == {"a", "b"}


def test_an_episode_stays_on_its_node_though_another_has_the_imports():
    router = router_of(a=1, b=3)
    episode = need("e", "episode"), need("x", patience=0)
    assert visit(router, *episode, avoid=["b"]) == "a"
    assert visit(router, need("x"), avoid=["a"]) == "b"
    assert visit(router, need("x")) == "b"
    assert visit(router, *episode) == "a"
    router.remove("a")
    assert visit(router, *episode) == "b"


def test_a_busy_node_takes_its_own_work_before_older_work_of_another():
    router, done = router_of(a=1, b=1), threading.Event()
    assert [take(router, need(key)) for key in "xy"] == ["a", "b"]
    with ThreadPoolExecutor(2) as threads:
        try:
            jobs = []
            for key in "yx":
                jobs.append(threads.submit(router.take, [need(key, patience=1e-9)], done.is_set))
                eventually(lambda: len(router._waiting) == len(jobs))
            router.give_back("a")
            router.give_back("b")
            assert [job.result(20) for job in jobs] == ["b", "a"]
        finally:
            done.set()


def test_what_a_node_has_dropped_no_longer_draws_work_to_it():
    router = router_of(a=1, b=1)
    for key in "xyz":
        assert visit(router, need(key, kept=2), avoid=["b"]) == "a"
    assert take(router, need("z", kept=2)) == "a"
    assert take(router, need("x", kept=2)) == "b"


def test_a_node_to_avoid_is_used_only_if_there_is_no_other():
    router = router_of(a=1, b=1)
    assert take(router, avoid=["a"]) == "b"
    with pytest.raises(CancelledError):
        take(router, avoid=["a"])
    router.remove("b")
    router.give_back("b")
    assert take(router, avoid=["a"]) == "a"
