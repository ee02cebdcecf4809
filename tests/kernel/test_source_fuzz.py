import random

import pytest

from soundproof.kernel.source import parse_name, read_attempt, split_header

CHALLENGE = """import Lean
universe u
namespace A
open Nat
def f := 1
instance : Neg Bool := ⟨not⟩
open List in
theorem goal : f = 1 := sorry
end A
"""
WORDS = r"""``` ```lean ```` ~~~ <think> </think> /- -/ /-- /-! -- " ' \ r#" « » @[ ] ( ) . | => := # 𝔸
import module public all open in namespace end section mutual universe instance by simp goal A"""
PIECES = (
    *["\n"] * 8,
    *[" ", "  "] * 3,
    *WORDS.split(),
    *["theorem goal", "theorem A.goal", "def f", "def _root_", "#check", "Word.", "\n```lean\n", "\n  ```\n"],
    *["\r\n", "\r", "\t", "\0", "\x01", "\ufeff", "\ud800", "\u2028"],
)


def soup(rng):
    return "".join(rng.choices(PIECES, k=rng.randrange(40)))


@pytest.mark.parametrize("seed", range(4))
def test_any_text_gives_readings_whose_positions_point_at_the_same_characters(seed):
    rng = random.Random(seed)
    for _ in range(1000):
        submitted = soup(rng)
        challenge = CHALLENGE if rng.random() < 0.8 else soup(rng) + "\ntheorem goal" + soup(rng)
        readings = read_attempt(submitted, challenge, ["A.goal"], []).readings
        assert 1 <= len(readings) <= 3
        assert not readings[0].only_after_parse_error
        text = submitted.removeprefix("\ufeff").replace("\ud800", "\ufffd")
        source = text.split("\n" if "\n" in text.rstrip() else "\r" if "\r" in text.rstrip() else "\n")
        for reading in readings:
            reading.text.encode()
            for number, line in enumerate(reading.text.split("\n"), 1):
                for column, character in enumerate(line):
                    at = reading.locate(number, column)
                    if at and character != " " and not line.startswith("_root_.", column):
                        assert source[at[0] - 1][at[1]] == character, (submitted, reading)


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
    submitted = before + unit * (100_000 // len(unit))
    for reading in read_attempt(submitted, CHALLENGE, ["A.goal"], []).readings:
        assert len(reading.text) <= 3 * len(submitted) + len(CHALLENGE)
