import random

import pytest
from fuzzing import extractor
from fuzzing.extractor import soup

from soundproof.text.attempt import read_code
from soundproof.text.lean import parse_name, split_header


@pytest.mark.parametrize("case", [extractor.any_text, extractor.chat_reply])
def test_a_short_run_of_the_fuzzer(case):
    rng = random.Random(0)
    assert len({case(rng) for _ in range(2000)}) > 1


def test_a_position_on_a_blank_line_of_an_indented_block_stays_on_that_line():
    _, code = read_code("  ```lean\n\n  def a := 1\n\n  def b\n  ```")
    assert [code.locate(line, 0) for line in (1, 2, 3, 4)] == [(2, 0), (3, 2), (4, 0), (5, 2)]


def test_splitting_a_header_only_blanks():
    rng = random.Random(0)
    for _ in range(2000):
        text = rng.choice(["import A", "module import ", ""]) + soup(rng)
        parse_name(text)
        _, body = split_header(text)
        clean = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\ud800", "\ufffd")
        clean = clean if "\n" in clean.rstrip() else clean.replace("\r", "\n")
        assert all(new == old or (new == " " and old != "\n") for old, new in zip(clean, body, strict=True))


@pytest.mark.parametrize("before", ["", "```lean\n", "theorem goal := 1\ninstance "])
@pytest.mark.parametrize(
    "unit",
    [
        *["/-", "«", "`", " ", "\n", "(", "| ", ":= ", "a.", "#", '\\"', "<think>", "</think>", "``` x"],
        *["```lean\n/-\n```\n", '```lean\n\\"\n```\n', "\n@[", "\nopen A in", "\nprivate", "import A "],
        *["\nnamespace A\ndef a", "\nmutual", "\n  simp"],
    ],
)
def test_long_repetitions_neither_recurse_nor_hang(before, unit):
    extractor.read(before + unit * (100_000 // len(unit)))
