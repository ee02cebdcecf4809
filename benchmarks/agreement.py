"""Do verdicts on real provers' raw completions agree with plain `lean` on their code?"""

import argparse
import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import minif2f
from peers import FreshLean

from soundproof import Attempt, Engine
from soundproof.lean.project import load_project

# Plain `lean` spends about so many seconds on its imports.
_IMPORT_SECONDS = 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    minif2f.add_arguments(parser)
    args = parser.parse_args()
    cases = minif2f.sample(args)
    tasks = {case.task.id: case.task for case in cases}.values()
    with Engine(tasks, project=args.project, timeout=args.timeout) as engine:
        verdicts = engine.grade_many(case.attempt for case in cases)
    lean = FreshLean(load_project(args.project), args.timeout + _IMPORT_SECONDS)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as threads:
        plain = threads.map(lambda case: lean.check(case.task, Attempt(task_id="t", proof=case.file)), cases)
        outcomes = Counter()
        for verdict, compiles in zip(verdicts, plain, strict=True):
            outcomes[verdict.reason or verdict.status, "lean passes" if compiles else "lean fails"] += 1
            if verdict.reward != compiles:
                print(f"DIFFERS on {verdict.attempt_id}: {verdict.status} {verdict.message}")
    for outcome, count in sorted(outcomes.items()):
        print(f"{count:4}  {', '.join(outcome)}")


if __name__ == "__main__":
    main()
