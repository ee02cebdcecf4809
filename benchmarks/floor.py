"""Elaboration alone: one prover for all attempts, with no fork, no judge and no kernel for theorems."""

import queue
from contextlib import ExitStack

from soundproof import Attempt, Limits, Task
from soundproof.lean.build import worker_program
from soundproof.lean.pool import Pool, Start
from soundproof.lean.process import Died, Process
from soundproof.lean.project import Project
from soundproof.lean.report import compile_text
from soundproof.lean.usage import OverLimit
from soundproof.text.lean import Header, split_header

_SETUP = Limits(timeout=100_000)


class Floor:
    """A prover that passes `timeout` is replaced."""

    def __init__(self, project: Project, workers: int, headers: set[Header], timeout: float = 3600) -> None:
        self._held, self._limits = ExitStack(), Limits(timeout=timeout)
        self._pool = Pool(worker_program(project.toolchain), project, "none")
        self._held.callback(self._pool.close)
        self._parents = {
            h: self._held.enter_context(self._pool.lease(Start(h), _SETUP, bool)) for h in headers
        }
        self._idle: queue.SimpleQueue[dict[Header, Process]] = queue.SimpleQueue()
        for _ in range(workers):
            self._idle.put({header: self._prover(header) for header in headers})

    def check(self, task: Task, attempt: Attempt) -> bool:
        return self.compiles(attempt.proof)

    def compiles(self, file: str) -> bool:
        header, body = split_header(file)
        worker = self._idle.get()
        try:
            worker[header].watch(self._limits)
            # So that it takes nothing over from the last text.
            compile_text(worker[header], "prover", "#exit", self._limits)
            report, _ = compile_text(worker[header], "prover", body, self._limits, defer_kernel=True)
            return not report.failure and not any("`sorry`" in each.text for each in report.diagnostics)
        except (OverLimit, Died):
            worker[header].close()
            worker[header] = self._prover(header)
            return False
        finally:
            self._idle.put(worker)

    def close(self) -> None:
        self._held.close()

    def _prover(self, header: Header) -> Process:
        return self._held.enter_context(self._pool.child(self._parents[header], _SETUP, bool))
