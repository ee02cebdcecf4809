"""Both graders find the same answer in a reply, whatever the model's family."""

import random

import pytest

from soundproof.text.answer import MARKER, answer_text, opens_reasoning, reply_text
from soundproof.text.reply import extract_code

GOOD = "theorem goal : 1 + 1 = 2 := by omega"
DRAFT = "Perhaps\n```lean\ntheorem goal : 1 + 1 = 2 := by decide\n```\nbut wait, I should"
REASONING = [
    ("<think>", "</think>"),
    ("[THINK]", "[/THINK]"),
    ("<seed:think>", "</seed:think>"),
    ("<thinking>", "</thinking>"),
    ("◁think▷", "◁/think▷"),
    ("<|channel>thought\n", "<channel|>"),
    ("<|begin_of_thought|>", "<|end_of_thought|>\n<|begin_of_solution|>"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    ("analysis", "assistantfinal"),
]
ENDS = [
    *(
        "",
        "<|im_end|>",
        "\n<|im_end|>\n<|endoftext|><|endoftext|>",
        "<|eot_id|>",
        "</s>",
        "<end_of_turn>\n<eos>",
    ),
    *(
        "<｜end▁of▁sentence｜>",
        "<|return|>",
        "<turn|>",
        "<|user|>",
        "<|endoftext|>Another page.",
        "<seed:eos>",
    ),
    "<|im_end|>\n<|im_start|>user\n```lean\ntheorem other : False := sorry\n```",
]


def answers(reply):
    return answer_text(reply), extract_code(reply).text.strip()


@pytest.mark.parametrize(("opens", "closes"), REASONING)
def test_only_what_follows_the_reasoning_is_the_answer(opens, closes):
    for end in ENDS:
        for answer in GOOD, f"<answer>{GOOD}</answer>", f"\n<answer>\n{GOOD}\n":
            assert answers(f"{opens}{DRAFT}{closes}{answer}{end}") == (GOOD, GOOD)
            assert answers(f"{DRAFT}{closes}{answer}{end}") == (GOOD, GOOD)
    assert answers(opens + DRAFT) == (None, "")


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("a<think>b</think>c", "a\nc"),
        ("<think>a<think>b</think>c</think>d", "d"),
        ("a<thi<think></think>nk>b", "a<thi\nnk>b"),
        ("The proof.<answer>42</answer>", "The proof.\n42"),
        ("analysis of the cases shows <|x|> = 1.", "analysis of the cases shows <|x|> = 1."),
        ("a<think>b", None),
    ],
)
def test_prose_keeps_all_that_is_not_reasoning(reply, answer):
    assert answer_text(reply) == answer


@pytest.mark.parametrize(
    ("content", "known", "answered"),
    [
        (DRAFT, {"cut_off": True}, False),
        (DRAFT, {"cut_off": True, "opened": True}, False),
        (DRAFT, {"cut_off": None, "opened": True}, False),
        (None, {"cut_off": True, "reasoning": DRAFT}, False),
        (None, {"cut_off": False, "reasoning": DRAFT}, True),
        (DRAFT, {"cut_off": True, "reasoning": "Hm."}, True),
        (DRAFT, {"cut_off": True, "opened": False}, True),
        (DRAFT, {"cut_off": False, "opened": True}, True),
        (DRAFT, {"cut_off": None}, False),
        (f"Hm.</think>{DRAFT}", {"cut_off": True, "opened": True}, True),
        (f"```lean\n{GOOD}\n```\nThis works since", {"cut_off": True}, True),
        ("  omega\n```\nThis works since", {"cut_off": True}, True),
    ],
)
def test_what_a_caller_knows_decides_whether_untagged_text_is_reasoning(content, known, answered):
    assert [bool(each) for each in answers(reply_text(content, **known))] == [answered, answered]


def test_a_prompt_opens_the_reasoning_only_at_its_end():
    assert opens_reasoning("<|im_start|>assistant\n<think>\n")
    assert not opens_reasoning("<|im_start|>assistant\n<think>\n\n</think>\n\n")
    assert not opens_reasoning("Reason inside <think> tags.")


def test_no_reasoning_and_no_marker_survives_in_any_mixture():
    rng = random.Random(0)
    pieces = ["said ", "\n", "<answer>", "</answer>", "<thi", "nk>x</think>", "<|im_end|>"]
    pieces += [f"{opens}SECRET{closes}" for opens, closes in REASONING[:-1]]
    for _ in range(2000):
        answer = answer_text("".join(rng.choices(pieces, k=rng.randrange(8)))) or ""
        assert "SECRET" not in answer
        assert all(marker.lastgroup == "turn_end" for marker in MARKER.finditer(answer))
