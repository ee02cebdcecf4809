"""Throughput on real provers' attempts under Mathlib, beside the warm REPL and elaboration alone.

Checkers take turns on slices of the sample, so that a change in the machine's speed hits all alike. A
checker's time is the sum of its attempts' times, so that a worker that idles at a slice's end costs nothing.
"""

import argparse
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

import minif2f
from floor import Floor
from minif2f import Case
from peers import Comparator, WarmRepl

from soundproof import Attempt, Engine, Task
from soundproof.lean.build import worker_program
from soundproof.lean.project import load_project
from soundproof.lean.starter import Starter
from soundproof.text.lean import split_header

SLICES, _FEW = 3, 3
OURS, HUGE = "Soundproof", "Soundproof, huge pages"
REPL, NATIVE_REPL, FLOOR = "warm REPL", "REPL, native tactics too", "elaboration alone"
MIMALLOC_REPL = "REPL with mimalloc"
CHECKERS = {
    "huge": HUGE,
    "repl": REPL,
    "mimalloc-repl": MIMALLOC_REPL,
    "native-repl": NATIVE_REPL,
    "floor": FLOOR,
}
_WARM_UP = "theorem warm (a b : ℝ) (h : a < b) : a - 1 < b := by\n  "


class Result(NamedTuple):
    passed: bool
    seconds: float


Checker = Callable[[Case], Result]


def timed(check: Callable[[Case], bool]) -> Checker:
    def checker(case: Case) -> Result:
        started = time.monotonic()
        return Result(check(case), time.monotonic() - started)

    return checker


def soundproof(held: ExitStack, cases: list[Case], args: argparse.Namespace, *, huge_pages: bool) -> Checker:
    os.environ["SOUNDPROOF_HUGE_PAGES"] = str(int(huge_pages))
    tasks = {case.task.id: case.task for case in cases}.values()
    engine = Engine(tasks, project=args.project, workers=args.workers, timeout=args.timeout)
    held.enter_context(engine).start()

    def check(case: Case) -> bool:
        if (verdict := engine.grade(case.attempt)).reward is None:
            raise SystemExit(f"not graded: {verdict}")
        return verdict.status == "accepted"

    return timed(check)


def warm_up(case: Case) -> Case:
    """A proof from outside the sample, which loads the imports."""
    text = case.task.challenge.partition("theorem ")[0] + _WARM_UP
    task = Task(id="warm", kind="lean", challenge=text + "sorry")
    return Case(task, Attempt(task_id=task.id, proof="linarith"), text + "linarith")


def race(checkers: dict[str, Checker], cases: list[Case], workers: int) -> dict[str, list[Result]]:
    results: dict[str, list[Result]] = {name: [] for name in checkers}
    size = -(-len(cases) // SLICES)
    with ThreadPoolExecutor(workers) as threads:
        for check in checkers.values():
            assert all(each.passed for each in threads.map(check, [warm_up(cases[0])] * workers))
        for index in range(SLICES):
            for name in list(checkers)[:: -1 if index % 2 else 1]:
                results[name] += threads.map(checkers[name], cases[index * size : (index + 1) * size])
    return results


def show(results: dict[str, list[Result]], cases: list[Case], timeout: float) -> None:
    ours = results[OURS]
    valid = [at for at in range(len(cases)) if all(each[at].passed for each in results.values())]
    print(
        f"\n{len(cases)} attempts, {sum(each.passed for each in ours)} valid; {len(valid)} pass every checker"
    )
    print(f"{'':<26}{'all':>8}{'ratio':>8}{'valid':>8}{'ratio':>8}{'median':>8}  at the limit")
    for name, theirs in results.items():
        columns = ""
        for chosen in range(len(cases)), valid:
            seconds, our_seconds = (sum(each[at].seconds for at in chosen) for each in (theirs, ours))
            columns += f"{seconds:7.1f}s{seconds / our_seconds:7.2f}x"
        times = sorted(each.seconds for each in theirs)
        late = [each for each in times if each >= timeout]
        print(f"{name:<26}{columns}{times[len(times) // 2]:7.2f}s  {len(late)}, {sum(late):.0f} s")
    for name, theirs in results.items():
        for case, our, their in zip(cases, ours, theirs, strict=True):
            if our.passed != their.passed:
                verb = "passes" if their.passed else "fails"
                print(f"{name} {verb} {case.attempt.attempt_id} in {their.seconds:.1f} s, unlike {OURS}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    minif2f.add_arguments(parser)
    parser.add_argument("--workers", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--repl", type=Path, help="the REPL's executable")
    parser.add_argument("--mimalloc", type=Path, help="libmimalloc.so, the allocator of official toolchains")
    parser.add_argument("--comparator", type=Path, nargs=3, metavar=("COMPARATOR", "LEAN4EXPORT", "LANDRUN"))
    parser.add_argument("--only", nargs="*", choices=CHECKERS, default=CHECKERS, help="the other checkers")
    args = parser.parse_args()
    project, cases = load_project(args.project), minif2f.sample(args)
    everything, headers = [warm_up(cases[0]), *cases], {split_header(case.file)[0] for case in cases}
    tactics = Starter(worker_program(project.toolchain), project, huge_pages=False).compile_tactics()
    print(f"Lean {project.toolchain.version}, {args.workers} workers, native tactics: {bool(tactics)}")
    wanted = {CHECKERS[each] for each in args.only}
    with ExitStack() as held:
        checkers = {OURS: soundproof(held, everything, args, huge_pages=False)}
        if FLOOR in wanted:
            floor = held.enter_context(closing(Floor(project, args.workers, headers, args.timeout)))
            checkers[FLOOR] = timed(lambda case: floor.compiles(case.file))
        if HUGE in wanted:
            checkers[HUGE] = soundproof(held, everything, args, huge_pages=True)
        preloaded = {REPL: [], MIMALLOC_REPL: [args.mimalloc], NATIVE_REPL: [args.mimalloc, tactics]}
        for name, libraries in preloaded.items():
            if args.repl and name in wanted and (args.mimalloc or name != MIMALLOC_REPL):
                preload = [each.resolve() for each in libraries if each]
                repl = WarmRepl(project, args.repl.resolve(), args.workers, headers, args.timeout, preload)
                held.callback(repl.close)
                checkers[name] = lambda case, repl=repl: Result(*repl.timed_check(case.file))
        results = race(checkers, cases, args.workers)
    show(results, cases, args.timeout)
    if args.comparator:
        comparator = Comparator(project, *(path.resolve() for path in args.comparator))
        check = timed(lambda case: comparator.check(named(case.task), Attempt(task_id="t", proof=case.file)))
        few = [(case, our) for case, our in zip(cases, results[OURS], strict=True) if our.passed][:_FEW]
        theirs = [check(case) for case, _ in few]
        ratio = sum(each.seconds for each in theirs) / sum(our.seconds for _, our in few)
        passed = sum(each.passed for each in theirs)
        print(f"Comparator passes {passed} of {len(few)} valid proofs: {ratio:.0f}x")


def named(task: Task) -> Task:
    """Comparator must be told the theorem, whose name is the task's id in miniF2F."""
    return task.model_copy(update={"theorem_names": (task.id,)})


if __name__ == "__main__":
    main()
