"""The kernel grader's calls, each made on a node. Nothing here looks at a proof."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from functools import partial as bind
from pathlib import Path
from typing import Any

from soundproof.cluster.cluster import Cluster
from soundproof.cluster.link import Lost
from soundproof.cluster.router import Need
from soundproof.core.task import Attempt, Task
from soundproof.core.verdict import Verdict
from soundproof.engine import Engine
from soundproof.kernel.episode import MAX_EPISODES
from soundproof.kernel.grader import Appraise
from soundproof.kernel.snippet.transcript import Checked
from soundproof.kernel.whole_file import Compiled
from soundproof.lean.pool import MAX_IDLE_PARENTS
from soundproof.lean.process import Cancelled
from soundproof.text.lean import split_header

_EPISODE_PATIENCE, _IMPORT_PATIENCE = 10, 1
_HEADER_CHARACTERS = 20_000
_NOT_FOR_NODES = dict.fromkeys(("reference", "reference_source", "rubric"))


class ClusterGrader:
    """Stands in for a `KernelGrader`. The arguments are those of `Cluster`."""

    def __init__(
        self, options: Mapping[str, Any], wait: float, resized: Callable[[int], None], stop: Cancelled
    ) -> None:
        project, comparator = options["project"], options["comparator"]
        paths = {
            "project": project and _on_nodes(project),
            "comparator": comparator and _program(comparator),
            "external_kernel": [
                *map(_program, options["external_kernel"][:1]),
                *options["external_kernel"][1:],
            ],
        }
        self.cluster = Cluster({**options, **paths}, wait, resized, stop)

    def versions(self) -> dict[str, str]:
        facts = self.cluster.facts
        return {"lean": facts["Lean"].split()[0], "build": facts["the project build"]}

    def grade(
        self,
        task: Task,
        attempt: Attempt,
        cancelled: Cancelled,
        appraise: Appraise | None,
        episode: str | None,
        for_reward: bool,
    ) -> Verdict:
        job = bind(
            _grade, task.model_copy(update=_NOT_FOR_NODES), attempt, bool(appraise), episode, for_reward
        )
        try:
            return self.cluster.run(job, needs(task, episode), cancelled, _is_fault)
        except Lost as error:
            return Verdict.error(attempt, "grader_fault", str(error))

    def can_grade(self, task: Task, cancelled: Cancelled) -> bool:
        try:
            return self.cluster.run(
                bind(_can_grade, task.model_copy(update=_NOT_FOR_NODES)), needs(task), cancelled
            )
        except Lost:
            return False

    def compile(self, source: str, cancelled: Cancelled) -> Compiled:
        return self.cluster.run(bind(_compile, source), [_imports(source)], cancelled)

    def check_snippet(
        self, source: str, timeout: float, strict: bool, cancelled: Cancelled, *, guest: bool
    ) -> Checked:
        job = bind(_check_snippet, source, timeout, strict, guest)
        return self.cluster.run(job, [_imports(source)], cancelled)

    def end_episode(self, episode: str, task: Task) -> None:
        job = bind(_end_episode, episode, task.model_copy(update=_NOT_FOR_NODES))
        self.cluster.drop(needs(task, episode)[0], job)

    def close(self) -> None:
        self.cluster.close()


def needs(task: Task, episode: str | None = None) -> list[Need]:
    """What grading `task` leaves warm, the most particular first."""
    found = [] if episode is None else [Need("episode", (episode, task.id), MAX_EPISODES, _EPISODE_PATIENCE)]
    if task.context:
        found.append(Need("context", hash(task.context), MAX_IDLE_PARENTS, _IMPORT_PATIENCE))
    return [*found, _imports(task.context or task.challenge or "")]


def _is_fault(verdict: Verdict) -> bool:
    return verdict.reason in ("grader_fault", "disk_full")


def _imports(text: str) -> Need:
    return Need("header", split_header(text[:_HEADER_CHARACTERS])[0], MAX_IDLE_PARENTS, _IMPORT_PATIENCE)


def _on_nodes(path: str | Path) -> str:
    """A node has its own home, which `~` means, and no use for the driver's working folder."""
    return os.fspath(path if os.fspath(path).startswith("~") else Path(path).absolute())


def _program(name: str | Path) -> str:
    return _on_nodes(name) if "/" in os.fspath(name) else os.fspath(name)


def _grade(
    task: Task,
    attempt: Attempt,
    appraise: bool,
    episode: str | None,
    for_reward: bool,
    engine: Engine,
    cancelled: Cancelled,
) -> Verdict:
    appraiser = engine._appraiser if appraise else None
    return engine._kernel_grader().grade(task, attempt, cancelled, appraiser, episode, for_reward)


def _can_grade(task: Task, engine: Engine, cancelled: Cancelled) -> bool:
    return engine._kernel_grader().can_grade(task, cancelled)


def _end_episode(episode: str, task: Task, engine: Engine, _: Cancelled) -> None:
    engine._kernel_grader().end_episode(episode, task)


def _compile(source: str, engine: Engine, cancelled: Cancelled) -> Compiled:
    return engine._kernel_grader().compile(source, cancelled)


def _check_snippet(
    source: str, timeout: float, strict: bool, guest: bool, engine: Engine, cancelled: Cancelled
) -> Checked:
    return engine._kernel_grader().check_snippet(source, timeout, strict, cancelled, guest=guest)
