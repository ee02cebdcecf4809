import json
import pickle

import pytest

from soundproof import Attempt, Reason, Verdict, load_verdicts, write_values

ATTEMPT = Attempt(task_id="t", proof="")


def test_zero_or_null_follows_from_the_reason():
    rewards = {reason: Verdict.failed(ATTEMPT, reason, "").reward for reason in Reason}
    assert rewards["sorry"] == rewards["aborted"] == rewards["ungradable"] == 0
    assert rewards["broken_task"] is rewards["disputed"] is rewards["judge_refused"] is None


@pytest.mark.parametrize("name", ["verdicts.jsonl", "verdicts.parquet"])
def test_stored_reasons_open_whether_known_or_not(tmp_path, name):
    written = [Verdict(task_id="t", status="rejected", reward=0, reason=r) for r in ("sorry", "my_own")]
    write_values(tmp_path / name, written)
    known, other = load_verdicts(tmp_path / name)
    assert known.reason is Reason.SORRY
    assert other.reason == "my_own"


def test_a_reason_leaves_as_plain_text():
    verdict = pickle.loads(pickle.dumps(Verdict.failed(ATTEMPT, Reason.BROKEN_TASK, "")))
    assert verdict.reason is Reason.BROKEN_TASK
    assert type(verdict.model_dump()["reason"]) is str
    assert json.loads(verdict.model_dump_json())["reason"] == f"{verdict.reason}" == "broken_task"
