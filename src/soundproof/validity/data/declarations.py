"""A library without its proofs: what a model may know of the lemmas that files cite."""

from __future__ import annotations

from collections.abc import Iterator

from soundproof.text.lean.challenge import value_start
from soundproof.text.lean.commands import split_commands
from soundproof.text.lean.header import split_header
from soundproof.text.lean.lexer import DOCSTRING, mask
from soundproof.validity.rows import Declared


def declarations(source: str) -> Iterator[Declared]:
    text = split_header(source)[1]
    masked, code = mask(text), mask(text, keep_literals=True).replace(DOCSTRING, " ")
    scopes: list[str] = []
    for command in split_commands(text, masked):
        if command.keyword in ("namespace", "section"):
            scopes += [part * (command.keyword == "namespace") for part in command.name or ("",)]
        elif command.keyword == "end":
            del scopes[max(0, len(scopes) - max(1, len(command.name))) :]
        for each in command.declarations():
            name = each.name[1:] if each.name[0] == "_root_" else (*filter(None, scopes), *each.name)
            parts = code[each.start : each.name_at], code[each.name_end : value_start(masked, each)]
            if name:
                yield Declared(name=".".join(name), statement=" ".join(" ".join(parts).split()))
