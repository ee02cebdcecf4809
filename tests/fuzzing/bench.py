"""The real prover and the real judge, with the bytes between them in the caller's hands."""

from contextlib import contextmanager
from unittest.mock import patch

from soundproof import Limits, Task
from soundproof.kernel.challenge import Challenges
from soundproof.kernel.judge import decide
from soundproof.lean.report import compile_text
from soundproof.text.lean import split_header

LIMITS = Limits()


def never():
    return False


class Bench:
    """A challenge with a judge of its own. Nothing is retried, so a crash fails the test."""

    def __init__(self, pool, warm, challenge, judge):
        self.pool, self.warm, self.challenge, self.judge = pool, warm, challenge, judge

    def prove(self, source):
        with self.pool.child(self.warm, LIMITS, never) as prover:
            report, hand_over = compile_text(prover, "prover", split_header(source)[1], LIMITS, ["goal"])
        assert not report.failure, report.errors()
        return hand_over

    def decide(self, hand_over, limits=LIMITS):
        self.judge.watch(limits)
        # The grader drops a judge that has seen forged terms. This one must survive them.
        with patch.object(self.judge, "close"):
            return decide(self.judge, self.challenge, hand_over)


@contextmanager
def bench_for(grade, source, **fields):
    pool = grade.grader.pool
    challenge = Challenges(pool).get(Task(id="t", kind="lean", challenge=source, **fields), LIMITS, never)
    with pool.lease(challenge.start, LIMITS, never) as warm, pool.judge(warm, LIMITS, never) as judge:
        yield Bench(pool, warm, challenge, judge)
