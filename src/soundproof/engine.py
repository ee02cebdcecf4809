"""The engine: routes attempts to graders, a fixed number at a time."""

from __future__ import annotations

import hashlib
import logging
import os
import threading
from collections.abc import Callable, Container, Hashable, Iterable, Mapping, Sequence
from concurrent.futures import CancelledError, Future, InvalidStateError
from contextlib import suppress
from functools import partial as bind
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Literal, NamedTuple, get_args

from pydantic import ValidationError

from soundproof.core.errors import InputError, SoundproofError
from soundproof.core.task import Attempt, Limits, Task
from soundproof.core.verdict import Verdict
from soundproof.credit import PartialCredit
from soundproof.grading import Grading
from soundproof.rubric import Judge, Panel, Secrets, keys
from soundproof.scheduler import Scheduler
from soundproof.session.feedback import Feedback, feedback, uncheckable
from soundproof.session.prompt import task_prompt
from soundproof.validity import choose
from soundproof.validity.screen import Screen

if TYPE_CHECKING:
    from soundproof.cluster.grader import ClusterGrader
    from soundproof.credit.appraise import Appraiser
    from soundproof.kernel.grader import KernelGrader
    from soundproof.kernel.snippet.transcript import Checked
    from soundproof.kernel.whole_file import Compiled
    from soundproof.rubric.grader import RubricGrader

Credit = Literal["strict", "partial"]
Sandbox = Literal["auto", "landlock", "namespaces", "user", "none"]

_log = logging.getLogger("soundproof")


class _Terms(NamedTuple):
    """How one attempt is to be graded."""

    secrets: Secrets | None = None
    strict: bool = False
    episode: str | None = None
    for_reward: bool = True


class Engine(Grading):
    """Grades attempts at a set of tasks. Use it in a `with` block, from any number of threads.

    A fault with one attempt or task is that attempt's verdict. Only `InputError` (a bad project or
    option) and `SetupError` (no toolchain or sandbox) are raised, since they would fail every attempt.

    Args:
        project: A built Lake project, whose toolchain, libraries and options are used.
        workers: Attempts checked at once. By default, the number of CPUs.
        timeout: Seconds of CPU time for an attempt, unless its task sets its own.
        memory: Megabytes of private memory for an attempt, unless its task sets its own.
        credit: `partial`, or a `PartialCredit`, also pays for milestones and equivalent statements.
        sandbox: `auto` is Landlock, else namespaces, else an error.
        judge: Who grades prose proofs. By default, `Judge()`.
        comparator: Your own Comparator, which is given each accepted Lean proof for a second opinion.
        external_kernel: The command of a further kernel, for Comparator to run.
        screen: A validity model that orders a group's attempts and, given a miss rate, skips unlikely ones.
        grader: `validity` pays for the predictions of the model in `validity_model`, and runs no Lean.
        ray: A Ray cluster to run Lean on, as `auto` or `HOST:PORT`. `workers` is then for each node.
        ray_wait: Seconds to wait for a node while the cluster has none.
    """

    def __init__(
        self,
        tasks: Iterable[Task] = (),
        *,
        project: str | Path | None = None,
        workers: int | None = None,
        timeout: float | None = None,
        memory: int | None = None,
        credit: Credit | PartialCredit = "strict",
        sandbox: Sandbox = "auto",
        judge: Judge | Panel | None = None,
        comparator: str | Path | None = None,
        external_kernel: Sequence[str] = (),
        screen: Screen | str | Path | None = None,
        grader: choose.Grader = "kernel",
        validity_model: str | Path | None = None,
        ray: str | None = None,
        ray_wait: float = 60,
    ) -> None:
        if isinstance(external_kernel, str) or (external_kernel and not comparator):
            raise InputError("an external kernel is a list of words, and needs a Comparator to run it")
        self._second_opinion = (comparator, tuple(external_kernel)) if comparator else None
        mode = "partial" if isinstance(credit, PartialCredit) else credit
        named = ("credit", mode, Credit), ("sandbox", sandbox, Sandbox), ("grader", grader, choose.Grader)
        for name, value, choices in named:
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
        self._panel = Panel.of(judge)
        self._kinds = {task.kind for task in self._tasks.values()}
        self._project = None if project is None else Path(project)
        self._sandbox = sandbox
        self._partial = PartialCredit() if credit == "partial" else None if credit == "strict" else credit
        needing_lean = {"partial credit": self._partial, "a screen": screen, "a Comparator": comparator}
        needing_lean["a Ray cluster"] = ray
        self._validity = choose.validity_grader(grader, validity_model, self.tasks, needing_lean)
        self._screener = choose.screener(screen, self.tasks, self._partial)
        self._reorders = bool(self._screener)
        self._appraiser: Appraiser | None = None
        self._progress_cap = self._partial.progress_cap if self._partial else 0
        self._judged = "informal" in self._kinds or bool(self._progress_cap)
        self._threads = Scheduler(self.workers, self._warm_headers)
        self._headers: dict[str, Hashable] = {}
        self._kernel: KernelGrader | None = None
        self._rubric: RubricGrader | None = None
        self._starting, self._seating = threading.Lock(), threading.Lock()
        self._closed = False
        self._nodes: ClusterGrader | None = None
        self._join: Callable[..., ClusterGrader] | None = None
        if ray is not None:
            from soundproof.cluster.address import joiner

            lean: dict[str, object] = {"project": project, "timeout": timeout, "memory": memory}
            lean |= {"comparator": comparator, "external_kernel": external_kernel, "workers": workers}
            self._join = joiner(ray, ray_wait, lean | {"sandbox": sandbox, "credit": credit})

    @property
    def capacity(self) -> int:
        """How many attempts can be graded at once."""
        judged = max(min(judge.concurrency for judge in self._panel.judges) // self._panel.samples, 1)
        return self.workers * (self._kinds != {"informal"}) + judged * self._judged

    @property
    def shows_milestones(self) -> bool:
        return bool(self._partial and self._partial.show_milestones)

    def prompt(self, task_id: str) -> str:
        """The text to give a policy."""
        return task_prompt(self._tasks[task_id], milestones=self.shows_milestones)

    def settings(self) -> dict[str, object]:
        """What decides verdicts, for the record: credit, judge, limits and project. No key, URL or log."""
        private = dict.fromkeys(("api_key", "base_url", "log"))
        judges = tuple(judge.model_copy(update=private) for judge in self._panel.judges)
        return {
            "credit": self._partial or "strict",
            "judge": self._panel.model_copy(update={"judges": judges}) if self._judged else None,
            "limits": self._limits,
            "project": self._project and str(self._project.resolve()),
            "predictor": (predictor := self._validity or self._screener) and predictor.standard,
        }

    def versions(self) -> dict[str, str]:
        """Lean's version, and a hash of the project's options and build. Empty without Lean tasks."""
        if "lean" not in self._kinds or self._validity:
            return {}
        return self._lean().versions()

    def asks_judge(self, task: Task) -> bool:
        """Whether grading this task may need a judge's key."""
        return task.kind == "informal" or bool(self._progress_cap)

    def start(self, *, require_key: bool = True) -> None:
        """Sets up the toolchain, tests the sandbox and looks for the judge's key now, not at first use."""
        if self._judged:
            if require_key:
                self.check_key()
            self._rubric_grader()
        if "lean" in self._kinds and not self._validity:
            self._lean()

    def check_key(self, secrets: Secrets | None = None) -> None:
        """Raises `InputError` unless each judge has a key, among `secrets` or the operator's."""
        for judge in self._panel.judges:
            keys.resolve(judge, secrets)

    def submit(
        self, attempt: Attempt, *, secrets: Secrets | None = None, strict: bool = False
    ) -> Future[Verdict]:
        """Queues an attempt. Cancelling the future stops the work, even once it has begun.

        `secrets` are a client's own keys for the judge, by the names `chat_api_key` and `openai_api_key`.
        With `strict`, no partial credit is looked for and no screen applies, as suits feedback in an episode.
        """
        return self._submit(attempt, _Terms(secrets, strict))

    def submit_turn(
        self, attempt: Attempt, episode: str | None, *, strict: bool = False, for_reward: bool = True
    ) -> Future[Verdict]:
        """As `submit`, but what is unchanged since the last turn of `episode` is not checked again.

        Unless `for_reward` is off, a proof is accepted only once it has also compiled apart from those turns.
        """
        return self._submit(attempt, _Terms(None, strict, episode, for_reward))

    def end_episode(self, task_id: str, episode: str) -> None:
        """Frees what is kept for `episode`, which otherwise waits to be crowded out. It does not block."""
        lean = self._nodes or self._kernel
        if lean and not self._closed and (task := self._tasks.get(task_id)):
            self._threads.submit(bind(lean.end_episode, episode, task), self._task_header(task))

    def digest(self, attempt: Attempt, *, strict: bool = False) -> str:
        """A hash of the task, the proof and the settings. A verdict serves any attempt with its digest."""
        task = self._tasks.get(attempt.task_id)
        partial = None if strict else self._partial
        credit = partial.model_dump(exclude={"show_milestones"}) if partial else "strict"
        facts: list[object] = [attempt.task_id, task and task.digest(), credit]
        if task and task.kind == "lean" and self._validity:
            facts += [self._validity.standard, *([attempt.content()] if attempt.files else [])]
        elif task and task.kind == "lean":
            limits = (task.limits or Limits()).over(self._limits)
            facts += [dict(limits), self._lean().versions()["build"]]
            facts += [attempt.content()] if attempt.files else []
            facts += ["second opinion", self._second_opinion[1]] if self._second_opinion else []
            facts += [self._standard(), task.reference] if partial and partial.progress_cap else []
            facts += filter(None, [self._screener and not strict and self._screener.standard])
        elif task:
            facts[2:] = self._standard()
        text = f"{facts!r}\n{attempt.proof}"
        return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]

    def check(self, attempt: Attempt, *, episode: str | None = None) -> Feedback:
        """What a policy may be told of a Lean attempt while it can still try again. It holds no reward.

        Checks with the same `episode` redo only what has changed. Never give two episodes one name.
        """
        if refusal := uncheckable(self._tasks.get(attempt.task_id)):
            return refusal
        work = self.submit_turn(attempt, episode, strict=True, for_reward=False)
        try:
            return feedback(self._tasks[attempt.task_id], work.result())
        finally:
            work.cancel()

    async def acheck(self, attempt: Attempt, *, episode: str | None = None) -> Feedback:
        import asyncio

        if refusal := uncheckable(self._tasks.get(attempt.task_id)):
            return refusal
        work = self.submit_turn(attempt, episode, strict=True, for_reward=False)
        return feedback(self._tasks[attempt.task_id], await asyncio.wrap_future(work))

    def compile(self, source: str) -> Compiled:
        """Whether a whole Lean file compiles without `sorry`. No judge sees it: a label, never a reward."""
        if self._closed:
            raise SoundproofError("this engine is closed")
        return self._lean().compile(source, lambda: self._closed)

    def submit_snippet(
        self, source: str, timeout: float, strict: bool = False, cancelled: Callable[[], bool] = lambda: False
    ) -> Future[Checked]:
        """Queues a whole Lean file for the messages and goals of Lean's REPL. No statement is compared.

        With `strict`, the judge's objections are among the messages. Work stops once `cancelled()` is true.
        """
        if self._closed:
            raise SoundproofError("this engine is closed")
        if self._validity or self._kinds == {"informal"}:
            raise InputError("snippets need Lean, which does not run for prose tasks or the validity grader")

        def stop() -> bool:
            return self._closed or cancelled()

        def check() -> Checked:
            if stop():
                raise CancelledError
            return self._lean().check_snippet(source, timeout, strict, stop, guest=bool(self._tasks))

        return self._threads.submit(check, _header(source))

    def close(self) -> None:
        """Cancels unfinished attempts and ends every process."""
        self._closed = True
        self._threads.shutdown()
        with self._seating:
            if self._rubric:
                self._rubric.close()
        with self._starting:
            if self._kernel:
                self._kernel.close()
            if self._nodes:
                self._nodes.close()

    def _ordered(self, attempts: list[Attempt]) -> list[Attempt]:
        return self._screener.most_likely_first(attempts) if self._screener and attempts[1:] else attempts

    def _standard(self) -> list[object]:
        return [[judge.standard() for judge in self._panel.judges], self._panel.samples, self._panel.combine]

    def _lean(self) -> KernelGrader | ClusterGrader:
        return self._cluster_grader() or self._kernel_grader()

    def _cluster_grader(self) -> ClusterGrader | None:
        with self._starting:
            if self._join and not self._nodes:
                self._nodes = self._join(self._resize, lambda: self._closed)
                self._make_appraiser()
            return self._nodes

    def _resize(self, workers: int) -> None:
        self.workers = max(workers, 1)
        # Attempts that wait for a node give each node a choice of work.
        self._threads.resize(2 * self.workers)

    def _kernel_grader(self) -> KernelGrader:
        if self._join:
            raise InputError("this needs Lean on this machine, so it cannot use an engine with `ray`")
        with self._starting:
            if self._kernel is None:
                from soundproof.kernel.grader import KernelGrader
                from soundproof.kernel.second_opinion import SecondOpinion
                from soundproof.lean.project import load_project

                mode = None if self._sandbox == "auto" else self._sandbox
                project = load_project(self._project)
                second = SecondOpinion(project, *self._second_opinion) if self._second_opinion else None
                self._kernel = KernelGrader(project, self._limits, mode, self.workers, second)
                self._make_appraiser()
            return self._kernel

    def _make_appraiser(self) -> None:
        if self._partial:
            from soundproof.credit.appraise import Appraiser

            self._appraiser = Appraiser(self._partial)

    def _rubric_grader(self) -> RubricGrader:
        with self._seating:
            if self._rubric is None:
                from soundproof.rubric.grader import RubricGrader

                self._rubric = RubricGrader(self._panel)
            return self._rubric

    def _submit(self, attempt: Attempt, terms: _Terms) -> Future[Verdict]:
        if self._closed:
            raise SoundproofError("this engine is closed")
        if (task := self._tasks.get(attempt.task_id)) and task.kind == "informal":
            return self._rubric_grader().submit(task, attempt, self.digest(attempt), terms.secrets)
        future: Future[Verdict] = Future()
        self._threads.submit(bind(self._run, attempt, future, terms), task and self._task_header(task))
        return future

    def _task_header(self, task: Task) -> Hashable:
        if task.id not in self._headers and not self._validity:
            self._headers[task.id] = _header(task.context or task.challenge or "")
        return self._headers.get(task.id)

    def _warm_headers(self) -> Container[Hashable]:
        return self._kernel.pool.warm_headers() if self._kernel else ()

    def _run(self, attempt: Attempt, future: Future[Verdict], terms: _Terms) -> None:
        def cancelled() -> bool:
            return self._closed or future.cancelled()

        # The future stays pending until it has its result, which is what keeps it cancellable.
        with suppress(InvalidStateError):
            try:
                if cancelled():
                    raise CancelledError
                digest = self.digest(attempt, strict=terms.strict)
                verdict = self._grade(attempt, cancelled, terms).model_copy(update={"digest": digest})
                if not terms.strict and self._ask_about_progress(attempt, verdict, future, terms.secrets):
                    return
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

    def _grade(self, attempt: Attempt, cancelled: Callable[[], bool], terms: _Terms) -> Verdict:
        task = self._tasks.get(attempt.task_id)
        if task is None:
            return Verdict.error(attempt, "unknown_task", f"there is no task with the id {attempt.task_id!r}")
        if self._validity:
            return self._validity.grade(attempt)
        kernel = self._lean()
        appraiser = None if terms.strict else self._appraiser
        lean = bind(kernel.grade, task, attempt, cancelled, appraiser, terms.episode, terms.for_reward)
        if self._screener and not terms.strict:
            return self._screener.grade(attempt, bind(kernel.can_grade, task, cancelled), lean)
        return lean()

    def _ask_about_progress(
        self, attempt: Attempt, verdict: Verdict, future: Future[Verdict], secrets: Secrets | None
    ) -> bool:
        """Whether the judge will settle `future`. No Lean worker waits for it."""
        cap = self._progress_cap
        if not cap or verdict.reward is None:
            return False
        from soundproof.credit import progress

        if not (asked := progress.hearing(self._tasks[attempt.task_id], attempt, verdict, cap)):
            return False

        def settle(opinion: Future[Verdict]) -> None:
            with suppress(InvalidStateError):
                if not opinion.cancelled():
                    future.set_result(progress.with_opinion(verdict, opinion.result(), cap))
            if future.cancel():
                future.set_running_or_notify_cancel()

        opinion = self._rubric_grader().submit(*asked, verdict.digest or "", secrets)
        opinion.add_done_callback(settle)
        future.add_done_callback(lambda _: opinion.cancel())
        return True


def _header(source: str) -> Hashable:
    """It only orders the queue, so the start of a long text will do."""
    from soundproof.text.lean import split_header

    return split_header(source[:16_384])[0]


def _cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
