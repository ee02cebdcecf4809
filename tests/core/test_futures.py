from concurrent.futures import wait

import pytest

from soundproof.core.futures import cancellable, completed, then


def test_a_step_may_give_a_value_or_a_further_future():
    first, second = cancellable(), cancellable()
    chained = then(then(first, lambda n: n + 1), lambda n: then(second, lambda m: (n, m)))
    first.set_result(1)
    assert not chained.done()
    second.set_result(5)
    assert chained.result(0) == (2, 5)


@pytest.mark.parametrize("stage", [0, 1])
@pytest.mark.parametrize("from_the_end", [True, False])
def test_a_cancellation_travels_both_ways_and_wakes_waiters(stage, from_the_end):
    stages = cancellable(), cancellable()
    chained = then(stages[0], lambda _: stages[1])
    if stage:
        stages[0].set_result(None)
    assert (chained if from_the_end else stages[stage]).cancel()
    assert wait([chained, stages[stage]], 0).done == {chained, stages[stage]}


def test_an_error_in_a_step_reaches_the_end():
    with pytest.raises(ZeroDivisionError):
        then(then(completed(0), lambda n: 1 / n), str).result(0)
