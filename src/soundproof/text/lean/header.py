"""A file's header, parsed as Lean parses it, so that imports are chosen on the trusted side."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass

from soundproof.text.lean.lexer import IDENTIFIER, Name, comment_end, normalise, parse_name, show_name
from soundproof.text.lean.scanner import KEYWORDS, MODIFIERS

_SPACE = re.compile(r"[ \n]*+")
_RESERVED = (KEYWORDS | MODIFIERS | {"module", "prelude", "all", "by", "fun", "in"}) - {"lemma", "alias"}


@dataclass(frozen=True)
class Import:
    """One `import` line. A component written in «» may hold any character, `/` and `.` included."""

    name: Name
    public: bool = False
    meta: bool = False
    all: bool = False

    def __str__(self) -> str:
        return show_name(self.name)


@dataclass(frozen=True)
class Header:
    """What comes before a file's first command. The implicit `import Init` is not listed."""

    module: bool = False
    prelude: bool = False
    imports: tuple[Import, ...] = ()

    def spell(self, show: Callable[[Name], str] = show_name) -> str:
        """As Lean source, with each module's name as `show` writes it."""
        lines = ["module"] * self.module + ["prelude"] * self.prelude
        for each in self.imports:
            words = ["public"] * each.public + ["meta"] * each.meta + ["import"] + ["all"] * each.all
            lines.append(" ".join([*words, show(each.name)]))
        return "\n".join(lines)


class _Words:
    """The header's tokens, with one of look-ahead. `word` is empty when no name comes next."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._word_start = self._word_end = 0
        self.advance()

    def advance(self) -> None:
        self.start, self.end = self._word_start, self._word_end
        self._word_start = start = self._skip_comments(self.end)
        self._word_end = self._name_end(start)
        self.word = self._text[start : self._word_end]

    def take(self, keyword: str) -> bool:
        found = self.word == keyword
        if found:
            self.advance()
        return found

    def _skip_comments(self, at: int) -> int:
        text = self._text
        while space := _SPACE.match(text, at):
            at = space.end()
            if text.startswith("--", at):
                end = text.find("\n", at) + 1
            elif text.startswith("/-", at) and not text.startswith(("/--", "/-!"), at):
                end = comment_end(text, at) or 0
            else:
                break
            if not end:
                break
            at = end
        return at

    def _name_end(self, start: int) -> int:
        text, at = self._text, start
        while True:
            if plain := IDENTIFIER.match(text, at):
                at = plain.end()
            elif text.startswith("«", at) and (closer := text.find("»", at)) >= 0:
                at = closer + 1
            else:
                return start
            if not text.startswith(".", at):
                return at
            at += 1


def _import(words: _Words, module: bool) -> Import | None:
    public, meta = words.take("public"), words.take("meta")
    if not words.take("import"):
        return None
    everything = words.take("all")
    if not words.word or words.word in _RESERVED:
        return None
    if (public and everything) or (not module and (public or meta or everything)):
        return None
    name = parse_name(words.word)
    words.advance()
    return Import(name, public, meta, everything)


def _header(text: str) -> tuple[Header, int]:
    words = _Words(text)
    module, prelude = words.take("module"), words.take("prelude")
    imports = []
    end = words.end
    while found := _import(words, module):
        imports.append(found)
        end = words.end
    return Header(module, prelude, tuple(imports)), end


def header_end(text: str) -> int:
    """The offset after the header's last word, in text that is already normalised."""
    return _header(text)[1]


def blank_header(text: str) -> tuple[Header, str]:
    """`split_header` for text that is already normalised."""
    header, end = _header(text)
    blank = "\n".join(" " * len(line) for line in text[:end].split("\n"))
    return header, blank + text[end:]


def split_header(text: str) -> tuple[Header, str]:
    """The header, and the text with spaces in its place. What is malformed stays for Lean to report."""
    return blank_header(normalise(text))


def import_offsets(text: str) -> list[tuple[Name, tuple[int, int]]]:
    """Each module that normalised text imports, and the range in which its name is written."""
    words = _Words(text)
    module, _ = words.take("module"), words.take("prelude")
    offsets = []
    while found := _import(words, module):
        offsets.append((found.name, (words.start, words.end)))
    return offsets


def is_blank(text: str) -> bool:
    """Whether normalised text holds only spaces and comments."""
    words = _Words(text + "\n")
    words.advance()
    return words.start >= len(text)
