"""What the model remembers of a library's statements, as inputs for each name that a text uses."""

from collections.abc import Iterable
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from soundproof.validity.compact.tokens import (
    LETTER,
    NAME,
    PREAMBLE,
    PROOF,
    STATEMENT,
    Arrays,
    Hashes,
    Ints,
    Matrix,
    Tokens,
    mixed,
    tokenize,
)

Flags = NDArray[np.bool_]

# A statement's words are kept as a set of so many times 64 bits.
_LANES = 4
_MARKS = ("protected", "private", "simp", "theorem", "def", "↔", "=", "→", "∀")
_MARKED = np.array([crc32(each.encode()) for each in _MARKS], np.uint64)
_DOT, _COLON, _OPEN = (np.uint64(crc32(each.encode())) for each in ".:(")
_PUNCTUATION = np.array(
    [crc32(each.encode()) for each in (*"()[]{}⦃⦄:.,@_", ":=", "=>", "<start>", "<end>", *_MARKS[:5])],
    np.uint64,
)
_ANY, _ROOT = np.uint64(1), np.uint64(2)
_SCOPES = 6


def remember(library: Iterable[tuple[str, str]]) -> Arrays:
    """Indexes a library's declarations by their last name, alone and with the name before it."""
    keys, words, traits = [], [], []
    for name, statement in library:
        *spaces, last = (
            np.array([crc32(part.encode("utf-8", "replace"))], np.uint64) for part in name.split(".")
        )
        tokens = tokenize(statement)
        for space in (_ANY, spaces[-1] if spaces else _ROOT):
            keys.append(_key(space, last)[0])
            words.append(_word_set(tokens.word[_telling(tokens)]))
            traits.append(_traits(tokens))
    order = np.argsort(keys, kind="stable")
    distinct, starts, counts = np.unique(np.array(keys)[order], return_index=True, return_counts=True)
    means = np.add.reduceat(np.array(traits)[order], starts) / counts[:, None]
    return {
        "library_keys": distinct,
        "library_words": np.bitwise_and.reduceat(np.array(words)[order], starts),
        "library_traits": np.column_stack([np.log1p(counts), means]).astype(np.float16),
    }


def recall(memory: Arrays, tokens: Tokens) -> Matrix:
    """Looks up each name of a text in that index, and compares its statement with the text's."""
    word, place = tokens.word, np.arange(len(tokens.word))
    at = np.flatnonzero(tokens.kind == NAME)
    rows, known, ways = _nearest(memory["library_keys"], tokens, at)
    own = memory["library_words"][rows] * known[:, None]
    stated = _word_set(word[_telling(tokens, tokens.zone == STATEMENT)])
    cited = own * (tokens.zone[at] == PROOF)[:, None]
    so_far = np.bitwise_or.accumulate(cited)
    twice = np.bitwise_or.reduce(cited[1:] & so_far[:-1])
    foreign = own & ~stated
    sets = [own, foreign, foreign & ~twice, foreign & ~np.roll(so_far, 1, axis=0), stated & ~own]
    sizes = np.bitwise_count(np.array(sets)).sum(axis=2).T
    shares = sizes[:, 1:4] / np.maximum(sizes[:, :1], 1)
    traits = memory["library_traits"][rows] * known[:, None]
    named = np.column_stack([known, *ways, np.log1p(sizes) / 2, shares, traits])
    inputs = np.zeros((len(word), named.shape[1] + 4), np.float32)
    inputs[at, :-4] = named
    inputs[:, -4] = np.log1p(np.bitwise_count(stated & ~np.bitwise_or.reduce(cited)).sum()) / 2
    # A name's arguments are read beside its numbers of binders.
    last = np.maximum.accumulate(place * (inputs[:, 0] > 0))
    inputs[:, -3:-1], inputs[:, -1] = inputs[last, -6:-4], np.log1p(place - last) / 2
    return inputs


def _nearest(keys: Hashes, tokens: Tokens, at: Ints) -> tuple[Ints, Flags, list[Flags]]:
    """The most particular memory of each name, whether it has any, and under which other names."""
    word = tokens.word
    dotted = word[at - 1] == _DOT
    early = word[(tokens.zone == PREAMBLE) & (tokens.kind == NAME)]
    scopes = np.array([*dict.fromkeys(early[::-1].tolist())][:_SCOPES], np.uint64)
    # Texts repeat their names, so each is looked up once for each name before it.
    before = np.where(dotted, word[at - 2], _ROOT)
    _, distinct, index = np.unique(before << np.uint64(32) | word[at], return_index=True, return_inverse=True)
    spaces = np.empty((3 + len(scopes), len(distinct)), np.uint64)
    spaces[0], spaces[1], spaces[2], spaces[3:] = _ANY, before[distinct], _ROOT, scopes[:, None]
    wanted = _key(spaces, word[at[distinct]])
    rows = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    rows, found = rows.take(index, axis=1), (keys[rows] == wanted).take(index, axis=1)
    rank = np.array([1, 0, 2, *range(3 + len(scopes), 3, -1)])[:, None] * found
    rank[1] = 2 * len(spaces) * (found[1] & dotted)
    ways = [found[1], found[2], found[3:].any(axis=0), dotted]
    return rows[rank.argmax(axis=0), np.arange(len(at))], found[0], ways


def _key(space: Hashes | np.uint64, last: Hashes) -> Hashes:
    return mixed(mixed(last) ^ space)


def _telling(tokens: Tokens, among: Flags | bool = True) -> Ints:
    """The places of words that are neither variables nor punctuation."""
    places = np.flatnonzero((tokens.kind != LETTER) & among)
    punctuation: Flags = (tokens.word[places, None] == _PUNCTUATION).any(axis=1)
    return places[~punctuation]


def _word_set(words: Hashes) -> Hashes:
    bits = np.zeros(64 * _LANES, np.bool_)
    bits[words % np.uint64(64 * _LANES)] = True
    return np.packbits(bits).view(np.uint64)


def _traits(tokens: Tokens) -> list[float]:
    """Which marks a statement has, and how many binders: explicit ones, and all."""
    word, outer = tokens.word, tokens.opener
    colons = np.flatnonzero((word == _COLON) & (outer == 0))
    head = np.arange(len(word)) < (colons[0] if len(colons) else len(word))
    inside = head & (outer > 0) & (outer[outer] == 0)
    typed = np.maximum.accumulate(np.where(inside & (word == _COLON), np.arange(len(word)), 0)) > outer
    binders = inside & ~typed & (tokens.kind >= LETTER)
    explicit = binders & (word[outer] == _OPEN)
    counts = explicit.sum(), binders.sum()
    return [*np.isin(_MARKED, word).tolist(), *(float(np.log1p(each)) for each in counts)]
