"""One policy's episode at one task, which every protocol and trainer is built on."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, Self, TypeVar

from pydantic import BaseModel, ValidationError

from soundproof.core.backend import Secrets
from soundproof.core.futures import completed
from soundproof.core.task import Attempt, Task
from soundproof.core.verdict import Verdict
from soundproof.session.feedback import Feedback
from soundproof.session.grader import Grader

Input = TypeVar("Input", bound=BaseModel)


class ToolRefused(ValueError):
    """A call that was not made. The episode is as it was, and the policy may be shown the message."""

    def __init__(
        self, cause: Literal["not_found", "input_validation", "episode_finished"], message: str
    ) -> None:
        super().__init__(message)
        self.cause = cause


@dataclass(frozen=True)
class ToolResult:
    """What a tool answers. `text` and `metadata` are safe to show to the policy."""

    text: str
    metadata: Mapping[str, Any] = field(default_factory=dict)
    verdict: Verdict | None = None
    """The episode's verdict, from the tool that ends it."""


@dataclass(frozen=True)
class Tool(Generic[Input]):
    """Something that a policy can do. It reads the description, and those of the input's fields."""

    name: str
    description: str
    input: type[Input]
    run: Callable[[Session, Input], Future[ToolResult]]
    """Queues the work without blocking. Cancelling the future stops it."""
    lean_only: bool = True
    ends_episode: bool = False

    def suits(self, task: Task) -> bool:
        return task.kind == "lean" or not self.lean_only


class Session:
    """Any number of tool calls, then one graded proof. Use it from one thread or event loop at a time.

    Args:
        secrets: A client's own keys for the judge.
        max_calls: How many tool calls the policy may make besides its submission.
        show_milestones: Whether the answer to a submission names the milestones that it earned.
    """

    def __init__(
        self,
        grader: Grader,
        task_id: str,
        *,
        secrets: Secrets | None = None,
        max_calls: int | None = None,
        show_milestones: bool = False,
    ) -> None:
        self.grader, self.task_id, self.show_milestones = grader, task_id, show_milestones
        self.verdict: Future[Verdict] | None = None
        """The grading of the submitted proof, once there is one."""
        self._secrets, self._calls_left = secrets, max_calls
        self._submitted: str | None = None
        self._episode: str | None = None
        self._turns: list[Future[Any]] = []

    @property
    def task(self) -> Task:
        return self.grader.tasks[self.task_id]

    def call(self, tool: Tool[Any], given: object) -> Future[ToolResult]:
        """Runs a tool on what the policy gave it. Raises `ToolRefused`."""
        try:
            checked = tool.input.model_validate(given)
        except ValidationError as error:
            self._require_open()
            faults = (f"`{'.'.join(map(str, e['loc'])) or 'input'}`: {e['msg']}" for e in error.errors())
            raise ToolRefused("input_validation", f"invalid input: {'; '.join(faults)}") from None
        if not tool.ends_episode:
            self._require_open()
            if self._calls_left is not None:
                if self._calls_left <= 0:
                    return completed(ToolResult("No checks are left. Submit your proof."))
                self._calls_left -= 1
        return tool.run(self, checked)

    def check(self, proof: str) -> Future[Feedback]:
        """What the policy may be told of a proof that it has not submitted."""
        return self._turn(lambda episode: self.grader.submit_check(self._attempt(proof), episode))

    def grade_turn(self, attempt: Attempt, *, strict: bool = False) -> Future[Verdict]:
        """A verdict that leaves the episode open, for a harness that grades each of a policy's replies."""
        return self._turn(lambda episode: self.grader.submit_turn(attempt, episode, strict=strict))

    def submit(self, proof: str) -> Future[Verdict]:
        """Grades the episode's one proof. If that fails through no fault of its own, it may be sent again."""
        if self.verdict and proof == self._submitted:
            if not _failed(self.verdict):
                return self.verdict
        else:
            self._require_open()
        self.verdict = self.grader.submit(self._attempt(proof), secrets=self._secrets)
        self._submitted = proof
        self._free_prover()
        return self.verdict

    def forfeit(self, verdict: Verdict) -> None:
        """Ends the episode with a verdict that a protocol gives itself, as for an oversized request."""
        self._require_open()
        self.verdict = completed(verdict)
        self._free_prover()

    def close(self) -> None:
        """Stops the episode's work, and frees what the grader keeps for it."""
        for work in filter(None, [*self._turns, self.verdict]):
            work.cancel()
        self._free_prover()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _attempt(self, proof: str) -> Attempt:
        return Attempt(task_id=self.task_id, proof=proof)

    def _turn(self, start: Callable[[str], Future[Any]]) -> Future[Any]:
        self._require_open()
        # The name is random, since whoever knows it can affect this episode's feedback.
        self._episode = self._episode or uuid.uuid4().hex
        work = start(self._episode)
        self._turns = [*(each for each in self._turns if not each.done()), work]
        return work

    def _free_prover(self) -> None:
        if self._episode:
            self.grader.end_episode(self.task_id, self._episode)
            # A turn that is still queued will make another prover, which `close` then frees.
            if all(each.done() for each in self._turns):
                self._episode = None

    def _require_open(self) -> None:
        if self.verdict:
            raise ToolRefused("episode_finished", "the episode is over: a proof is already submitted")


def _failed(work: Future[Verdict]) -> bool:
    return work.done() and (work.cancelled() or bool(work.exception()) or work.result().reward is None)
