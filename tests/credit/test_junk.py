"""A seeded slice of the search for cheats in `benchmarks/junk.py`."""

import random
import runpy
from pathlib import Path

from soundproof import mine_tasks, starter

BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "junk.py"))


def test_no_junk_earns_more_than_the_empty_attempt():
    tasks = random.Random(0).sample(starter.tasks(), 5)
    tasks += mine_tasks(modules=["Std.Sat.CNF.Basic"]).sample(3)
    assert BENCHMARK["search"](tasks, seed=0, workers=1) == []
