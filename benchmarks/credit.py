"""Partial credit beside strict grading, on references with lemmas removed and on unfinished attempts.

The two engines take turns on each task, so that a change in the machine's speed hits both alike.
"""

import argparse
import os
import random
import re
import tomllib
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import correlation, mean

from soundproof import Attempt, Engine, Task, Verdict
from soundproof.tasks.derive import add_milestones
from soundproof.tasks.validate import weigh_milestones

DATA = Path(__file__).with_suffix("")
GROUP = 8
MODES = ("strict", "partial")
# A lemma, or a step of the target's proof, with the lines indented beneath it.
LEMMA = re.compile(r"^theorem (\w+).*\n(?: .*\n)*(?=\n)", re.MULTILINE)
STEP = re.compile(r"^  have (\w+) : .* := by\n(?:    .*\n)+", re.MULTILINE)


@dataclass(frozen=True)
class Damaged:
    attempt: Attempt
    written: float
    """The share of the lemmas that are still there."""
    standing: float
    """The share that are still there and rest on no removed one."""


def read_tasks() -> list[Task]:
    tasks = []
    for file in sorted((DATA / "tasks").glob("*.toml")):
        for entry in tomllib.loads(file.read_text(encoding="utf-8"))["task"]:
            before = entry["definitions"] + "\n" if "definitions" in entry else ""
            target = entry["reference"].rpartition("theorem ")[2].partition(" := by\n")[0]
            task = Task(
                id=f"{file.stem}/{entry['name']}",
                kind="lean",
                challenge=f"{before}theorem {target} := by\n  sorry\n",
                reference=before + entry["reference"],
            )
            tasks.append(task)
    return tasks


def with_milestones(tasks: list[Task], folder: Path | None, workers: int, definitions: bool) -> list[Task]:
    def file(task: Task) -> Path | None:
        return folder / f"{task.digest()}.json" if folder else None

    kept = {t.id: Task.model_validate_json(f.read_bytes()) for t in tasks if (f := file(t)) and f.exists()}
    missing = [task for task in tasks if task.id not in kept]
    for start in range(0, len(missing), 10):
        batch = missing[start : start + 10]
        made = weigh_milestones(
            add_milestones(batch, workers=workers, with_definitions=definitions), workers=workers
        )
        for task, weighed in zip(batch, made, strict=True):
            kept[task.id] = weighed
            if path := file(task):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(weighed.model_dump_json(), encoding="utf-8")
    return [kept[task.id] for task in tasks]


def damage(task: Task, chance: random.Random) -> Damaged:
    """Removes each lemma with probability 1/2. Half of the attempts leave `sorry`, the others nothing."""
    proof = task.reference or ""
    lemmas = {m[1]: m[0] for m in [*LEMMA.finditer(proof)] or STEP.finditer(proof)}
    removed = {name for name in lemmas if chance.random() < 0.5}
    leave_sorry = chance.random() < 0.5
    fallen = set(removed)
    for name, text in lemmas.items():
        statement, _, body = text.partition(" := by\n")
        if name in removed:
            proof = proof.replace(text, f"{statement} := by sorry\n" if leave_sorry else "")
        elif fallen & set(re.findall(r"(?<![\w.])\w+", body)):
            fallen.add(name)
    count = len(lemmas)
    return Damaged(Attempt(task_id=task.id, proof=proof), 1 - len(removed) / count, 1 - len(fallen) / count)


def cpu_seconds(pid: int) -> float:
    """The CPU time of a process and of all its descendants, living or ended."""
    with suppress(OSError):
        ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]
        return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK") + sum(map(cpu_seconds, children(pid)))
    return 0


def children(pid: int) -> list[int]:
    found = []
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with suppress(OSError):
            found += map(int, (thread / "children").read_text().split())
    return found


class Race:
    """Grades with both engines, and adds up their CPU time."""

    def __init__(self, strict: Engine, partial: Engine) -> None:
        self._turns = list(zip(MODES, (strict, partial), strict=True))
        self.seconds: Counter[tuple[str, str]] = Counter()

    def grade(self, label: str, groups: Sequence[Sequence[Attempt]]) -> dict[str, list[list[Verdict]]]:
        verdicts: dict[str, list[list[Verdict]]] = {mode: [] for mode in MODES}
        for group in groups:
            self._turns.reverse()
            for mode, engine in self._turns:
                started = cpu_seconds(os.getpid())
                verdicts[mode].append(engine.grade_many(group))
                self.seconds[label, mode] += cpu_seconds(os.getpid()) - started
                for verdict in verdicts[mode][-1]:
                    if verdict.reward is None:
                        raise SystemExit(f"{verdict.task_id} could not be graded: {verdict.message}")
        return verdicts

    def cost(self, label: str) -> str:
        strict, partial = (self.seconds[label, mode] for mode in MODES)
        return f"  cost: {partial / strict:.2f}x strict ({partial:.1f} s of CPU against {strict:.1f} s)"


def share(facts: Sequence[bool]) -> str:
    return f"{sum(facts)}/{len(facts)} ({mean(facts):.0%})"


def differing(verdicts: dict[str, list[list[Verdict]]]) -> str:
    return ", ".join(
        f"{mode} {share([len({v.reward for v in group}) > 1 for group in groups])}"
        for mode, groups in verdicts.items()
    )


def spearman(pairs: Sequence[tuple[float, float]]) -> float:
    """Ties share their mean rank. It is 0 if either side is constant."""
    sides = [[round(value, 9) for value in side] for side in zip(*pairs, strict=True)]
    if any(len(set(side)) < 2 for side in sides):
        return 0.0
    left, right = ([sum(b < a for b in side) + side.count(a) / 2 for a in side] for side in sides)
    return correlation(left, right)


def valid(race: Race, tasks: list[Task]) -> None:
    groups = [[Attempt(task_id=task.id, proof=task.reference or "")] for task in tasks]
    race.grade("warm-up", [[Attempt(task_id=tasks[0].id, proof="example : True := trivial")]])
    for mode, verdicts in race.grade("valid", groups).items():
        if refused := [verdict.task_id for [verdict] in verdicts if verdict.status != "accepted"]:
            raise SystemExit(f"{mode} grading refused the references of {refused}")
    print(f"References: {len(tasks)}\n{race.cost('valid')}", flush=True)


def synthetic(race: Race, tasks: list[Task], seed: int, misses: bool) -> None:
    groups = [[damage(t, random.Random(f"{seed} {t.id} {n}")) for n in range(GROUP)] for t in tasks]
    broken = [[each for each in group if each.written < 1] for group in groups]
    verdicts = race.grade("damaged", [[each.attempt for each in group] for group in broken])
    # An attempt that lost nothing is the reference, which both engines have accepted.
    whole = [[Verdict.accepted(each.attempt) for each in group if each.written == 1] for group in groups]
    full = {mode: [a + b for a, b in zip(verdicts[mode], whole, strict=True)] for mode in MODES}
    print(f"Lemmas removed: {len(groups)} groups of {GROUP}; {sum(map(len, whole))} attempts lost nothing")
    print(f"  groups that differ: {differing(full)}")
    print(f"  the same without whole proofs: {differing(verdicts)}")
    graded = [list(zip(*both, strict=True)) for both in zip(broken, verdicts["partial"], strict=True)]
    for reading in ("standing", "written"):
        pairs = [[(getattr(each, reading), v.reward or 0) for each, v in group] for group in graded]
        pooled = spearman([pair for group in pairs for pair in group])
        within = mean(spearman(group) for group in pairs if len({work for work, _ in group}) > 1)
        print(f"  rank correlation with lemmas {reading}: {pooled:.2f} pooled, {within:.2f} within groups")
    print(race.cost("damaged"), flush=True)
    for task, group in zip(tasks, graded, strict=True):
        if misses and len({verdict.reward for _, verdict in group}) == 1:
            print(f"  flat: {task.id}, weights {[each.weight for each in task.milestones]}")


def unfinished(race: Race, tasks: list[Task], attempts: list[Attempt], misses: bool) -> None:
    groups = [group for task in tasks if (group := [a for a in attempts if a.task_id == task.id])]
    if not groups:
        return
    verdicts = race.grade("unfinished", groups)
    flat = {mode: [verdict for group in verdicts[mode] for verdict in group] for mode in MODES}
    earning = ", ".join(f"{mode} {share([bool(v.reward) for v in flat[mode]])}" for mode in MODES)
    print(f"Written from the statement alone: {len(flat['partial'])} attempts in {len(groups)} groups")
    print(f"  groups that differ: {differing(verdicts)}")
    print(f"  attempts that earn anything: {earning}\n{race.cost('unfinished')}")
    for verdict in flat["partial"]:
        if misses and not verdict.reward:
            print(f"  earned nothing: {verdict.task_id} {verdict.attempt_id}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--match", default="", help="only tasks whose id contains this text")
    parser.add_argument("--sample", type=int, help="only this many tasks, drawn at random")
    parser.add_argument("--only", choices=("synthetic", "unfinished"), help="only these attempts")
    parser.add_argument("--misses", action="store_true", help="list flat groups and unpaid attempts")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the milestones between runs")
    parser.add_argument("--with-definitions", action="store_true", help="as for `tasks milestones`")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    rows = tomllib.loads((DATA / "unfinished.toml").read_text(encoding="utf-8"))["attempt"]
    attempts = [Attempt(**row) for row in rows]
    tasks = [task for task in read_tasks() if options.match in task.id]
    if options.only == "unfinished":
        tasks = [task for task in tasks if any(attempt.task_id == task.id for attempt in attempts)]
    random.Random(options.seed).shuffle(tasks)
    if not (tasks := tasks[: options.sample]):
        parser.error("no task is selected")

    tasks = with_milestones(tasks, options.keep, options.workers, options.with_definitions)
    weights = [milestone.weight for task in tasks for milestone in task.milestones]
    print(f"Milestones: {len(weights)}, of which {weights.count(0)} weigh 0", flush=True)
    with (
        Engine(tasks, workers=options.workers) as strict,
        Engine(tasks, workers=options.workers, credit="partial") as partial,
    ):
        race = Race(strict, partial)
        valid(race, tasks)
        if options.only != "unfinished":
            synthetic(race, tasks, options.seed, options.misses)
        if options.only != "synthetic":
            unfinished(race, tasks, attempts, options.misses)


if __name__ == "__main__":
    main()
