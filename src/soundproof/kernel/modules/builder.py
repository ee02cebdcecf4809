"""Runs a prover for each module once its imports are built, and keeps what they make."""

import heapq
from collections.abc import Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from graphlib import TopologicalSorter
from typing import IO

from soundproof.core.task import Limits
from soundproof.core.verdict import Diagnostic
from soundproof.kernel.modules.budget import BuildBudget, Cores, SharedLimitExceeded
from soundproof.kernel.modules.cache import CompiledModule, ModuleCache
from soundproof.kernel.modules.graph import SubmissionModule
from soundproof.lean.build import RoleUnavailable
from soundproof.lean.pool import Pool, Warm
from soundproof.lean.process import Cancelled, Died, Process
from soundproof.lean.report import Report, located, read_report
from soundproof.lean.usage import OverLimit
from soundproof.text.lean import is_blank

# Of each severity, for the whole submission.
_MAX_DIAGNOSTICS = 64
_LOOK_FOR_IDLE_SECONDS = 0.25


@dataclass
class ModuleBuilder:
    """One build of one attempt. `hand_over` receives the declarations that `Submission.lean` ends with."""

    pool: Pool
    cores: Cores
    limits: Limits
    cancelled: Cancelled
    parents: Mapping[SubmissionModule, Warm]
    """Every module, after its imports, with the parent that it is forked from."""
    wanted: Sequence[str]
    context: str
    hand_over: IO[bytes]
    cache: ModuleCache

    def build(self) -> Report:
        """The report of the first module that fails, else of all. Raises `OverLimit` or `Died`."""
        self._budget = BuildBudget(self.limits)
        self._ranks = {module: rank for rank, module in enumerate(self.parents)}
        self._offsets: dict[SubmissionModule, int] = {}
        self._needed_below = len(self._ranks)
        self._store, self._keys = self.cache.store, ModuleCache.keys(self.parents)
        with ThreadPoolExecutor(self.cores.count) as threads:
            try:
                return self._schedule(threads)
            finally:
                self._needed_below = 0

    def _schedule(self, threads: ThreadPoolExecutor) -> Report:
        modules = list(self.parents)
        graph = TopologicalSorter({module: module.imports for module in modules})
        graph.prepare()
        ready: list[int] = []
        running: dict[Future[Report], tuple[SubmissionModule, bool]] = {}
        notes: dict[str, list[tuple[int, Diagnostic]]] = {"warning": [], "info": []}
        failed, alone = None, False
        while True:
            for module in graph.get_ready():
                heapq.heappush(ready, self._ranks[module])
            while ready and ready[0] < self._needed_below and not (alone and running):
                borrowed = any(not lent for _, lent in running.values())
                if borrowed and not self.cores.borrow():
                    break
                module = modules[heapq.heappop(ready)]
                future = threads.submit(self._prove, module)
                if borrowed:
                    future.add_done_callback(lambda _: self.cores.give_back())
                running[future] = module, borrowed
            if not running:
                kept = sorted((*notes["warning"], *notes["info"]), key=lambda note: note[0])
                return failed or Report(diagnostics=tuple(note for _, note in kept))
            for future in wait(running, _LOOK_FOR_IDLE_SECONDS, FIRST_COMPLETED).done:
                module, _ = running.pop(future)
                if (rank := self._ranks[module]) >= self._needed_below:
                    continue
                try:
                    report = future.result()
                except SharedLimitExceeded:
                    alone = True
                    heapq.heappush(ready, rank)
                    continue
                except OverLimit as error:
                    raise OverLimit(f"{error}, while building {module.path}") from None
                if report.failure:
                    # Earlier modules go on, so that the error reported does not depend on the schedule.
                    failed, self._needed_below = report, rank
                    continue
                graph.done(module)
                for severity, earlier in notes.items():
                    earlier += [(rank, each) for each in report.diagnostics if each.severity == severity]
                    earlier.sort(key=lambda note: note[0])
                    del earlier[_MAX_DIAGNOSTICS:]

    def _prove(self, module: SubmissionModule) -> Report:
        if cached := self.cache.modules.get(self._keys[module]):
            self._offsets[module] = cached.offset
            try:
                self._budget.check(module, cached.used)
                self._budget.finish(module, cached.used.disk)
            finally:
                self._budget.forget(module)
            return cached.report
        code, stored = module.read()[1], 0
        with self.pool.child(
            self.parents[module], self.limits, self.cancelled, self._store.read_only
        ) as prover:

            def check() -> bool:
                if self.cancelled() or self._ranks[module] >= self._needed_below:
                    raise CancelledError
                self._budget.check(module, replace(prover.used, disk=prover.used.disk + stored))
                return False

            prover.watch(self.limits, check)
            try:
                # Where a header was, Lean's parser takes blank text for an unfinished command.
                text = "" if is_blank(code.text) else code.text
                prover.send({"role": "module"}, self._job(module), text)
                if prover.receive(1) != b"true":
                    raise RoleUnavailable("this machine cannot map the compiled modules of a submission")
                report = read_report(prover)
                if not report.failure and module.is_root:
                    prover.receive_into(self.hand_over.write, self.limits.handover_mb)
                elif not report.failure:
                    stored = _image_size(prover)
                    check()
                    self._offsets[module], write = self._store.reserve(stored)
                    prover.send(str(self._offsets[module]))
                    prover.receive_into(write, self.limits.disk_mb)
                prover.settle()
                check()
                self._budget.finish(module, stored)
            finally:
                self._budget.forget(module)
        diagnostics = (located(each, code) if module.is_root else each for each in report.diagnostics)
        named = tuple(each.model_copy(update={"file": module.path}) for each in diagnostics)
        report = report.model_copy(update={"diagnostics": named})
        if not report.failure and not module.is_root:
            used = replace(prover.used, memory=0, disk=stored)
            self.cache.modules[self._keys[module]] = CompiledModule(self._offsets[module], report, used)
        return report

    def _job(self, module: SubmissionModule) -> dict[str, object]:
        """`Job` of `lean/Worker/Tools/Modules/Build.lean`."""
        opened = {each.name for each in module.header.imports if each.all}
        imports = [
            {"name": each.name, "offset": self._offsets[each], "all": each.name in opened}
            for each in module.closure()[:-1]
        ]
        job = {"name": module.name, "imports": imports, "storeSize": self._store.size, "context": ""}
        return job | ({"wanted": self.wanted, "context": self.context} if module.is_root else {})


def _image_size(prover: Process) -> int:
    digits = prover.receive(1)
    if not (digits.isdigit() and len(digits) < 20):
        raise Died("sent a size that cannot be read")
    return int(digits)
