"""Taking a reference proof apart, with the `derive` role of `lean/Worker/Tools/Derive/Serve.lean`."""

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
from soundproof.lean.process import Died
from soundproof.lean.project import load_project
from soundproof.lean.usage import OverLimit


class Part(Value):
    """`Part` of `Serve.lean`."""

    kind: Literal["target", "lemma", "step", "case"]
    name: str
    command: int
    span: tuple[int, int]
    tokens: int
    states: tuple[int, ...]
    uses: tuple[int, ...]
    signature: str | None = None
    dropped: Literal["answer", "foreign", "target", "repeat", "listed"] | None = None


class Command(Value):
    kind: Literal["hole", "theorem", "mutual", "definition", "attribute", "query", "setting"]
    span: tuple[int, int]
    mentions: tuple[int, ...]
    """By name alone, which also finds a lemma that leaves no trace in the proof term."""
    uses: tuple[int, ...]


class Anatomy(Value):
    """An accepted reference. Spans are offsets in `source`."""

    header: str
    source: bytes
    commands: tuple[Command, ...]
    parts: tuple[Part, ...]

    def text(self, start: int, end: int) -> str:
        """From the line's start if only spaces come before, since Lean reads columns."""
        line = self.source.rfind(b"\n", 0, start) + 1
        return " " * len(self.source[line:start].decode()) + self.source[start:end].decode()


class Unusable(Exception):
    """Why nothing can be made from a task."""


class Reader:
    """Safe to call from many threads. Lean starts when the first task needs it."""

    def __init__(self, project: Path | None, limits: Limits, sandbox: Sandbox, workers: int) -> None:
        self._project, self._limits, self._workers = project, limits, workers
        self._mode = None if sandbox == "auto" else sandbox
        self._lean: tuple[KernelGrader, Challenges] | None = None
        self._lock = threading.Lock()
        self.stopped = threading.Event()

    def read(self, task: Task, definitions: Sequence[str] = ()) -> Anatomy:
        """Parts are stated after the challenge and `definitions`. Raises `Unusable`."""
        if task.kind != "lean":
            raise Unusable("it is not a Lean task")
        if not (task.reference or "").strip():
            raise Unusable(
                "its reference is in a repository" if task.reference_source else "it has no reference"
            )
        try:
            return self._read(task, definitions)
        except BrokenTask as error:
            raise Unusable(f"the task is broken: {error}") from None
        except (Died, OverLimit) as error:
            raise Unusable(f"the process reading its reference {error}") from None

    def accepts(self, task: Task) -> bool:
        """Whether the grader accepts the task's reference."""
        attempt = Attempt(task_id=task.id, proof=task.reference or "")
        return self._started()[0].grade(task, attempt, self.stopped.is_set).reward == 1

    def close(self) -> None:
        if self._lean:
            self._lean[0].close()

    def _started(self) -> tuple[KernelGrader, Challenges]:
        with self._lock:
            if not self._lean:
                grader = KernelGrader(load_project(self._project), self._limits, self._mode, self._workers)
                self._lean = grader, Challenges(grader.pool)
            return self._lean

    def _read(self, task: Task, definitions: Sequence[str]) -> Anatomy:
        grader, challenges = self._started()
        pool, stopped = grader.pool, self.stopped.is_set
        require_role(pool.program, "derive", "Deriving tasks from a reference")
        limits = (task.limits or Limits()).over(self._limits)
        bare = task.model_copy(update={"milestones": ()})
        challenge = challenges.get(bare, limits, stopped)
        trial = Trial(pool, grader.project, bare, task.reference or "", limits, stopped, Cores(1), {})
        outcome = trial.run(challenge)
        if isinstance(outcome, Failed):
            raise Unusable(f"its reference is rejected ({outcome.reason}): {outcome.message}")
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
            raise Unusable(reply["error"])
        return Anatomy(header=spell_header(outcome.header), source=outcome.text.encode(), **reply)


def derive_all(
    tasks: Iterable[Task],
    make: Callable[[Task, Reader], list[Task]],
    observer: Observer | None,
    *,
    project: str | Path | None,
    workers: int | None,
    timeout: float | None,
    memory: int | None,
    sandbox: Sandbox,
) -> list[Task]:
    """What `make` gives for each task, in order."""
    tasks, observer = list(tasks), observer or Observer()
    # It refuses bad settings and repeated ids as grading does, and starts nothing.
    with Engine(tasks, workers=workers, timeout=timeout, memory=memory, sandbox=sandbox) as engine:
        workers = engine.workers
    limits = Limits.model_validate({"timeout": timeout, "memory_mb": memory})
    reader = Reader(None if project is None else Path(project), limits, sandbox, workers)
    threads = ThreadPoolExecutor(workers, thread_name_prefix="soundproof-derive")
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
        reader.close()
    return list(made.values())


def noted(task: Task, key: str, notes: Iterable[str]) -> Task:
    """`task` with its notes under `key` in its metadata, in place of any from an earlier run."""
    metadata = {name: value for name, value in task.metadata.items() if name != key}
    if note := "; ".join(notes):
        metadata[key] = note
    return task.model_copy(update={"metadata": metadata})
