"""Elaboration alone: one prover for all attempts, with no fork, no judge and no kernel for theorems."""

import queue
from contextlib import ExitStack

from soundproof import Attempt, Limits, Task
from soundproof.lean.build import worker_program
from soundproof.lean.pool import Pool, Start
from soundproof.lean.process import Process
from soundproof.lean.project import Project
from soundproof.lean.report import compile_text
from soundproof.text.lean import Header, split_header

_LIMITS = Limits(timeout=100_000)


class Floor:
    def __init__(self, project: Project, workers: int, headers: set[Header]) -> None:
        self._held = ExitStack()
        pool = Pool(worker_program(project.toolchain), project, "none")
        self._held.callback(pool.close)
        parents = {h: self._held.enter_context(pool.lease(Start(h), _LIMITS, bool)) for h in headers}
        self._idle: queue.SimpleQueue[dict[Header, Process]] = queue.SimpleQueue()
        for _ in range(workers):
            self._idle.put(
                {h: self._held.enter_context(pool.child(warm, _LIMITS, bool)) for h, warm in parents.items()}
            )

    def check(self, task: Task, attempt: Attempt) -> bool:
        header, body = split_header(attempt.proof)
        worker = self._idle.get()
        try:
            # So that it takes nothing over from the last text.
            compile_text(worker[header], "prover", "#exit", _LIMITS)
            return not compile_text(worker[header], "prover", body, _LIMITS, defer_kernel=True)[0].failure
        finally:
            self._idle.put(worker)

    def close(self) -> None:
        self._held.close()
