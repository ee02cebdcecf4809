"""What TRL and verl hand to a reward function, written by hand, so that neither need be installed."""

import re
from types import SimpleNamespace

import pytest
from scripted_judge import Reply, ScriptedJudge

from soundproof import Attempt, Engine, Judge, Task, write_values
from soundproof.integrations.trl import ProofReward
from soundproof.integrations.verl import compute_score
from soundproof.llm.response import as_graded, as_it_stands
from soundproof.text.reply import extract_code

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

    assert [score(text) for text in ("Hmm, so we", "Hmm, so</think>Proof")] == [0, 1]
    assert [score(text) for text in ("analysisHmm", "analysisHmm.assistantfinalProof", "Proof")] == [0, 1, 1]


@pytest.mark.parametrize(("functions", "filled"), [(1, None), (2, 0.5)])
def test_trl_never_adds_a_null_as_0(functions, filled):
    trainer = Trainer()
    trainer.reward_funcs, trainer.num_generations = [None] * functions, 3
    trainer.model = SimpleNamespace(training=True)
    with (
        ScriptedJudge(lambda r: Reply(status=500) if "down" in r.prompt.split() else "Score: 7") as flaky,
        Engine([TASK], judge=Judge(base_url=flaky.url, api_key="", retries=0)) as engine,
    ):
        texts = ["Proof", "down", "", *["down"] * 3]
        rewards = ProofReward(engine)(texts, task_id="t" * 6, log_metric=trainer.log_metric)
    assert rewards == [1, filled, 0, None, None, None]


DRAFT = "```lean\ntheorem t : True := trivial\n```"


@pytest.mark.parametrize(
    ("text", "has_answer"),
    [
        (f"Perhaps\n{DRAFT}\nbut wait, I should", False),
        (f"Okay, this is easy.\n{DRAFT}\nNow I check whether the", False),
        (f"okay, this is easy.\n{DRAFT}\nNow I check whether the", False),
        (f"The goal is trivial.\n{DRAFT}\nWait, that may not work.", False),
        (f"A try:\n{DRAFT}\nHmm, no.\n```lean\ntheorem t", False),
        (f"Okay, this is easy.\n{DRAFT}", True),
        (f"Let me prove it.\n{DRAFT}\nThis closes the goal.<|im_end|>", True),
        (f"Here is the proof:\n{DRAFT}\nHope this helps", True),
        (f"Okay, here it is.\n{DRAFT.removesuffix('```')}", True),
        ("Let me prove it.\ntheorem t : True := trivial", True),
        (f"{DRAFT}\nbut wait, I should", True),
    ],
)
def test_the_text_alone_can_show_cut_off_reasoning(text, has_answer):
    attempt = Attempt(task_id="t", proof=text)
    assert ("trivial" in extract_code(as_graded(attempt).proof).text) == has_answer
    assert as_graded(as_it_stands(attempt)).proof == text
