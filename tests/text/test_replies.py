import pytest

from soundproof.text.lean import Header, Import, read_attempt

CHALLENGE = "theorem goal : 1 + 1 = 2 := sorry\n"
GOOD = "theorem goal : 1 + 1 = 2 := by\n  omega\n"
DRAFT = "theorem goal : 1 + 1 = 2 := by\n  sorry\n"


def read(submitted):
    return read_attempt(submitted, CHALLENGE, ["goal"], [])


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
        f"{GOOD}```\nThis prints:\n{block('nothing' + chr(10), '')}",
        f"Here is the proof:\n\n{GOOD}",
        "1. Finish:\n   ```lean\n   theorem goal : 1 + 1 = 2 := by\n     omega\n   ```\n",
        "\ufeff" + block(GOOD).replace("\n", "\r\n"),
    ],
)
def test_the_final_code_is_the_only_reading(reply):
    (reading,) = read(reply).readings
    assert reading.text.strip() == GOOD.strip()
    lines = reading.text.split("\n")
    line, column = reading.locate(lines.index("  omega") + 1, 2)
    assert reply.split("\n")[line - 1][column:].startswith("omega")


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
    assert [reading.text for reading in read(file).readings] == [file]
    assert [reading.text for reading in read(f"Sure.\n````lean\n{file}````").readings] == [file]


def test_a_fence_in_a_docstring_does_not_close_its_block():
    file = f"/-- Use it so:\n{block(DRAFT)}-/\n{GOOD}"
    assert [reading.text for reading in read(block(file)).readings] == [file]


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
def test_no_code_gives_one_empty_reading(reply):
    submission = read(reply)
    assert submission.header is None
    assert [reading.text for reading in submission.readings] == [""]


def test_header_and_positions_in_a_reply():
    submission = read(f"<think>\n𝔸\n</think>\n```lean4\nimport Lean\n\n{GOOD}```")
    assert submission.header == Header(imports=(Import(("Lean",)),))
    (reading,) = submission.readings
    assert reading.text == f"{' ' * 11}\n\n{GOOD}"
    assert reading.locate(4, 2) == (8, 2)
    assert reading.locate(5, 0) == (9, 0)


def test_columns_count_code_points_on_a_shared_line():
    (reading,) = read(f"<think>𝔸</think>{GOOD}").readings
    assert reading.locate(1, 8) == (1, 24)
    assert reading.locate(2, 2) == (2, 2)
