"""Putting back the parts of the challenge that an attempt left out."""

from __future__ import annotations

import re
from collections import defaultdict, deque

from soundproof.text.lean.challenge import Challenge, Declaration, value_start
from soundproof.text.lean.commands import AMBIENT, Command, Scopes, qualified, split_commands
from soundproof.text.lean.lexer import DOCSTRING, mask, show_name
from soundproof.text.positions import Builder, Code, Reading, as_is

_UNIVERSES = re.compile(r"\.\{([^{}]*+)\}")


def _key(text: str, masked: str, command: Command) -> str:
    """What identifies a command apart from its name. The value is left out, as it may be restated wrongly."""
    if command.keyword == "instance":
        source = text[command.name_end : value_start(masked, command)]
    elif command.keyword == "set_option":
        return " ".join(masked[command.keyword_at : command.end].split(None, 2)[:2])
    elif command.keyword == "section":
        source = text[command.start : command.end]  # `noncomputable` and `public` matter.
    else:
        source = text[command.keyword_at : command.end]
    source = mask(source, keep_literals=True).replace(DOCSTRING, "")
    if command.keyword.startswith(("notation", "infix", "prefix", "postfix")):
        source = source.partition("=>")[0]
    return command.keyword + "".join(source.split())


def _arguments(masked: str, command: Command) -> list[str]:
    return masked[command.name_end : command.end].split()


class _Merge:
    """Which of the challenge's commands an attempt restates, and what to insert for the others."""

    def __init__(self, challenge: Challenge, code: Code, masked: str) -> None:
        self.challenge, self.code, self.masked = challenge, code, masked
        self.commands = split_commands(code.text, masked)
        self.targets = {declaration.position for declaration in challenge.declarations if declaration.target}
        self.restated: dict[int, int] = {}
        """From the index of a challenge's command to that of the attempt's."""
        self.pairs: dict[int, tuple[Command, Declaration]] = {}
        """The attempt's declarations that restate one, by offset."""
        self.named_right = True
        """Whether the attempt as it stands gives its targets their names."""
        self.missing: dict[int, list[Command]] = defaultdict(list)
        """By the index of the attempt's command that they go before."""
        self.insertions: list[tuple[int, str]] = []
        self._match_names()
        self._match_unnamed()
        self._find_missing()
        self._plan()

    def _match_names(self) -> None:
        free = {name: (index, command) for index, command, name in reversed(list(qualified(self.commands)))}
        unmatched = self.challenge.declarations[::-1]
        for exact in (True, False):
            candidates, unmatched = unmatched, []
            for wanted in candidates:
                full = wanted.full_name
                suffixes = (full[skip:] for skip in range(len(full) - len(wanted.command.name) + 1))
                name = next((name for name in ([wanted.name] if exact else suffixes) if name in free), None)
                if name is None:
                    unmatched.append(wanted)
                    continue
                index, command = free.pop(name)
                self.restated[wanted.position] = max(index, self.restated.get(wanted.position, 0))
                self.pairs[command.start] = command, wanted
                self.named_right &= exact or not wanted.target

    def _match_unnamed(self) -> None:
        challenge = self.challenge
        wanted = [
            (position, command)
            for position, command in enumerate(challenge.commands)
            if position not in self.restated and (command.keyword == "instance" or not command.declarations())
        ]
        keywords = {command.keyword for _, command in wanted}
        by_key: dict[str, deque[int]] = defaultdict(deque)
        listed: dict[tuple[str, str], int] = {}
        for index, command in enumerate(self.commands):
            if command.keyword not in keywords or command.start in self.pairs:
                continue
            if command.keyword in ("open", "universe"):
                for word in _arguments(self.masked, command):
                    listed.setdefault((command.keyword, word), index)
            by_key[_key(self.code.text, self.masked, command)].append(index)
        for position, command in wanted:
            same = by_key.get(_key(challenge.text, challenge.masked, command))
            # A named instance is restated only under its name, or under none.
            if same and not (command.declarations() and self.commands[same[0]].name):
                self.restated[position] = same.popleft()
            elif command.keyword in ("open", "universe"):
                found = [listed.get((command.keyword, w), -1) for w in _arguments(challenge.masked, command)]
                if found and min(found) >= 0:
                    self.restated[position] = max(found)

    def _find_missing(self) -> None:
        before = 0
        for position, command in enumerate(self.challenge.commands):
            if position in self.restated:
                before = max(before, self.restated[position] + 1)
            elif position not in self.targets and command.keyword != "example" and command.keyword[0] != "#":
                self.missing[before].append(command)

    def _source(self, command: Command, universes: set[str]) -> str:
        if command.keyword != "universe":
            return self.challenge.source(command) + "\n"
        # Declaring a universe twice is an error.
        names = [name for name in _arguments(self.challenge.masked, command) if name not in universes]
        return f"universe {' '.join(names)}\n" if names else ""

    def _universes(self) -> set[str]:
        names = set()
        for command in self.commands:
            if command.keyword == "universe":
                names.update(_arguments(self.masked, command))
            elif command.name and (own := _UNIVERSES.match(self.masked, command.name_end - 1, command.end)):
                names.update(own[1].replace(",", " ").split())
        return names

    def _plan(self) -> None:
        """Walk the merged file, since the namespaces we insert change what the attempt's names mean."""
        scopes = Scopes()
        needed = any(command.keyword == "universe" for command in self.challenge.commands)
        universes = self._universes() if needed else set()
        for index in range(len(self.commands) + 1):
            command = self.commands[index] if index < len(self.commands) else None
            missing = self.missing.get(index, ())
            for inserted in missing:
                scopes.follow(inserted)
            if text := "".join(self._source(inserted, universes) for inserted in missing):
                if command:
                    self.insertions.append((command.start if index else 0, text))
                else:
                    self.insertions.append((len(self.code.text), "\n" + text))
            if command:
                scopes.follow(command)
                for part in command.members or (command,):
                    if part.start in self.pairs:
                        self._mend(*self.pairs[part.start], scopes)

    def _mend(self, command: Command, wanted: Declaration, scopes: Scopes) -> None:
        """Give a restated declaration the challenge's `open … in` and the challenge's name."""
        own = {tuple(wrapper.split()) for wrapper in command.wrappers}
        dropped = [wrapper for wrapper in wanted.command.wrappers if tuple(wrapper.split()) not in own]
        if wanted.target and dropped:
            self.insertions.append((command.start, "\n".join(dropped) + "\n"))
        if command.name[0] != "_root_" and scopes.qualify(command.name) != wanted.name:
            namespace = wanted.full_name[: -len(command.name)]
            self.insertions.append((command.name_at, show_name(("_root_", *namespace)) + "."))

    def reading(self) -> Reading:
        """The attempt with every insertion."""
        builder = Builder(self.code)
        for offset, text in self.insertions:
            builder.copy(offset)
            builder.insert(text)
        builder.copy(len(self.code.text))
        return builder.reading()

    def restates_definitions(self, missing: list[Command]) -> bool:
        """Whether the attempt has some of the challenge's definitions, perhaps in words we did not match."""
        restated = self.restated.keys() - self.targets
        if any(self.challenge.commands[position].keyword not in AMBIENT for position in restated):
            return True
        unnamed = {command.keyword for command in missing if not command.declarations()} - AMBIENT
        return any(command.keyword in unnamed for command in self.commands)


def file_readings(
    challenge: Challenge, code: Code, masked: str, *, has_header: bool, adds_imports: bool
) -> tuple[Reading, ...]:
    """The readings of an attempt made of commands: merged with the challenge, as it is, or both."""
    merge = _Merge(challenge, code, masked)
    if not merge.insertions:
        return (as_is(code),)
    merged = merge.reading()
    if not merge.named_right:
        return (merged,)
    missing = [command for commands in merge.missing.values() for command in commands]
    keywords = {command.keyword for command in missing}
    restates = merge.restates_definitions(missing)
    if keywords - AMBIENT:
        return (merged, as_is(code)) if restates or adds_imports else (merged,)
    if not (has_header or restates or "include" in keywords):
        return (merged,)
    # A file that opens namespaces of its own has probably opened all that it needs.
    own_setting = any(command.keyword in ("open", "variable") for command in merge.commands)
    return (as_is(code), merged) if own_setting else (merged, as_is(code))
