"""Do verdicts agree with plain `lean` on a real library with its own tactics?

Each one-theorem starter task is put under the library's imports and tried with each tactic script.
"""

import argparse
import os
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from peers import FreshLean

from soundproof import Attempt, Engine, starter
from soundproof.lean.project import load_project

SCRIPTS = (
    "aesop",
    "intros; first | (rename_i x; induction x <;> aesop) | (by_contra h; aesop)",
    "aesop <;> grind",
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path, help="a built Lake project with Aesop and Batteries")
    parser.add_argument("--imports", nargs="+", default=["Aesop", "Batteries"])
    args = parser.parse_args()
    header = "".join(f"import {module}\n" for module in args.imports)
    tasks, attempts = {}, []
    for task in starter.tasks():
        if len(task.theorem_names) == 1 and not task.definition_names:
            challenge = header + (task.challenge or "")
            tasks[task.id] = task.model_copy(update={"challenge": challenge})
            proofs = [re.sub(r"(by\s+)?sorry", f"by {script}", challenge) for script in SCRIPTS]
            attempts += [
                Attempt(task_id=task.id, proof=p) for p in (*proofs, header + (task.reference or ""))
            ]

    with Engine(tasks.values(), project=args.project) as engine:
        verdicts = engine.grade_many(attempts)
    lean = FreshLean(load_project(args.project))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as threads:
        plain = list(threads.map(lambda attempt: lean.check(tasks[attempt.task_id], attempt), attempts))

    outcomes = Counter()
    for attempt, verdict, compiles in zip(attempts, verdicts, plain, strict=True):
        uses = "aesop" if "aesop" in attempt.proof else "reference"
        outcomes[uses, verdict.reason or verdict.status, "lean passes" if compiles else "lean fails"] += 1
        if (verdict.status == "accepted") != compiles:
            print(f"DISAGREE on {verdict.task_id}: {verdict.reason}: {verdict.message}\n{attempt.proof}")
    for outcome, count in sorted(outcomes.items()):
        print(f"{count:4}  {', '.join(outcome)}")


if __name__ == "__main__":
    main()
