"""The rules of an episode, with a grader whose work the test settles."""

import pytest

from soundproof import Attempt, Reason, Verdict
from soundproof.core.futures import cancellable
from soundproof.session.session import Session, ToolRefused
from soundproof.session.tools import TOOLS

SUBMIT, CHECK = TOOLS
ATTEMPT = Attempt(task_id="t", proof="")


class Scripted:
    def __init__(self):
        self.work, self.episodes, self.ended = [], set(), []

    def submit(self, attempt, secrets=None):
        self.work.append(cancellable())
        return self.work[-1]

    def submit_check(self, attempt, episode):
        self.episodes.add(episode)
        return self.submit(attempt)

    def end_episode(self, task_id, episode):
        self.ended.append(episode)


@pytest.fixture
def grader():
    return Scripted()


def refusal(session, tool, given):
    with pytest.raises(ToolRefused) as refused:
        session.call(tool, given)
    return refused.value.cause


def test_a_null_earns_the_same_proof_another_try_and_a_zero_does_not(grader):
    session = Session(grader, "t")
    for reason in (Reason.GRADER_FAULT, Reason.SORRY):
        answer = session.call(SUBMIT, {"proof": "one"})
        grader.work[-1].set_result(Verdict.failed(ATTEMPT, reason, ""))
        assert answer.result(0).verdict.reason == reason
        assert {refusal(session, tool, {"proof": "two"}) for tool in TOOLS} == {"episode_finished"}
    assert session.submit("one").result(0).reward == 0
    assert len(grader.work) == 2


@pytest.mark.parametrize("given", [None, "by omega", {}, {"proof": 1}, {"proof": None}])
def test_bad_input_costs_neither_a_call_nor_the_submission(grader, given):
    session = Session(grader, "t", max_calls=1)
    assert {refusal(session, tool, given) for tool in TOOLS} == {"input_validation"}
    for tool in (CHECK, SUBMIT):
        assert not session.call(tool, {"proof": "\ud800"}).done()


def test_the_budget_bounds_checks_and_never_the_submission(grader):
    session = Session(grader, "t", max_calls=0)
    assert "No checks are left" in session.call(CHECK, {"proof": ""}).result(0).text
    session.call(SUBMIT, {"proof": ""})
    assert len(grader.work) == 1


def test_closing_stops_the_work_and_frees_the_one_prover(grader):
    with Session(grader, "t") as session:
        answers = [session.call(CHECK, {"proof": proof}) for proof in "ab"]
    assert all(each.cancelled() for each in (*answers, *grader.work))
    assert grader.ended == [*grader.episodes]
