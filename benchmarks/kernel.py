"""Throughput beside the warm REPL, fresh `lean`, Comparator and elaboration alone.

Checkers take turns on each slice of the attempts, so that a change in the machine's speed hits all alike.
"""

import argparse
import os
import random
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

import rechecks
import workloads
from floor import Floor
from peers import Comparator, FreshLean, WarmRepl
from workloads import Case

from soundproof import Attempt, Engine, Task
from soundproof.lean.parent import spell_header
from soundproof.lean.project import load_project
from soundproof.text.lean import split_header

SLICES = 6
PARTS = ("core", "chains", "broken", "aesop", "peers", "scaling", "rechecks")


class Checker(NamedTuple):
    check: Callable[[Task, Attempt], bool]
    workers: int


def tasks_of(cases: list[Case]) -> list[Task]:
    return list({case.task.id: case.task for case in cases}.values())


def warm_ups(cases: list[Case], workers: int) -> list[Case]:
    """A proof from outside the workload for each header and worker, to load the imports."""
    warm = []
    for header in {split_header(case.attempt.proof)[0] for case in cases}:
        text = f"{spell_header(header)}\ntheorem warm (a b : Nat) (h : a < b) : a ≠ b := "
        task = Task(id=f"warm-{len(warm)}", kind="lean", challenge=text + "sorry")
        warm += [Case(task, Attempt(task_id=task.id, proof=text + "by omega"))] * workers
    return warm


def timed(name: str, checker: Checker, cases: list[Case]) -> float:
    started = time.monotonic()
    with ThreadPoolExecutor(checker.workers) as threads:
        passed = list(threads.map(lambda case: checker.check(case.task, case.attempt), cases))
    for case, ok in zip(cases, passed, strict=True):
        if ok != case.valid:
            raise SystemExit(f"{name} {'passes' if ok else 'refuses'}:\n{case.attempt.proof}")
    return time.monotonic() - started


class Race(ExitStack):
    """Checkers on one workload. Every verdict must be the expected one."""

    def __init__(self, cases: list[Case], project: Path | None = None) -> None:
        super().__init__()
        assert len({case.attempt.proof for case in cases}) == len(cases)
        self.cases = random.Random(0).sample(cases, len(cases))
        self.folder, self.project = project, load_project(project)
        self.headers = {split_header(case.attempt.proof)[0] for case in cases}
        self.checkers: dict[str, Checker] = {}

    def soundproof(self, workers: int, name: str = "Soundproof") -> None:
        tasks = tasks_of(self.cases + warm_ups(self.cases, workers))
        engine = self.enter_context(Engine(tasks, project=self.folder, workers=workers))

        def check(task: Task, attempt: Attempt) -> bool:
            if (verdict := engine.grade(attempt)).reward is None or verdict.cached:
                raise SystemExit(f"not graded: {verdict}")
            return verdict.status == "accepted"

        self.checkers[name] = Checker(check, workers)

    def floor(self, workers: int, name: str = "elaboration alone") -> None:
        floor = self.enter_context(closing(Floor(self.project, workers, self.headers)))
        self.checkers[name] = Checker(floor.check, workers)

    def repl(self, workers: int, program: Path) -> None:
        repl = self.enter_context(closing(WarmRepl(self.project, program.resolve(), workers, self.headers)))
        self.checkers["warm REPL"] = Checker(repl.check, workers)

    def run(self, title: str) -> None:
        seconds: Counter[str] = Counter()
        names, cases = list(self.checkers), self.cases
        for name, checker in self.checkers.items():
            timed(name, checker, warm_ups(self.cases, checker.workers))
        slices = min(SLICES, len(cases) // 12) or 1
        for index in range(slices):
            for name in names[:: 1 if index % 2 else -1]:
                seconds[name] += timed(name, self.checkers[name], cases[index::slices])
        print(f"\n{title}: {len(cases)} attempts, {sum(not case.valid for case in cases)} of them wrong")
        for name in names:
            ratio = f"{names[0]} is {seconds[name] / seconds[names[0]]:.2f}x" if name != names[0] else ""
            print(f"  {name:<28}{len(cases) / seconds[name]:7.2f}/s   {ratio}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--repl", type=Path, help="the REPL's executable")
    parser.add_argument("--aesop", type=Path, help="a built Lake project with Aesop")
    parser.add_argument("--comparator", type=Path, nargs=3, metavar=("COMPARATOR", "LEAN4EXPORT", "LANDRUN"))
    parser.add_argument("--sample", type=int, default=36, help="attempts for fresh lean and Comparator")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--only-repl", dest="only", action="store_const", const=["core"], help="--only core")
    args = parser.parse_args()
    workers = args.workers
    print(f"Lean {load_project(None).toolchain.version}, {workers} workers")

    for part, title, make, project in (
        ("core", "Valid core proofs", workloads.core, None),
        ("chains", "Chains of `have` steps", workloads.chains, None),
        ("broken", "Starter proofs with a failing step", workloads.broken, None),
        ("aesop", "One call of `aesop`", workloads.aesop, args.aesop),
        ("aesop", "Eight calls of `aesop`", workloads.longer_aesop, args.aesop),
    ):
        if part in args.only and (project or part != "aesop"):
            with Race(make(), project) as race:
                race.soundproof(workers)
                if args.repl:
                    race.repl(workers, args.repl)
                race.floor(workers)
                race.run(title)
    if "peers" in args.only:
        cases = workloads.core()
        sampled = {task.id for task in random.Random(0).sample(tasks_of(cases), -(-args.sample // 3))}
        with Race([case for case in cases if case.task.id in sampled]) as race:
            race.soundproof(workers)
            race.checkers["fresh lean"] = Checker(FreshLean(race.project).check, workers)
            if args.comparator:
                comparator = Comparator(race.project, *(path.resolve() for path in args.comparator))
                race.checkers["Comparator"] = Checker(comparator.check, workers)
            race.run("The valid core proofs of some tasks")
    if "scaling" in args.only:
        for title, add in ("Soundproof", Race.soundproof), ("Elaboration alone", Race.floor):
            with Race(workloads.core()) as race:
                add(race, 2, "2 workers")
                add(race, 1, "1 worker")
                race.run(f"{title}, on the valid core proofs")
    if "rechecks" in args.only:
        print("\nA re-check, as a share of the first check")
        for name, share in rechecks.shares().items():
            print(f"  {name:<48}{share:5.2f}")


if __name__ == "__main__":
    main()
