"""A challenge as text to rewrite into cheats and derived tasks.

Those are planned before Lean starts, and on a cluster where it does not run, so this uses the approximate
scanner. A wrong guess makes a weaker test, never a wrong verdict.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from soundproof.core.task import Task
from soundproof.lean.parent import spell_header
from soundproof.text.lean import parse_name, split_header
from soundproof.text.lean.lexer import mask
from soundproof.text.lean.scanner import Command, qualified, split_commands, value_start

_SORRY = re.compile(r"(?<![\w'.])(?:sorry|sorryAx|admit|stop)(?![\w'])")
_ATTRIBUTES = re.compile(r"@\[(?:[^\[\]]|\[[^\[\]]*\])*\]")
_UNIVERSES = re.compile(r"\.?\{[^{}]*\}")
_OPEN, _CLOSE = "([{⟨⦃⟦", ")]}⟩⦄⟧"


def outside_brackets(masked: str) -> str:
    """`masked` at the same offsets, with whatever is in brackets as underscores."""
    depth, kept = 0, []
    for character in masked:
        depth += character in _OPEN
        kept.append("_" if depth > 0 else character)
        depth -= character in _CLOSE
    return "".join(kept)


def mentions(masked: str, command: Command) -> bool:
    return bool(re.search(rf"(?<![\w']){re.escape(command.name[-1])}(?![\w'])", masked))


class ChallengeText:
    """The declarations of a task's challenge, without its header."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.header, self.text = split_header(task.challenge or "")
        self.header_text = spell_header(self.header) + "\n"
        if task.context:
            self.header = split_header(task.context)[0]
        self.masked = mask(self.text)
        declared = list(qualified(split_commands(self.text, self.masked)))
        self.declarations = [command for _, command, _ in declared]
        self._by_name = {name: command for _, command, name in declared}
        self.holes = {name: found for name in task.definition_names if (found := self.find(name))}
        named = {self.find(name) for name in task.theorem_names}
        self.theorems = [
            each
            for each in self.declarations
            if each in named or (not named and each.keyword in ("theorem", "lemma") and self.has_sorry(each))
        ]

    def find(self, name: str) -> Command | None:
        """By suffix, since a context may have opened namespaces."""
        parts = parse_name(name)
        suffixes = (parts[skip:] for skip in range(len(parts)))
        return next((self._by_name[suffix] for suffix in suffixes if suffix in self._by_name), None)

    def has_sorry(self, command: Command) -> bool:
        return bool(_SORRY.search(self.masked, command.name_end, command.end))

    def signature_span(self, command: Command) -> tuple[int, int]:
        """The binders and the type: what lies between the name, with its universes, and the value."""
        start = command.name_end
        if self.masked[start - 1] == "." and (universes := _UNIVERSES.match(self.masked, start)):
            start = universes.end()
        return start, start + len(self.masked[start : value_start(self.masked, command)].rstrip())

    def signature(self, command: Command) -> str:
        return self.text[slice(*self.signature_span(command))]

    def split_signature(self, command: Command) -> tuple[str, str] | None:
        """The binders and the type, or `None` if the type is left to Lean."""
        start, end = self.signature_span(command)
        colon = outside_brackets(self.masked[start:end]).find(":")
        return None if colon < 0 else (self.text[start : start + colon], self.text[start + colon + 1 : end])

    def declare(self, command: Command, value: str, signature: str | None = None) -> str:
        """`command` with another value. With another signature it loses its attributes, which may not fit."""
        head = self.text[command.start : self.signature_span(command)[0]]
        if signature is None:
            return f"{head}{self.signature(command)} := {value}\n"
        for found in reversed(list(_ATTRIBUTES.finditer(self.masked[command.start : command.keyword_at]))):
            head = head[: found.start()] + head[found.end() :].lstrip()
        return f"{head}{signature} := {value}\n"

    def rewrite(self, replacements: Mapping[Command, str], end: int | None = None) -> str:
        """The text up to `end`, with some declarations replaced."""

        def pieces() -> Iterator[str]:
            at = 0
            for command in sorted(replacements, key=lambda each: each.start):
                yield self.text[at : command.start] + replacements[command]
                at = command.end
            yield self.text[at:end]

        return "".join(pieces())
