"""Takes a reference proof apart, with the `derive` role of `lean/Worker/Tools/Derive/Serve.lean`."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Literal

from soundproof.core.errors import InputError
from soundproof.core.observer import Observer
from soundproof.core.task import Attempt, Limits, Task, Value
from soundproof.engine import Engine, Sandbox
from soundproof.kernel.challenge import BrokenTask, Challenges
from soundproof.kernel.grader import KernelGrader
from soundproof.kernel.modules import Cores
from soundproof.kernel.outcome import Failed
from soundproof.kernel.trial import Trial
from soundproof.lean.build import require_role
from soundproof.lean.parent import spell_header
from soundproof.lean.runner import JobCrashed, WorkerLost
from soundproof.lean.usage import OverLimit


class ProofPart(Value):
    """A statement that a reference proves, or a special case of a target. See `Part` in `Serve.lean`."""

    kind: Literal["target", "lemma", "step", "case"]
    name: str
    command: int
    span: tuple[int, int]
    tokens: int
    states: tuple[int, ...]
    uses: tuple[int, ...]
    signature: str | None = None
    dropped: Literal["answer", "foreign", "target", "repeat", "listed"] | None = None


class ReferenceCommand(Value):
    """One command of a reference, with the numbers of the other commands that it needs."""

    kind: Literal["hole", "theorem", "mutual", "definition", "attribute", "query", "setting"]
    span: tuple[int, int]
    mentions: tuple[int, ...]
    """Those that it names, which also finds a lemma that leaves no trace in the proof term."""
    uses: tuple[int, ...]


class ParsedReference(Value):
    """An accepted reference, with its commands and parts. Spans are byte offsets in `source`."""

    header: str
    source: bytes
    commands: tuple[ReferenceCommand, ...]
    parts: tuple[ProofPart, ...]

    def text(self, start: int, end: int) -> str:
        """Returns a span's text, indented to its column, since Lean reads columns."""
        line = self.source.rfind(b"\n", 0, start) + 1
        return " " * len(self.source[line:start].decode()) + self.source[start:end].decode()


class NoUsableReference(Exception):
    """Says why no milestone or easier task can be made from a task's reference."""


class ReferenceReader:
    """Has Lean take references apart. It is safe to call from many threads, and starts Lean when needed."""

    def __init__(self, engine: Engine, limits: Limits) -> None:
        self._engine, self._limits = engine, limits
        self.stopped = threading.Event()

    def read(self, task: Task, definitions: Sequence[str] = ()) -> ParsedReference:
        """Parts are stated after the challenge and `definitions`. Raises `NoUsableReference`."""
        if task.kind != "lean":
            raise NoUsableReference("it is not a Lean task")
        if not (task.reference or "").strip():
            raise NoUsableReference(
                "its reference is in a repository" if task.reference_source else "it has no reference"
            )
        try:
            grader = self._engine.kernel_grader()
            return grader.runner.retry(lambda: self._read(grader, task, definitions), self.stopped.is_set)
        except BrokenTask as error:
            raise NoUsableReference(f"the task is broken: {error}") from None
        except (JobCrashed, OverLimit) as error:
            raise NoUsableReference(f"the process reading its reference {error}") from None
        except WorkerLost as error:
            raise NoUsableReference(f"its reference could not be read: {error}") from None

    def accepts(self, task: Task) -> bool:
        """Whether the grader accepts the task's reference."""
        attempt = Attempt(task_id=task.id, proof=task.reference or "")
        return self._engine.kernel_grader().grade(task, attempt, self.stopped.is_set).reward == 1

    def _read(self, grader: KernelGrader, task: Task, definitions: Sequence[str]) -> ParsedReference:
        pool, stopped = grader.pool, self.stopped.is_set
        require_role(pool.program, "derive", "Deriving tasks from a reference")
        limits = (task.limits or Limits()).over(self._limits)
        bare = task.model_copy(update={"milestones": ()})
        challenge = Challenges(pool).get(bare, limits, stopped)
        trial = Trial(pool, grader.project, bare, task.reference or "", limits, stopped, Cores(1), {})
        outcome = trial.run(challenge)
        if isinstance(outcome, Failed):
            raise NoUsableReference(f"its reference is rejected ({outcome.reason}): {outcome.message}")
        assert outcome.header  # A reference is one file.
        given = challenge.outline.text[: challenge.outline.end_of(challenge.targets)]
        start = replace(challenge.start, header=outcome.header)
        with (
            pool.lease(start, challenge.limits, stopped, start != challenge.start) as warm,
            pool.child(warm, challenge.limits, stopped) as child,
        ):
            request: dict[str, object] = {
                "challenge": "\n".join([given, *definitions]),
                "reference": outcome.text,
                "theorems": challenge.theorems,
                "holes": task.definition_names,
                "listed": [each.statement for each in task.milestones],
                "modules": sorted(warm.parent.modules - challenge.modules),
            }
            child.send({"role": "derive"}, request)
            reply = json.loads(child.receive())
        if "error" in reply:
            raise NoUsableReference(reply["error"])
        return ParsedReference(header=spell_header(outcome.header), source=outcome.text.encode(), **reply)


def derive_all(
    tasks: Iterable[Task],
    make: Callable[[Task, ReferenceReader], list[Task]],
    observer: Observer | None,
    *,
    project: str | Path | None,
    workers: int | None,
    timeout: float | None,
    memory: int | None,
    sandbox: Sandbox,
) -> list[Task]:
    """Returns the tasks that `make` gives for each task, in order."""
    tasks, observer = list(tasks), observer or Observer()
    engine = Engine(tasks, project=project, workers=workers, timeout=timeout, memory=memory, sandbox=sandbox)
    reader = ReferenceReader(engine, Limits.model_validate({"timeout": timeout, "memory_mb": memory}))
    threads = ThreadPoolExecutor(engine.workers, thread_name_prefix="soundproof-derive")
    made: dict[str, Task] = {}
    observer.begin(0, len(tasks))
    try:
        for results in threads.map(lambda task: make(task, reader), tasks):
            for task in results:
                if made.setdefault(task.id, task) is not task:
                    raise InputError(
                        f"two tasks would have the id {task.id!r}; start from the original tasks"
                    )
            observer.advance()
    finally:
        reader.stopped.set()
        threads.shutdown(cancel_futures=True)
        engine.close()
    return list(made.values())


def noted(task: Task, key: str, notes: Iterable[str]) -> Task:
    """Returns `task` with its notes under `key` in its metadata, in place of any from an earlier run."""
    metadata = {name: value for name, value in task.metadata.items() if name != key}
    if note := "; ".join(notes):
        metadata[key] = note
    return task.model_copy(update={"metadata": metadata})
