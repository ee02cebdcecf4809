"""The whole files that Lean would be given for an attempt, found without Lean."""

from __future__ import annotations

import re
from functools import lru_cache

from soundproof.core.task import Task
from soundproof.text.lean import Header, Import, read_attempt, split_header
from soundproof.text.lean.challenge import read_challenge, value_start
from soundproof.text.lean.commands import Command, qualified, split_commands
from soundproof.text.lean.lexer import mask, show_name

_SORRY = re.compile(r"\b(?:sorry|admit)\b")


def whole_files(task: Task, proof: str, *, skip_blank: bool = False) -> list[str]:
    """One for each way to read the attempt: header, context, and the code with no chat around it."""
    challenge = task.challenge or ""
    submission = read_attempt(proof, challenge, targets(task), task.definition_names)
    header, context = split_header(task.context) if task.context else (split_header(challenge)[0], "")
    if own := submission.header:
        module = header.module if task.context else own.module
        imports = (each if module else Import(each.name) for each in header.imports + own.imports)
        header = Header(module, header.prelude, tuple(dict.fromkeys(imports)))
    texts = [each.text for each in submission.readings if not skip_blank or mask(each.text).strip()]
    files = ("\n\n".join(filter(None, map(_trim, [header.spell(), context, text]))) for text in texts)
    return [f"{file}\n".encode(errors="replace").decode() for file in files]


def targets(task: Task) -> tuple[str, ...]:
    return task.theorem_names or _left_as_sorry(task.challenge or "")


def restates(task: Task, file: str) -> bool:
    """Whether the file spells each target's statement as the task does. It is no proof that they agree."""
    source = read_challenge(task.challenge or "", targets(task), task.definition_names)
    text = split_header(file)[1]
    masked = mask(text)
    code, wanted = mask(text, keep_literals=True), mask(source.text, keep_literals=True)
    stated = {_statement(code, masked, each) for _, each, _ in qualified(split_commands(text, masked))}
    return all(
        _statement(wanted, source.masked, each.command) in stated
        for each in source.declarations
        if each.target
    )


def _statement(code: str, masked: str, command: Command) -> tuple[tuple[str, ...], str]:
    return command.name[-1:], "".join(code[command.name_end : value_start(masked, command)].split())


@lru_cache(maxsize=1024)
def _left_as_sorry(challenge: str) -> tuple[str, ...]:
    text = split_header(challenge)[1]
    masked = mask(text)
    return tuple(
        show_name(name)
        for _, command, name in qualified(split_commands(text, masked))
        if command.keyword in ("theorem", "lemma") and _SORRY.search(masked, command.name_end, command.end)
    )


def _trim(text: str) -> str:
    """Without the blanks that stand in for a header. The first line keeps its indentation."""
    start = len(text) - len(text.lstrip())
    return text[text.rfind("\n", 0, start) + 1 :].rstrip()
