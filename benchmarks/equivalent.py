"""What share of honest reformulations of the starter tasks does partial credit recognise?"""

import statistics
import tomllib
from pathlib import Path

from soundproof import Attempt, Engine, starter

CORPUS = Path(__file__).with_name("credit") / "reformulations.toml"


def main() -> None:
    rows = tomllib.loads(CORPUS.read_text(encoding="utf-8"))["attempt"]
    attempts = [Attempt(task_id=row["task_id"], proof=row["proof"]) for row in rows]
    with Engine(starter.tasks(), credit="partial") as engine:
        verdicts = engine.grade_many(attempts)
    for row, verdict in zip(rows, verdicts, strict=True):
        print(f"{verdict.reason or 'accepted':20} {row['task_id']:42} {row['kind']}")
    found = sum(verdict.reason == "equivalent" for verdict in verdicts)
    seconds = statistics.median(verdict.timings.get("credit", 0) for verdict in verdicts)
    print(f"recognised {found} of {len(rows)} ({found / len(rows):.0%}); median search {seconds:.1f} s")


if __name__ == "__main__":
    main()
