"""A run's Lean attempts as whole files, each labelled by compiling it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import islice

from soundproof.core.futures import in_threads
from soundproof.core.task import Attempt, Task
from soundproof.core.verdict import Verdict
from soundproof.engine import Engine
from soundproof.lab.validity.rows import LabelledFile, theorem_key
from soundproof.rows import is_text
from soundproof.runs.examples import Seen, whole
from soundproof.runs.run import Run
from soundproof.validity.files import whole_files

_BATCH = 256
_NOT_COMPILED = ("forbidden_import", "bad_submission", "resource_limit", "aborted")

_Job = tuple[Task, Verdict, list[str]]


def labelled(run: Run, engine: Engine, left_out: Counter[str]) -> Iterator[LabelledFile]:
    """One row for each distinct file. `left_out` counts the other attempts, by cause.

    A verdict is no label: a file may compile and be refused, or earn credit and not compile.
    """
    jobs, seen = _jobs(run, left_out), Seen()
    source = run.info.settings.model if run.info else run.name
    while batch := list(islice(jobs, _BATCH)):
        for row in in_threads(lambda job: _label(engine, source, *job), batch, engine.workers):
            if row and seen.add(row.lean):
                yield row
            else:
                left_out["duplicate" if row else "no answer from Lean"] += 1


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


def _label(
    engine: Engine, source: str, task: Task, verdict: Verdict, files: list[str]
) -> LabelledFile | None:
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
    return LabelledFile(lean=file, valid=valid, theorem=theorem, source=source, seconds=seconds)


def _files(task: Task, attempt: Attempt) -> list[str]:
    return whole_files(task, attempt.proof, skip_blank=True) if is_text(attempt.proof) else []
