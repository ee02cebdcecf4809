"""Throughput on the starter set's valid proofs, beside fresh `lean`, the warm REPL and Comparator.

Checkers take turns on each slice of the attempts, so that a change in the machine's speed hits all alike.
"""

import argparse
import os
import random
import re
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from peers import Comparator, FreshLean, WarmRepl

from soundproof import Attempt, Engine, Task, starter
from soundproof.kernel.parent import spell_header
from soundproof.kernel.project import load_project
from soundproof.kernel.source import split_header

SLICES = 6
Check = Callable[[Task, Attempt], bool]


def warm_ups(tasks: list[Task], workers: int) -> list[tuple[Task, Attempt]]:
    """A proof from outside the workload for each header and worker, to load the imports."""
    pairs = []
    for header in {split_header(task.challenge or "")[0] for task in tasks}:
        text = f"{spell_header(header)}\ntheorem warm (a b : Nat) (h : a < b) : a ≠ b := "
        task = Task(id=f"warm-{len(pairs)}", kind="lean", challenge=text + "sorry")
        pairs += [(task, Attempt(task_id=task.id, proof=text + "by omega"))] * workers
    return pairs


def timed(check: Check, pairs: list[tuple[Task, Attempt]], workers: int) -> float:
    started = time.monotonic()
    with ThreadPoolExecutor(workers) as threads:
        passed = list(threads.map(lambda pair: check(*pair), pairs))
    if failed := [attempt.attempt_id for (_, attempt), ok in zip(pairs, passed, strict=True) if not ok]:
        raise SystemExit(f"valid proofs were refused: {failed}")
    return time.monotonic() - started


def tree_memory(pid: int) -> int:
    """Anonymous memory and page tables of a process and its descendants, shared pages counted once, in kB."""
    total = 0
    with suppress(OSError):
        facts = Path(f"/proc/{pid}/smaps_rollup").read_text() + Path(f"/proc/{pid}/status").read_text()
        total += sum(map(int, re.findall(r"(?:Pss_Anon|VmPTE):\s+(\d+)", facts)))
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            total += sum(tree_memory(int(child)) for child in children.read_text().split())
    return total


def memory_mb(tasks: list[Task], attempts: list[Attempt], workers: int) -> float:
    """The 95th percentile of the engine's memory while it grades, once every header is loaded."""
    warm = warm_ups(tasks, 1)
    samples = []
    with Engine([*tasks, *(task for task, _ in warm)], workers=workers) as engine:
        engine.grade_many(attempt for _, attempt in warm)
        grading = threading.Thread(target=engine.grade_many, args=(attempts,))
        grading.start()
        while grading.is_alive():
            samples.append(tree_memory(os.getpid()))
            time.sleep(0.1)
    return sorted(samples)[len(samples) * 95 // 100] / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--repl", type=Path, help="the REPL's executable")
    parser.add_argument("--comparator", type=Path, nargs=3, metavar=("COMPARATOR", "LEAN4EXPORT", "LANDRUN"))
    parser.add_argument("--sample", type=int, default=36, help="attempts that Comparator takes")
    parser.add_argument("--only-repl", action="store_true", help="leave out fresh lean and the memory runs")
    args = parser.parse_args()
    workers, project = args.workers, load_project(None)
    tasks = {task.id: task for task in starter.tasks()}
    attempts = starter.valid_attempts()
    random.Random(0).shuffle(attempts)
    assert len({attempt.proof for attempt in attempts}) == len(attempts)
    pairs = [(tasks[attempt.task_id], attempt) for attempt in attempts]
    warm = warm_ups([*tasks.values()], workers)
    seconds: Counter[str] = Counter()
    counts: Counter[str] = Counter()
    own_seconds: dict[str | None, float] = {}

    with ExitStack() as stack:
        engine = stack.enter_context(
            Engine([*tasks.values(), *(task for task, _ in warm[::workers])], workers=workers)
        )

        def soundproof(task: Task, attempt: Attempt) -> bool:
            started = time.monotonic()
            verdict = engine.grade(attempt)
            own_seconds[attempt.attempt_id] = time.monotonic() - started
            return verdict.status == "accepted" and not verdict.cached

        checkers: dict[str, Check] = {"Soundproof": soundproof}
        if args.repl:
            headers = {split_header(attempt.proof)[0] for attempt in attempts}
            repl = stack.enter_context(closing(WarmRepl(project, args.repl.resolve(), workers, headers)))
            checkers["warm REPL"] = repl.check
        if not args.only_repl:
            checkers["fresh lean"] = FreshLean(project).check
        for check in checkers.values():
            timed(check, warm, workers)
        if args.comparator:
            checkers["Comparator"] = Comparator(project, *(path.resolve() for path in args.comparator)).check
        sampled = []
        for index in range(SLICES):
            for name, check in list(checkers.items())[:: 1 if index % 2 else -1]:
                share = pairs[index::SLICES]
                if name == "Comparator":
                    share = share[: max(args.sample // SLICES, workers)]
                    sampled += share
                seconds[name] += timed(check, share, workers)
                counts[name] += len(share)

    print(f"Lean {project.toolchain.version}, {workers} workers, {len(attempts)} distinct valid attempts")
    rates = {name: counts[name] / seconds[name] for name in checkers}
    for name, rate in rates.items():
        ratio = rates["Soundproof"] / rate
        print(f"{name:<12}{counts[name]:>4} attempts {rate:7.2f}/s   Soundproof is {ratio:5.2f}x")
    if sampled:
        ours = sum(own_seconds[attempt.attempt_id] for _, attempt in sampled) / workers
        print(f"On Comparator's own sample, Soundproof is {seconds['Comparator'] / ours:.1f}x")
    if not args.only_repl:
        one, five = (memory_mb([*tasks.values()], attempts, n) for n in (1, 5))
        print(f"Memory: {one:.0f} MB with 1 worker, {five:.0f} MB with 5: {(five - one) / 4:.0f} MB a worker")


if __name__ == "__main__":
    main()
