"""A challenge, split once into the parts that attempts leave out."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from soundproof.text.lean.commands import Command, qualified, split_commands
from soundproof.text.lean.header import Header, split_header
from soundproof.text.lean.lexer import WORD_END, Name, mask, parse_name

_PLAIN_SORRY = re.compile(r":=\s*+(?:by\s++)?sorry\s*+\Z")
_STATEMENT_TOKEN = re.compile(
    r"[(\[{⟨⦃]|[)\]}⟩⦄]|:=|←|\|(?= [^\n|]*=>)"
    rf"|(?<![\w'.])(?:let|have|letI|haveI|let_fun|match|fun|where){WORD_END}"
)


class Declaration(NamedTuple):
    """A name that the challenge declares."""

    position: int
    """Its command's index."""
    command: Command
    name: Name
    """Under the challenge's own namespaces."""
    full_name: Name
    """Also under those that a context left open."""
    target: bool


class Frame(NamedTuple):
    """The challenge around its one theorem's proof."""

    before: str
    after: str
    """The rest of a `mutual` block."""
    indent: int
    """A column that is inside the theorem."""


@dataclass(frozen=True)
class Challenge:
    """A challenge up to its last target."""

    header: Header
    text: str
    masked: str
    commands: list[Command]
    declarations: list[Declaration]
    frame: Frame | None
    """Set when a bare proof can answer the task."""

    def source(self, command: Command) -> str:
        """A command's text, without the comments after it."""
        length = len(self.masked[command.start : command.end].rstrip())
        return self.text[command.start : command.start + length]


def value_start(masked: str, command: Command) -> int:
    """Where a declaration's signature ends: at its own `:=`, `where` or first equation."""
    plain = _PLAIN_SORRY.search(masked, command.name_end, command.end)
    depth = binders = 0
    matching = False
    last = command.end
    for token in _STATEMENT_TOKEN.finditer(masked, command.name_end, command.end):
        word = token[0]
        if word in "([{⟨⦃":
            depth += 1
        elif word in ")]}⟩⦄":
            depth -= 1
        elif depth:
            continue
        elif word == "where" or (not (binders or plain) and (word == ":=" or (word == "|" and not matching))):
            return token.start()
        elif word in (":=", "←"):
            binders = max(0, binders - 1)
            last = token.start() if word == ":=" else last
        elif word in ("match", "fun"):
            matching = True
        elif word != "|":
            binders += 1
    return plain.start() if plain else last


def _frame(text: str, masked: str, outer: Command, theorem: Command) -> Frame:
    statement = masked[: value_start(masked, theorem)].rstrip()
    first_line = masked[theorem.start : theorem.keyword_at].partition("\n")[0]
    after = text[theorem.end : outer.end]
    indent = len(first_line) - len(first_line.lstrip(" ")) + 2
    return Frame(text[: len(statement)].lstrip("\n"), after and "\n" + after, indent)


@lru_cache(maxsize=1024)
def read_challenge(source: str, theorems: tuple[str, ...], holes: tuple[str, ...]) -> Challenge:
    """Split a challenge and find its targets, by suffix since a context may have opened namespaces."""
    header, text = split_header(source)
    masked = mask(text)
    commands = split_commands(text, masked)
    declared = list(qualified(commands))
    by_name = {name: number for number, (_, _, name) in enumerate(declared)}
    targets: dict[int, Name] = {}
    for target in map(parse_name, theorems + holes):
        suffixes = (target[skip:] for skip in range(len(target)))
        if suffix := next((suffix for suffix in suffixes if suffix in by_name), None):
            targets[by_name[suffix]] = target
    if not targets:
        return Challenge(header, text, masked, [], [], None)

    last, theorem, _ = declared[max(targets)]
    declarations: list[Declaration] = []
    context: Name = ()
    for number, (position, command, name) in reversed(list(enumerate(declared))):
        if number in targets:
            context = targets[number][: -len(name)]
        if position <= last:
            declarations.append(Declaration(position, command, name, context + name, number in targets))
    frame = _frame(text, masked, commands[last], theorem) if len(theorems) == 1 and not holes else None
    return Challenge(header, text, masked, commands[: last + 1], declarations[::-1], frame)


def end_of_declaration(source: str, name: str) -> int:
    """The offset after the command that declares `name`, or the end, in the text of `split_header`."""
    challenge = read_challenge(source, (), (name,))
    return challenge.commands[-1].end if challenge.commands else len(challenge.text)
