"""Fuzzes the hand-over parser, the proof extractor and the score parser. Exits with 1 on a finding.

The inputs and the properties are in tests/fuzzing. A case depends on its target, seed and number alone.
"""

import argparse
import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from random import Random

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from fuzzing import extractor, hand_over, score
from grading import Grading

from soundproof.lean.process import Died
from soundproof.lean.usage import OverLimit

Case = Callable[[Random], str]
# Four times the input takes 4 times as long if the work is linear, and 16 times if it is quadratic.
SIZE, FASTEST_GROWTH = 20_000, 9


def check_growth(seconds: Callable[[int], float], noise: float) -> str:
    """Only what is slow is timed again, and a finding has to show twice."""
    if seconds(SIZE) < noise:
        return "quick"
    for _ in range(2):
        small, large = seconds(SIZE), seconds(4 * SIZE)
        if large < FASTEST_GROWTH * small:
            return "linear"
    raise AssertionError(f"{small:.3f} s, and {large:.3f} s for four times the input")


def pumped(pump: Callable[[Random], Callable[[int], str]], read: Callable[[str], None], rng: Random) -> str:
    make = pump(rng)

    def seconds(size: int) -> float:
        text, started = make(size), time.process_time()
        read(text)
        return time.process_time() - started

    try:
        return check_growth(seconds, 0.01)
    except AssertionError as error:
        raise AssertionError(f"{error}: {make(40)!r}") from None


class Judged:
    """Cases for a real judge, which is replaced only if it is lost."""

    def __init__(self, held: ExitStack) -> None:
        self._held = held
        self._grading: Grading | None = None
        self._fuzzer: hand_over.Fuzzer | None = None
        self._shapes = iter(hand_over.LARGE.items())

    @property
    def fuzzer(self) -> hand_over.Fuzzer:
        self._grading = self._grading or self._held.enter_context(Grading(None))
        self._fuzzer = self._fuzzer or self._held.enter_context(hand_over.fuzzer(self._grading))
        return self._fuzzer

    def case(self, rng: Random) -> str:
        try:
            return self.fuzzer.case(rng)
        except (Died, OverLimit):
            self._fuzzer = None
            raise

    def growth(self, _: Random) -> str:
        shape, make = next(self._shapes)
        bench = self.fuzzer.plain

        def seconds(size: int) -> float:
            running = Path(f"/proc/{bench.judge.pid}/task")
            data, started = make(size // 2), nanoseconds(running)
            bench.decide(data)
            return (nanoseconds(running) - started) / 1e9

        try:
            return check_growth(seconds, 0)
        except AssertionError as error:
            raise AssertionError(f"{error}: {shape}") from None


def nanoseconds(threads: Path) -> int:
    return sum(int(each.read_text().split()[0]) for each in threads.glob("*/schedstat"))


def run(name: str, case: Case, count: int, seed: int) -> int:
    """Prints the outcomes and the shortest findings, and returns how many there were."""
    outcomes: Counter[str] = Counter()
    findings = []
    for number in range(count):
        try:
            outcomes[case(Random(f"{name} {seed} {number}"))] += 1
        except Exception as error:
            findings.append(f"  case {number}: {type(error).__name__}: {error}")
    shown = ", ".join(f"{n:,} {outcome}" for outcome, n in outcomes.most_common())
    print(f"{name}: {count:,} cases, {len(findings):,} findings; {shown}", flush=True)
    for finding in sorted(findings, key=len)[:5]:
        print(finding[:1000].encode(errors="backslashreplace").decode())
    return len(findings)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=25_000, help="cases a target; a 50th for those of size")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="the targets whose names start with this")
    args = parser.parse_args()
    count, sized = args.count, args.count // 50
    with ExitStack() as held:
        judged = Judged(held)
        targets: dict[str, tuple[Case, int]] = {
            "hand-over bytes": (judged.case, count),
            "hand-over size": (judged.growth, len(hand_over.LARGE)),
            "extractor text": (extractor.any_text, count),
            "extractor chat": (extractor.chat_reply, count),
            "extractor size": (partial(pumped, extractor.pump, extractor.read), sized),
            "score text": (score.any_text, count),
            "score quote": (score.quoted_proof, count),
            "score body": (score.any_body, count),
            "score size": (partial(pumped, score.pump, score.read), sized),
        }
        if not (chosen := [name for name in targets if name.startswith(args.only)]):
            parser.error(f"--only matches none of: {', '.join(targets)}")
        findings = sum(run(name, *targets[name], args.seed) for name in chosen)
    sys.exit(1 if findings else 0)


if __name__ == "__main__":
    main()
