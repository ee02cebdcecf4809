"""A text as a table with a row for each token. Nothing here judges the text."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

Hashes = NDArray[np.uint64]
Matrix = NDArray[np.float32]
Ints = NDArray[np.int64]
Arrays = Mapping[str, NDArray[Any]]

MAX_CHARACTERS = 24_000
HEAD, TAIL = 128, 512
PREAMBLE, STATEMENT, PROOF = range(3)
SYMBOL, NUMBER, LETTER, NAME = range(4)

_COMMENT = re.compile(r"--[^\n]*|/-.*?(?:-/|\Z)", re.DOTALL)
_TOKEN = re.compile(r"\n\s*|\w[\w']*[!?]*|<;>|\+\+|[:<>=]=|[=-]>|<-|::|\S")
_LETTER = re.compile(r"(?:[^\W\d_]|i?h(?!ave)\w{0,3}|[a-hj-z]s)[\d₀-₉']*")
_PIECE = re.compile(r"[A-Z]?[a-z]+")
_OPENING, _CLOSING = frozenset("([{⟨"), frozenset(")]}⟩")
MIXER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Tokens:
    word: Hashes
    kind: Ints
    zone: Ints
    # Whether the same word came earlier.
    seen: Ints
    # Positions of other tokens: the first of this line, the innermost open bracket, this word's last use.
    head: Ints
    opener: Ints
    previous: Ints
    # The position of this word's first use, and of the token after the next colon.
    first: Ints
    annotation: Ints
    length: Ints
    indent: Ints
    # Hashes of the word's first piece, its last, and its last two.
    pieces: Hashes
    # Layout, and the overlap of words with the rest of the text.
    numbers: Matrix


def tokenize(text: str) -> Tokens:
    words, indents = _words(text)
    count = len(words)
    head, opener, previous, depth = [0] * count, [0] * count, [0] * count, [0] * count
    before, stack, line = [0] * count, [0], 0
    last: dict[str, int] = {}
    for at, word in enumerate(words):
        if word[0] == "\n":
            line = min(at + 1, count - 1)
        head[at], opener[at], depth[at] = line, stack[-1], len(stack) - 1
        if word in last:
            previous[at] = last[word]
            before[at] = before[last[word]] + 1
        last[word] = at
        if word in _OPENING:
            stack.append(at)
        elif word in _CLOSING and len(stack) > 1:
            stack.pop()
    start = max(last.get(word, 0) for word in ("theorem", "lemma", "example"))
    ends = (at for at in range(start, count) if depth[at] == depth[start] and words[at] == ":=")
    arms = (at for at in range(start, count) if words[at] == "|" and head[at] == at)
    body = min(next(ends, count - 1), next(arms, count - 1))
    place = np.arange(count)
    zone = (place >= start).astype(np.int64) + (place > body)
    order = {word: number for number, word in enumerate(last)}
    index = np.array([order[word] for word in words])
    uses = np.bincount(index * 3 + zone, minlength=3 * len(order)).reshape(-1, 3)[index]
    heads, earlier = np.array(head), np.array(before)
    sizes = [
        earlier,
        uses.sum(axis=1) - earlier - 1,
        *uses.T,
        np.where(earlier, place - np.array(previous), 0),
        depth,
        indents,
        place - heads + 1,
        np.bincount(heads)[heads],
        count - 1 - place,
        np.maximum(place - body, 0),
        np.full(count, body - start),
        np.full(count, count - body),
    ]
    pieces = {word: [piece.lower() for piece in _PIECE.findall(word)] for word in order}
    overlaps = _overlaps(pieces, (words[:start], words[start:body], words[body:]))[index]
    affixes = [(each[0], each[-1], "_".join(each[-2:])) if each else ("", "", "") for each in pieces.values()]
    colons = np.array([at + 1 for at, word in enumerate(words) if word == ":"] + [count - 1])
    numbers = np.column_stack([np.log1p(np.array(sizes, np.float32).T) / 2, overlaps, zone == PROOF])
    return Tokens(
        word=np.array([crc32(word.encode("utf-8", "replace")) for word in order], np.uint64)[index],
        kind=np.array([_kind(word) for word in order])[index],
        zone=zone,
        seen=np.minimum(earlier, 1),
        head=heads,
        opener=np.array(opener),
        previous=np.array(previous),
        first=np.unique(index, return_index=True)[1][index],
        annotation=colons[np.searchsorted(colons, place)],
        length=np.array([len(word) for word in order])[index],
        indent=np.array(indents),
        pieces=np.array([[crc32(part.encode()) for part in each] for each in affixes], np.uint64)[index].T,
        numbers=numbers.astype(np.float32),
    )


def mixed(hashes: Hashes) -> Hashes:
    hashes = hashes * MIXER
    hashes ^= hashes >> np.uint64(29)
    return hashes


def _words(text: str) -> tuple[list[str], list[int]]:
    """The words and their lines' indents. A line break is a word that says how the indent changes."""
    if len(text) > MAX_CHARACTERS:
        text = f"{text[: MAX_CHARACTERS // 4]}\n{text[-MAX_CHARACTERS * 3 // 4 :]}"
    words = ["<start>", *_TOKEN.findall(_COMMENT.sub(" ", text.lstrip("\ufeff")).strip()), "<end>"]
    if len(words) > HEAD + TAIL:
        words = words[:HEAD] + words[-TAIL:]
    indents, indent = [], 0
    for at, word in enumerate(words):
        if word[0] == "\n":
            new = len(word) - word.rindex("\n") - 1
            words[at] = f"\n{max(-5, min(new - indent, 5))}" if new else "\n"
            indent = new
        indents.append(indent)
    return words, indents


def _kind(word: str) -> int:
    if word[0].isdigit():
        return NUMBER
    return LETTER if _LETTER.fullmatch(word) else NAME if word[0].isalpha() else SYMBOL


def _overlaps(pieces: dict[str, list[str]], zones: tuple[list[str], ...]) -> Matrix:
    """How many pieces each word has (`add_comm` has two), and what share of them lie elsewhere."""
    spread = Counter(piece for each in pieces.values() for piece in each)
    pools = [{piece for word in set(zone) for piece in pieces[word]} for zone in zones]
    pools.append({piece for piece, uses in spread.items() if uses > 1})
    early, stated, proved, shared = pools
    rows = [
        (len(own), len(each & early), len(each & stated), len(each & proved), len(each & shared))
        for own, each in zip(pieces.values(), map(set, pieces.values()), strict=True)
    ]
    counts = np.array(rows, np.float64)
    return np.column_stack([counts[:, 0] / 4, counts[:, 1:] / np.maximum(counts[:, :1], 1)]).astype(
        np.float32
    )
