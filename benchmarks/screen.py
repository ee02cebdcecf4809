"""Lean time that the screen saves against valid proofs that it loses, on a labelled file's test split.

python benchmarks/screen.py MODEL DATA [--audit 0.05] [--live ROWS]
"""

import argparse
import random
import time
from collections import defaultdict

import numpy as np

from soundproof import Attempt, Engine, InputError, Screen, Task
from soundproof.lab.validity.evaluate import metrics
from soundproof.lab.validity.rows import last_theorem, read_labelled
from soundproof.text.lean.lexer import mask, normalise
from soundproof.text.lean.scanner import value_start
from soundproof.validity.grader import Predictor
from soundproof.validity.screen import cut_for

RATES = (0.005, 0.01, 0.02, 0.05, 0.1, 0.2)
LIVE_RATE = 0.05


def posed(rows):
    """Each row as an attempt at the task of proving its own last theorem."""
    tasks, attempts = {}, []
    for row in rows:
        text = normalise(row.lean)
        theorem = last_theorem(text, masked := mask(text))
        challenge = f"{text[: value_start(masked, theorem)].rstrip()} := sorry\n" if theorem else text
        task = tasks.setdefault(challenge, Task(id=str(len(tasks)), kind="lean", challenge=challenge))
        attempts.append(Attempt(task_id=task.id, proof=row.lean))
    return {task.id: task for task in tasks.values()}, attempts


def screened(folder, rows):
    """The model's card, and each row's probability and seconds, one at a time as in the engine."""
    tasks, attempts = posed(rows)
    predictor, chances, seconds = Predictor(folder, tasks), [], []
    for attempt in attempts:
        began = time.perf_counter()
        found = predictor.probability(attempt)
        seconds.append(time.perf_counter() - began)
        chances.append(1 if found is None else found)
    return predictor.model.card, np.array(chances), np.array(seconds)


def percent(found):
    interval = "" if found.low is None else f" [{100 * found.low:.1f}, {100 * found.high:.1f}]"
    return f"{found.value:.1%}{interval}"


def skipping(card, rows, chances, own, audit):
    valid, lean = np.array([row.valid for row in rows]), np.array([row.seconds for row in rows])
    print(f"Mean time a row: Lean {1000 * lean.mean():.1f} ms, the screen {1000 * own.mean():.1f} ms.")
    print(f"Invalid rows take {lean[~valid].sum() / lean.sum():.1%} of Lean's time: the most to save.\n")
    print(f"| Miss rate set | Attempts skipped | Valid proofs lost | Time saved, with a {audit:.0%} audit |")
    print("|---|---|---|---|")
    for rate in RATES:
        try:
            # In expectation over the audit's draws.
            skipped = (chances < cut_for(rate, card.valid_probabilities)) * (1 - audit)
        except InputError:
            continue
        net = skipped * lean - own
        figures = {"lost": metrics.mean(skipped, valid), "saved": lambda w, net=net: (w @ net) / (w @ lean)}
        found = metrics.estimate([row.theorem for row in rows], figures)
        print(f"| {rate:.1%} | {skipped.mean():.1%} | {percent(found['lost'])} | {percent(found['saved'])} |")


def ordering(rows, chances, own):
    groups = defaultdict(list)
    for row, chance, seconds in zip(rows, chances, own, strict=True):
        groups[row.theorem].append((chance, seconds, row))
    mixed = [group for group in groups.values() if len({row.valid for *_, row in group}) == 2]
    shuffled = ordered = 0
    for group in mixed:
        good = [row.seconds for *_, row in group if row.valid]
        # In a random order, an invalid row comes before all k valid ones with a chance of 1 / (k + 1).
        shuffled += np.mean(good) + sum(row.seconds for *_, row in group if not row.valid) / (len(good) + 1)
        ordered += sum(seconds for _, seconds, _ in group)
        # Ties must not keep the file's order, which may put the original proof first.
        for *_, row in sorted(random.Random(0).sample(group, len(group)), key=lambda each: -each[0]):
            ordered += row.seconds
            if row.valid:
                break
    if mixed:
        print(
            f"\nTo the first valid proof, on {len(mixed):,} theorems with both classes, the screen's order "
            f"takes {ordered / shuffled:.2f} times as long as a random one."
        )


def live(folder, rows, count, audit):
    """Two real engines take each attempt in turn, so that a change in load falls on both."""
    theorems = sorted({row.theorem for row in rows})
    random.Random(0).shuffle(theorems)
    place = {theorem: n for n, theorem in enumerate(theorems)}
    tasks, attempts = posed(sorted(rows, key=lambda row: place[row.theorem])[:count])
    screen = Screen(model=folder, miss_rate=LIVE_RATE, audit=audit)
    seconds, verdicts = [0, 0], ([], [])
    with (
        Engine(tasks.values(), workers=1) as plain,
        Engine(tasks.values(), workers=1, screen=screen) as behind,
    ):
        engines = plain, behind
        for engine in engines:
            engine.grade(Attempt(task_id=attempts[0].task_id, proof=tasks[attempts[0].task_id].challenge))
        for n, attempt in enumerate(attempts):
            for side in (n % 2, 1 - n % 2):
                began = time.perf_counter()
                verdicts[side].append(engines[side].grade(attempt))
                seconds[side] += time.perf_counter() - began
    accepted = [sum(each.reward == 1 for each in side) for side in verdicts]
    print(
        f"\nLive, at a miss rate of {LIVE_RATE:.0%}: {len(attempts):,} attempts at {len(tasks):,} tasks, "
        f"{sum(each.reason == 'screened' for each in verdicts[1]):,} skipped, "
        f"{sum(each.reward is None for each in verdicts[0]):,} nulls, {accepted[0] - accepted[1]:,} of "
        f"{accepted[0]:,} accepted proofs lost, {1 - seconds[1] / seconds[0]:.1%} of the time saved."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data")
    parser.add_argument("--audit", type=float, default=0.05)
    parser.add_argument("--live", type=int, default=0, metavar="ROWS", help="Also grade this many with Lean.")
    given = parser.parse_args()
    rows = [row for row in read_labelled(given.data) if row.split == "test" and row.seconds is not None]
    if len({row.valid for row in rows}) < 2:
        parser.error(f"{given.data} needs valid and invalid test rows with Lean's `seconds`")
    card, chances, own = screened(given.model, rows)
    print(f"{len(rows):,} test rows of {len({row.theorem for row in rows}):,} theorems.")
    skipping(card, rows, chances, own, given.audit)
    ordering(rows, chances, own)
    if given.live:
        live(given.model, rows, given.live, given.audit)


if __name__ == "__main__":
    main()
