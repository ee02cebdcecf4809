"""A fixed sample of real provers' attempts on miniF2F, read from a folder that you give."""

import argparse
import re
from collections import defaultdict
from pathlib import Path
from random import Random
from typing import NamedTuple

from soundproof import Attempt, Engine, Task, load_tasks
from soundproof.rows import read_rows

SEED = 0
_RUN_ON = re.compile(r"```|\n(?=theorem |lemma |example |#)")


class Case(NamedTuple):
    task: Task
    attempt: Attempt
    """The completion as the model wrote it."""
    file: str
    """What other checkers get: the statement, and the completion up to a fence or a further theorem."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("project", type=Path, help="a built Lake project with Mathlib")
    parser.add_argument("data", type=Path, help="the folder of tasks.jsonl and attempts.parquet")
    parser.add_argument("--tasks", type=int, default=30)
    parser.add_argument("--per-prover", type=int, default=2, help="attempts of each prover at each task")
    parser.add_argument("--timeout", type=int, default=15)


def sample(args: argparse.Namespace) -> list[Case]:
    """The first tasks of a seeded order that compile, each with some attempts of every prover."""
    groups = defaultdict(lambda: defaultdict(list))
    for row in read_rows(args.data / "attempts.parquet"):
        groups[row.data["task_id"]][row.data["prover"]].append(row.data)
    everything = sorted(load_tasks(args.data / "tasks.jsonl"), key=lambda task: task.id)
    Random(SEED).shuffle(everything)
    cases, chosen = [], 0
    with Engine(everything, project=args.project, workers=1) as engine:
        for task in everything:
            if chosen == args.tasks:
                break
            if engine.grade(Attempt(task_id=task.id, proof="sorry")).reward is None:
                continue
            chosen += 1
            statement = task.challenge.rstrip().removesuffix("sorry")
            for prover, rows in sorted(groups[task.id].items()):
                for row in Random(f"{SEED} {task.id} {prover}").sample(rows, args.per_prover):
                    attempt = Attempt(task_id=task.id, attempt_id=row["attempt_id"], proof=row["proof"])
                    cases.append(Case(task, attempt, statement + _RUN_ON.split(row["proof"])[0]))
    return cases
