"""The commands of a Lean text as Lean's own parser found them, in `lean/Worker/Prover/Outline.lean`."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Self

from pydantic import BaseModel, Field, NonNegativeInt, TypeAdapter

from soundproof.text.lean.lexer import Name, parse_name


class _Range(BaseModel, frozen=True):
    """Offsets count bytes, as Lean's do. `Outline.source` gives the text between two of them."""

    keyword: str
    start: NonNegativeInt
    stop: NonNegativeInt


class ParsedDeclaration(_Range, frozen=True):
    """A declaration that is written with a name."""

    name: str
    """As it is written, without the namespaces around it."""
    name_end: NonNegativeInt = Field(alias="nameEnd")
    value_at: NonNegativeInt = Field(alias="valueAt")
    """Where its `:=`, `where` or first equation is; its end if it has none."""


class ParsedCommand(_Range, frozen=True):
    """One command, with its docstring, attributes and `open … in`."""

    wrappers: tuple[str, ...]
    """Each `open … in` and the like, without the `in`."""
    scope: str
    """The namespace that it stands in."""
    declarations: tuple[ParsedDeclaration, ...]
    """A `mutual` block has several."""
    adds: tuple[str, ...]
    """The full names of the constants that it adds, whatever command or attribute makes them."""
    has_sorry: bool = Field(alias="hasSorry")


_COMMANDS = TypeAdapter(tuple[ParsedCommand, ...])


@dataclass(frozen=True)
class Outline:
    """A text that compiles, and the worker's description of its commands."""

    text: str
    described: bytes
    """The worker's own JSON, which a prover is sent along with each attempt."""
    commands: tuple[ParsedCommand, ...] = field(repr=False)
    declarations: dict[Name, ParsedDeclaration] = field(repr=False, compare=False)
    """The declarations that are written with a name, by their full names."""

    @classmethod
    def read(cls, text: str, described: bytes) -> Self:
        """Raises `ValueError` if the description cannot be read."""
        commands, declarations = _COMMANDS.validate_json(described), {}
        for command in commands:
            for each in command.declarations:
                name = parse_name(each.name)
                declarations[name[1:] if name[:1] == ("_root_",) else parse_name(command.scope) + name] = each
        return cls(text, described, commands, declarations)

    def source(self, start: int = 0, stop: int | None = None) -> str:
        return self.text.encode()[start:stop].decode(errors="replace")

    def end_of(self, names: Collection[str]) -> int:
        """The offset in characters after the last command that declares one of these full names."""
        wanted = set(map(parse_name, names))
        stops = (each.stop for each in self.commands if not wanted.isdisjoint(map(parse_name, each.adds)))
        return len(self.source(stop=max(stops, default=None)))
