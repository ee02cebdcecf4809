"""What a second check costs, as a share of the first. kernel.py prints these."""

import statistics
import time
from collections.abc import Callable
from functools import partial
from random import Random

from workloads import VARIABLES, step

from soundproof import Attempt, Engine, Task

LEMMAS, ROUNDS = 50, 5
GOAL = f"theorem goal {VARIABLES} : a ≤ b :="


def lemmas(seed: int) -> list[str]:
    """Each has two steps of its own and uses the one before, so that the kernel must check them all."""
    random, texts = Random(seed), []
    for at in range(LEMMAS):
        steps = "".join("  have : {} := by {}\n".format(*step(random, at)) for _ in range(2))
        last = f"exact lemma{at - 1} a b xs ys h" if at else "omega"
        texts.append(f"theorem lemma{at} {VARIABLES} : a ≤ b := by\n{steps}  {last}\n")
    return texts


def edited(texts: list[str], tactic: str) -> list[str]:
    return [*texts[:-1], texts[-1].replace("by\n", f"by\n  {tactic}\n")]


def whole(texts: list[str], task: str = "bare") -> Attempt:
    return Attempt(task_id=task, proof=f"{''.join(texts)}{GOAL} lemma{LEMMAS - 1} a b xs ys h")


def in_files(texts: list[str]) -> Attempt:
    """Ten modules, each importing the one before."""
    files = {
        f"Submission/M{at}.lean": f"import Submission.M{at - 1}\n" * bool(at) + "".join(texts[5 * at :][:5])
        for at in range(10)
    }
    return Attempt(task_id="bare", proof=f"import Submission.M9\n{whole([]).proof}", files=files)


def seconds(engine: Engine, attempt: Attempt, episode: str | None, valid: bool = True) -> float:
    started = time.monotonic()
    told = engine.check(attempt, episode=episode)
    if told.status != ("accepted" if valid else "rejected"):
        raise SystemExit(f"a re-check went wrong: {told.text}")
    return time.monotonic() - started


def shares() -> dict[str, float]:
    """Medians over several files."""
    given = [
        Task(id=f"given{seed}", kind="lean", challenge=f"{''.join(lemmas(seed))}{GOAL} sorry")
        for seed in range(ROUNDS)
    ]
    with Engine([Task(id="bare", kind="lean", challenge=f"{GOAL} sorry"), *given]) as engine:
        seconds(engine, whole(lemmas(-1)), None)

        def turns(form: Callable[[list[str]], Attempt], first: str, second: str, seed: int) -> float:
            texts, episode = lemmas(seed), f"{form.__name__} {first} {second} {seed}"
            before, after = (
                seconds(engine, form(edited(texts, tactic)), episode, "fail" not in tactic)
                for tactic in (first, second)
            )
            return after / before

        def preamble(seed: int) -> float:
            engine.grade(Attempt(task_id=f"given{seed}", proof="sorry"))
            texts = lemmas(seed)
            return seconds(engine, whole(texts, f"given{seed}"), None) / seconds(engine, whole(texts), None)

        added = "have : b ≠ 0 := by omega"
        ways: dict[str, Callable[[int], float]] = {
            f"the last of {LEMMAS} lemmas edited": partial(turns, whole, "skip", added),
            "the same, failing there both times": partial(turns, whole, "fail", f"({added}); fail"),
            "the same, failing only the first time": partial(turns, whole, "fail", added),
            "the same lemmas in 10 files": partial(turns, in_files, "skip", added),
            "the same lemmas as the task's preamble": preamble,
        }
        return {name: statistics.median(map(way, range(ROUNDS))) for name, way in ways.items()}
