"""What TRL and verl hand to a reward function, written by hand, so that neither need be installed."""

import re
from types import SimpleNamespace

import pytest
from scripted_judge import ScriptedJudge

from soundproof import Engine, Judge, Task, write_values
from soundproof.integrations.trl import ProofReward
from soundproof.integrations.verl import compute_score

TASK = Task(id="t", kind="informal", problem="Prove it.", rubric="Steps.")
CHAT = [{"role": "user", "content": "Prove it."}]


class Trainer:
    """Its tokens are strings, and its chat template opens the reasoning unless told not to."""

    def __init__(self, **template_options):
        self.processing_class, self.args = self, SimpleNamespace(chat_template_kwargs=template_options)

    def decode(self, ids, skip_special_tokens):
        return "".join(each for each in ids if not (skip_special_tokens and re.match(r"\[|<stop>", each)))

    def apply_chat_template(self, chat, tokenize, add_generation_prompt, enable_thinking=True):
        return chat[0]["content"] + "<think>\n" * enable_thinking

    def log_metric(self, name, value):
        pass


@pytest.fixture(scope="module")
def judge():
    with ScriptedJudge(lambda request: f"Score: {3 if 'Hmm' in request.prompt else 7}") as server:
        yield server


@pytest.fixture(scope="module")
def reward(judge):
    with Engine([TASK], judge=Judge(base_url=judge.url, api_key="")) as engine:
        yield ProofReward(engine)


@pytest.mark.parametrize(
    ("thinking", "ids", "field", "expected"),
    [
        (True, ["Hmm"], "content", 0),
        (True, ["Hmm", "</think>", "Proof"], "content", 1),
        (True, ["Proof", "<stop>"], "content", 1),
        (True, ["Hmm"], "reasoning_content", 0),
        (True, ["Proof", "<stop>"], "reasoning_content", 1),
        (False, ["Proof"], "content", 1),
        (False, ["[THINK]", "Hmm"], "content", 0),
        (False, ["[THINK]", "Hmm", "[/THINK]", "Proof", "<stop>"], "content", 1),
    ],
)
def test_trl_grades_no_reasoning(reward, thinking, ids, field, expected):
    trainer = Trainer(enable_thinking=thinking)
    message = {"role": "assistant", field: trainer.decode(ids, skip_special_tokens=True)}
    given = {"prompts": [CHAT], "completion_ids": [ids], "log_metric": trainer.log_metric}
    assert reward(completions=[[message]], task_id=["t"], **given) == [expected]


def test_trl_sees_reasoning_that_a_text_prompt_opens(reward):
    prompts = ["Prove it.<think>\n"] * 2 + ["Prove it."]
    assert reward(completions=["Hmm", "Hmm</think>Proof", "Proof"], prompts=prompts, task_id="ttt") == [
        0,
        1,
        1,
    ]


def test_verl_grades_no_reasoning(judge, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    write_values(tasks := tmp_path / "tasks.jsonl", [TASK])

    def score(text, **more):
        return compute_score("s", text, "t", source=str(tasks), judge_base_url=judge.url, **more)["score"]

    assert [score(text, opens_reasoning=True) for text in ("Hmm", "Hmm</think>Proof")] == [0, 1]
    assert [score(text) for text in ("analysisHmm", "analysisHmm.assistantfinalProof", "Proof")] == [0, 1, 1]
