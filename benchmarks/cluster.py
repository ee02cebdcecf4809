"""What Ray costs: two nodes of one worker, on this machine, beside two workers without Ray.

Run it with the Python of `.venvs/ray`. Like the tests, it moves into a namespace that has only loopback.
"""

import os
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

from soundproof import Attempt, Engine, starter
from soundproof.lean.build import worker_program
from soundproof.lean.toolchain import find_toolchain

sys.path.insert(0, str(Path(__file__).parent.parent / "tests/integrations/ray"))
import loopback
import nodes

SLICES = 4


def megabytes(pids):
    """Shared pages count in proportion."""
    total = 0
    for pid in pids:
        with suppress(OSError):
            total += int(Path(f"/proc/{pid}/smaps_rollup").read_text().partition("Pss:")[2].split()[0])
    return total / 1024


def measure(engines, attempts):
    """Each engine's seconds, and this process's CPU seconds meanwhile. They take turns on slices."""
    spent = {name: [0.0, 0.0] for name in engines}
    for number in range(SLICES):
        for name in list(engines)[:: -1 if number % 2 else 1]:
            wall, cpu = time.monotonic(), time.process_time()
            verdicts = engines[name].grade_many(attempts[number::SLICES])
            spent[name][0] += time.monotonic() - wall
            spent[name][1] += time.process_time() - cpu
            assert all(verdict.reward == 1 for verdict in verdicts)
    return spent


def main():
    if not loopback.is_entered():
        worker_program(find_toolchain())
        os.execv((command := loopback.command_in_namespace())[0], command)
    tasks = list(starter.tasks())
    attempts = [Attempt(task_id=task.id, proof=task.reference) for task in tasks]
    with closing(nodes.Cluster()) as cluster:
        cluster.start_head()
        node, _ = cluster.add("first"), cluster.add("second")
        with Engine(tasks, ray=nodes.ADDRESS) as remote, Engine(tasks, workers=2) as local:
            engines = {"Ray": remote, "local": local}
            for engine in engines.values():
                engine.grade_many(Attempt(task_id=task.id, proof="") for task in tasks[:16])
            spent = measure(engines, attempts)
            overhead = megabytes(set(node.family()) - set(node.lean()))
    print(f"{len(attempts)} attempts; Ray runs at {spent['local'][0] / spent['Ray'][0]:.2f}x the local rate")
    print(f"the driver's CPU time: {1000 * spent['Ray'][1] / len(attempts):.1f} ms an attempt")
    print(f"a node's memory, without Lean: {overhead:.0f} MB")


if __name__ == "__main__":
    main()
