"""The commands of a Lean text as Lean's own parser found them, in `lean/Worker/Prover/Outline.lean`."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from soundproof.text.lean.lexer import Name, parse_name


@dataclass(frozen=True)
class ParsedDeclaration:
    """A declaration that is written with a name. All numbers are offsets in characters."""

    keyword: str
    name: Name
    """As it is written, without the namespaces around it."""
    start: int
    name_at: int
    name_end: int
    value_at: int
    """Where its `:=`, `where` or first equation is; its end if it has none."""
    end: int


@dataclass(frozen=True)
class ParsedCommand:
    """One command, with its docstring, attributes and `open … in`."""

    keyword: str
    start: int
    end: int
    declarations: tuple[ParsedDeclaration, ...]
    """A `mutual` block has several."""
    adds: frozenset[Name]
    """The full names of the constants that it adds, whatever command or attribute makes them."""
    has_sorry: bool


@dataclass(frozen=True)
class Outline:
    """A text that compiles, and the worker's description of its commands."""

    text: str
    described: bytes
    """The worker's own JSON, which a prover is sent along with each attempt."""

    @cached_property
    def commands(self) -> tuple[ParsedCommand, ...]:
        encoded = self.text.encode()

        def offsets(part: dict[str, Any], *fields: str) -> list[int]:
            return [len(encoded[: part[field]].decode(errors="ignore")) for field in fields]

        def declaration(part: dict[str, Any]) -> ParsedDeclaration:
            places = offsets(part, "start", "nameAt", "nameEnd", "valueAt", "stop")
            return ParsedDeclaration(part["keyword"], parse_name(part["name"]), *places)

        def command(part: dict[str, Any]) -> ParsedCommand:
            start, end = offsets(part, "start", "stop")
            declarations = tuple(map(declaration, part["declarations"]))
            adds = frozenset(map(parse_name, part["adds"]))
            return ParsedCommand(part["keyword"], start, end, declarations, adds, part["hasSorry"])

        return tuple(map(command, json.loads(self.described)))

    def end_of(self, names: Collection[str]) -> int:
        """The offset after the last command that declares one of these full names, or the end of the text."""
        wanted = set(map(parse_name, names))
        return max((each.end for each in self.commands if each.adds & wanted), default=len(self.text))
