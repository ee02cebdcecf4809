"""The engine: routes attempts to graders, a fixed number at a time."""

from __future__ import annotations

import hashlib
import logging
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import CancelledError, Future, InvalidStateError, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Literal, Self, get_args

from pydantic import ValidationError

from soundproof.errors import InputError, SoundproofError
from soundproof.task import Attempt, Limits, Task
from soundproof.verdict import Verdict

if TYPE_CHECKING:
    from soundproof.kernel.grader import KernelGrader

Credit = Literal["strict"]
Sandbox = Literal["auto", "landlock", "namespaces", "user", "none"]

_log = logging.getLogger("soundproof")


class Engine:
    """Grades attempts at a set of tasks. Use it in a `with` block, from any number of threads.

    A fault with one attempt or task is that attempt's verdict. Only `InputError` (a bad project or
    option) and `SetupError` (no toolchain or sandbox) are raised, since they would fail every attempt.

    Args:
        project: A built Lake project, whose toolchain, libraries and options are used.
        workers: Attempts checked at once. By default, the number of CPUs.
        timeout: Seconds of CPU time for an attempt, unless its task sets its own.
        memory: Megabytes of private memory for an attempt, unless its task sets its own.
        sandbox: `auto` is Landlock, else namespaces, else an error.
    """

    def __init__(
        self,
        tasks: Iterable[Task] = (),
        *,
        project: str | Path | None = None,
        workers: int | None = None,
        timeout: float | None = None,
        memory: int | None = None,
        credit: Credit = "strict",
        sandbox: Sandbox = "auto",
    ) -> None:
        for name, value, choices in (("credit", credit, Credit), ("sandbox", sandbox, Sandbox)):
            if value not in get_args(choices):
                raise InputError(f"{name} must be one of {', '.join(get_args(choices))}, not {value!r}")
        if workers is not None and workers < 1:
            raise InputError(f"workers must be at least 1, not {workers}")
        try:
            self._limits = Limits.model_validate({"timeout": timeout, "memory_mb": memory})
        except ValidationError as error:
            raise InputError("; ".join(f"{e['loc'][0]}: {e['msg']}" for e in error.errors())) from None
        self._tasks: dict[str, Task] = {}
        for task in tasks:
            if self._tasks.setdefault(task.id, task) is not task:
                raise InputError(f"two tasks have the id {task.id!r}")
        self.tasks: Mapping[str, Task] = MappingProxyType(self._tasks)
        self.workers = workers or _cpus()
        self._project = None if project is None else Path(project)
        self._credit, self._sandbox = credit, sandbox
        self._threads = ThreadPoolExecutor(self.workers, thread_name_prefix="soundproof")
        self._kernel: KernelGrader | None = None
        self._starting = threading.Lock()
        self._closed = False

    def start(self) -> None:
        """Sets up the toolchain and tests the sandbox now, rather than at the first attempt."""
        if any(task.kind == "lean" for task in self._tasks.values()):
            self._kernel_grader()

    def submit(self, attempt: Attempt) -> Future[Verdict]:
        """Queues an attempt. Cancelling the future stops the work, even once it has begun."""
        if self._closed:
            raise SoundproofError("this engine is closed")
        future: Future[Verdict] = Future()
        self._threads.submit(self._run, attempt, future)
        return future

    def digest(self, attempt: Attempt) -> str:
        """A hash of the task, the proof and the settings. Attempts with equal digests have equal verdicts."""
        task = self._tasks.get(attempt.task_id)
        facts: list[object] = [attempt.task_id, task and task.digest(), self._credit]
        if task and task.kind == "lean":
            limits = (task.limits or Limits()).over(self._limits)
            facts += [dict(limits), self._kernel_grader().project.fingerprint()]
        text = f"{facts!r}\n{attempt.proof}"
        return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]

    def grade(self, attempt: Attempt) -> Verdict:
        return self.grade_many([attempt])[0]

    def grade_many(self, attempts: Iterable[Attempt]) -> list[Verdict]:
        """Verdicts in the order of the attempts. Identical attempts are checked once."""
        attempts = list(attempts)
        with self._submit_distinct(attempts) as futures:
            return _in_order(attempts, {key: future.result() for key, future in futures.items()})

    async def agrade(self, attempt: Attempt) -> Verdict:
        return (await self.agrade_many([attempt]))[0]

    async def agrade_many(self, attempts: Iterable[Attempt]) -> list[Verdict]:
        """As `grade_many`, without blocking the event loop. Cancelling it stops the work."""
        import asyncio

        attempts = list(attempts)
        with self._submit_distinct(attempts) as futures:
            return _in_order(attempts, {key: await asyncio.wrap_future(f) for key, f in futures.items()})

    def close(self) -> None:
        """Cancels unfinished attempts and ends every process."""
        self._closed = True
        self._threads.shutdown()
        with self._starting:
            if self._kernel:
                self._kernel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        import asyncio

        await asyncio.to_thread(self.close)

    @contextmanager
    def _submit_distinct(self, attempts: list[Attempt]) -> Iterator[dict[tuple[str, str], Future[Verdict]]]:
        futures: dict[tuple[str, str], Future[Verdict]] = {}
        try:
            for attempt in attempts:
                if (key := (attempt.task_id, attempt.proof)) not in futures:
                    futures[key] = self.submit(attempt)
            yield futures
        finally:
            for future in futures.values():
                future.cancel()

    def _kernel_grader(self) -> KernelGrader:
        with self._starting:
            if self._kernel is None:
                from soundproof.kernel.grader import KernelGrader
                from soundproof.kernel.project import load_project

                mode = None if self._sandbox == "auto" else self._sandbox
                self._kernel = KernelGrader(load_project(self._project), self._limits, mode)
            return self._kernel

    def _run(self, attempt: Attempt, future: Future[Verdict]) -> None:
        def cancelled() -> bool:
            return self._closed or future.cancelled()

        # The future stays pending until it has its result, which is what keeps it cancellable.
        with suppress(InvalidStateError):
            try:
                if cancelled():
                    raise CancelledError
                verdict = self._grade(attempt, cancelled).model_copy(update={"digest": self.digest(attempt)})
            except CancelledError:
                future.cancel()
            except SoundproofError as error:
                future.set_exception(error)
            except Exception as error:
                _log.exception("A fault in the grader, on task %r", attempt.task_id)
                future.set_result(Verdict.error(attempt, "grader_fault", f"internal {type(error).__name__}"))
            else:
                future.set_result(verdict)
        if future.cancelled():
            future.set_running_or_notify_cancel()

    def _grade(self, attempt: Attempt, cancelled: Callable[[], bool]) -> Verdict:
        task = self._tasks.get(attempt.task_id)
        if task is None:
            return Verdict.error(attempt, "unknown_task", f"there is no task with the id {attempt.task_id!r}")
        if task.kind != "lean":
            return Verdict.error(
                attempt, "broken_task", f"there is no grader for tasks of kind {task.kind!r}"
            )
        return self._kernel_grader().grade(task, attempt, cancelled)


def _in_order(attempts: list[Attempt], verdicts: dict[tuple[str, str], Verdict]) -> list[Verdict]:
    ordered, seen = [], set()
    for attempt in attempts:
        key = (attempt.task_id, attempt.proof)
        copy = {"attempt_id": attempt.attempt_id, "cached": True}
        ordered.append(verdicts[key].model_copy(update=copy) if key in seen else verdicts[key])
        seen.add(key)
    return ordered


def _cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
