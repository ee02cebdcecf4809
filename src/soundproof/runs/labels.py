"""A run's Lean attempts as whole files, each labelled by compiling it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

from soundproof.engine import Engine
from soundproof.kernel.imports import private_level
from soundproof.kernel.source import Header, read_attempt, split_header
from soundproof.kernel.source.commands import qualified, split_commands
from soundproof.kernel.source.lexer import mask, show_name
from soundproof.rows import is_text
from soundproof.runs.examples import Seen, whole
from soundproof.runs.run import Run
from soundproof.task import Attempt, Task
from soundproof.validity.rows import Labelled, theorem_key
from soundproof.verdict import Verdict

_BATCH = 256
_SORRY = re.compile(r"\b(?:sorry|admit)\b")
_NOT_COMPILED = ("forbidden_import", "bad_submission", "resource_limit", "aborted")

_Job = tuple[Task, Verdict, list[str]]


def labelled(run: Run, engine: Engine, left_out: Counter[str]) -> Iterator[Labelled]:
    """One row for each distinct file. `left_out` counts the other attempts, by cause.

    A verdict is no label: a file may compile and be refused, or earn credit and not compile.
    """
    jobs, seen = _jobs(run, left_out), Seen()
    source = run.info.settings.model if run.info else run.name
    threads = ThreadPoolExecutor(engine.workers)
    try:
        while batch := list(islice(jobs, _BATCH)):
            for row in threads.map(lambda job: _label(engine, source, *job), batch):
                if row and seen.add(row.lean):
                    yield row
                else:
                    left_out["duplicate" if row else "no answer from Lean"] += 1
    finally:
        threads.shutdown(wait=False, cancel_futures=True)


def _jobs(run: Run, left_out: Counter[str]) -> Iterator[_Job]:
    seen = Seen()
    left_out["null"] += sum(each.reward is None for each in run.entries())
    for task, attempt, verdict in whole(run, (each for each in run.entries() if each.reward is not None)):
        if task.kind != "lean" or attempt.files:
            left_out["several files" if task.kind == "lean" else "prose"] += 1
        elif verdict.reason in _NOT_COMPILED:
            left_out[verdict.reason] += 1
        elif not (files := _files(task, attempt)):
            left_out["no Lean"] += 1
        elif not seen.add(files[0]):
            left_out["duplicate"] += 1
        else:
            yield task, verdict, files


def _label(engine: Engine, source: str, task: Task, verdict: Verdict, files: list[str]) -> Labelled | None:
    """Of the ways to read an attempt, takes the one that Lean treats as it did in grading, else the first."""
    error = next((each.text for each in verdict.diagnostics if each.severity == "error"), None)
    tried = []
    for file in files:
        tried.append((file, compiled := engine.compile(file)))
        if error[:80] in compiled.message if error else compiled.valid or "`sorry`" in compiled.message:
            tried.reverse()
            break
    file, (valid, _, seconds) = tried[0]
    if valid is None:
        return None
    theorem = theorem_key(task.challenge or "")
    return Labelled(lean=file, valid=valid, theorem=theorem, source=source, seconds=seconds)


def _files(task: Task, attempt: Attempt) -> list[str]:
    """Each reading of the attempt, after the task's header and context."""
    challenge = task.challenge or ""
    read = read_attempt(attempt.proof, challenge, _theorems(task), task.definition_names)
    header, context = split_header(task.context) if task.context else (split_header(challenge)[0], "")
    if own := read.header:
        module = header.module if task.context else own.module
        header = Header(module, header.prelude, tuple(dict.fromkeys(header.imports + own.imports)))
        header = header if module else private_level(header)
    opening = [part for part in (_spelt(header), context.strip("\n")) if part.strip()]
    texts = [each.text for each in read.readings if mask(each.text).strip() and is_text(each.text)]
    return ["\n\n".join([*opening, _without_blank_start(text).rstrip()]) + "\n" for text in texts]


def _theorems(task: Task) -> tuple[str, ...]:
    """Those that the task names, or else leaves as `sorry`."""
    if task.theorem_names:
        return task.theorem_names
    masked = mask(text := split_header(task.challenge or "")[1])
    return tuple(
        show_name(name)
        for _, command, name in qualified(split_commands(text, masked))
        if command.keyword in ("theorem", "lemma") and _SORRY.search(masked, command.name_end, command.end)
    )


def _without_blank_start(text: str) -> str:
    return text[text.rfind("\n", 0, len(text) - len(text.lstrip())) + 1 :]


def _spelt(header: Header) -> str:
    """As people write it, without the quotes that the grader puts round each name."""
    lines = ["module"] * header.module + ["prelude"] * header.prelude
    lines += [f"{'public ' * i.public}{'meta ' * i.meta}import {'all ' * i.all}{i}" for i in header.imports]
    return "\n".join(lines)
