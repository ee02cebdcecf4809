"""Finding the Lean code in a model's reply."""

import pytest

from soundproof.text.lean.lexer import normalise
from soundproof.text.reply import extract_code

GOOD = "theorem goal : 1 + 1 = 2 := by\n  omega\n"
DRAFT = "theorem goal : 1 + 1 = 2 := by\n  sorry\n"
AFTERWORDS = [
    "#print axioms goal\n",
    "import Mathlib\n-- Check it:\n#check goal\n#eval\n  1 + 1\n",
    "'goal' depends on axioms: [propext]\n",
    "example : 1 + 1 = 2 :=\n  goal\n",
    "theorem corollary : 2 = 1 + 1 := goal.symm\n",
    "theorem goal : 1 + 1 = 2 := by\n",
    "omega\n",
    "",
]


def read(submitted):
    return extract_code(normalise(submitted), ["A.goal"])


def block(code, label="lean"):
    return f"```{label}\n{code}```\n"


@pytest.mark.parametrize(
    "reply",
    [
        block(GOOD),
        block(GOOD, "Lean4"),
        block(GOOD, " lean 4 "),
        block(GOOD, 'lean title="A.lean"'),
        "Here it is:\n" + block(GOOD, "") + "Done.",
        "here it is:\n" + block(GOOD, ""),
        "The proof: " + block(GOOD),
        "证明如下：\n" + block(GOOD),
        "I will use a ```lean block.\n" + block(GOOD),
        'A 5" nail, /- and -- in prose.\n' + block(GOOD) + 'So "done" -/',
        f"### Plan\n{block(DRAFT, 'lean4')}\n### Complete Lean 4 Proof\n\n{block(GOOD, 'lean4')}",
        f"<think>\n{block('  simp' + chr(10), 'tactics')}{block(DRAFT)}</think>\n{block(GOOD, 'lean4')}",
        f"<think>```lean\n/- never closed</think>{block(GOOD)}",
        f"Hmm.\n```lean\n{DRAFT}</think>\n{block(GOOD)}",
        f"{block(GOOD)}<think>{block(DRAFT)}</think>",
        f"{block(GOOD)}<think>{block(DRAFT)}",
        f"<think>easy</think>\n{GOOD}",
        f"{block(GOOD)}Or:\n```lean\n{DRAFT}",
        f"```lean\n{DRAFT}Again:\n{block(GOOD)}",
        block("/- open\n") + block(GOOD),
        block('def s := "open\n') + 'A "quote".\n' + block(GOOD),
        block(GOOD) + block("no goals\n", "") + block("print(1)\n", "python"),
        block("print(1)\n", "python") + block(GOOD, ""),
        f"````lean\n{GOOD}````",
        f"~~~lean\n{GOOD}~~~",
        f"```lean\n{GOOD.rstrip()}```",
        f"```lean\n{GOOD}```<|im_end|>",
        f"Cut off by a stop sequence:\n```lean\n{GOOD}",
        f"{GOOD}```",
        f"simp\n```\n\nIn full:\n{block(GOOD, 'lean4')}",
        *(block(GOOD) + "Then:\n" + block(later) for later in AFTERWORDS),
        block(GOOD, "") + block("#print axioms goal\n", ""),
        f"{block(DRAFT)}<answer>\n{GOOD}</answer>",
        f"<answer>{block(GOOD)}</answer>{block(DRAFT)}",
        f"<answer>```lean\n{GOOD.rstrip()}```</answer>",
        f"{block(GOOD)}<answer>2</answer>",
        f"{block(GOOD)}I left out the <answer> tags",
        f"<reasoning>It is linear.</reasoning><answer>{GOOD}</answer>",
        f"{GOOD}```\nThis prints:\n{block('nothing' + chr(10), '')}",
        f"Here is the proof:\n\n{GOOD}",
        "1. Finish:\n   ```lean\n   theorem goal : 1 + 1 = 2 := by\n     omega\n   ```\n",
        "\ufeff" + block(GOOD).replace("\n", "\r\n"),
    ],
)
def test_the_final_code_is_found_with_its_position(reply):
    code = read(reply)
    assert code.text.strip() == GOOD.strip()
    line = code.origin[0] + code.text.split("\n").index("  omega")
    assert reply.split("\n")[line - 1][code.dedent :].startswith("  omega")


@pytest.mark.parametrize(
    "after",
    [
        "```\n\nHere we used linear arithmetic.\n```",
        "```\nthat is all\n```\n```",
        "```\n```",
        "```<|im_end|>",
        "</details>\n```",
        "```\nTo confirm:\n" + block("#print axioms goal\n"),
        "```\n\nThe next problem:\n" + block("theorem other : 2 = 2 := by\n  sorry\n", "lean4"),
        "```\n\nIn full:\n```lean4\ntheorem goal : 1 +",
    ],
)
def test_a_completion_ends_at_its_first_fence(after):
    for proof in "  omega\n", "Nat.add_comm 1 1\n", "simp\n  -- Done.\n":
        assert read(proof + after).text == proof


@pytest.mark.parametrize(
    ("first", "last"),
    [
        (DRAFT, "omega\n"),
        ("simp\nomega\n", "simp\n"),
        (GOOD + "  rfl\n", GOOD),
        (GOOD, "open Nat in simp\n"),
        (DRAFT, "theorem helper : 1 = 1 := rfl\n"),
    ],
)
def test_a_later_attempt_replaces_an_earlier_one(first, last):
    assert read(f"{block(first)}Or rather:\n{block(last)}").text == last


@pytest.mark.parametrize(
    "file",
    [
        f"/- Use it so:\n{block(DRAFT)}-/\n{GOOD}",
        f"/-- <think>\n{block(DRAFT)}-/\n{GOOD}",
        f"{GOOD}-- </think> ```\n",
        f'def s := "\\"\n{block(DRAFT)}<think>"\n{GOOD}',
        f'def s := r#"a"\n{block(DRAFT)}"#\n{GOOD}',
        f'def c := \'"\'\ndef s := "</think>"\n{GOOD}',
        f"def flip8 (x : UInt8) :=\n  ~~~x\n{GOOD}",
    ],
)
def test_markup_inside_lean_is_not_markup(file):
    assert read(file).text == file
    assert read(f"Sure.\n````lean\n{file}````").text == file


def test_a_fence_in_a_docstring_does_not_close_its_block():
    file = f"/-- Use it so:\n{block(DRAFT)}-/\n{GOOD}"
    assert read(block(file)).text == file


@pytest.mark.parametrize(
    "reply",
    [
        "",
        " \n",
        "I could not prove this.",
        "Sorry, this one is too hard for me",
        f"<think>{block(GOOD)}",
        f"<think>{block(GOOD)}</think>",
        f"Hmm.\n{block(GOOD)}</think>\nI give up.",
        "```lean\n```",
        block("print(1)\n", "python"),
    ],
)
def test_a_reply_without_code_gives_none(reply):
    assert read(reply).text == ""


def test_columns_count_code_points_on_a_shared_line():
    assert read(f"<think>𝔸</think>{GOOD}").origin == (1, 16)
