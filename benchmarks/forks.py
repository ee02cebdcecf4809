"""An attempt's fixed cost and a worker's memory, under a generated library of the size of Mathlib.

The library has as many modules and files as Mathlib, but they are empty. Its last module fills the heap as
Mathlib's index of names does.
"""

import argparse
import os
import re
import statistics
import struct
import subprocess
import tempfile
import threading
import time
from contextlib import closing, suppress
from pathlib import Path
from random import Random

from soundproof import Attempt, Engine, Limits, Task
from soundproof.lean.pool import Start
from soundproof.lean.toolchain import find_toolchain
from soundproof.text.lean import split_header

_BALLAST = (
    "initialize ballast : Array (Nat × Nat) ← IO.lazyPure fun _ => (Array.range {}).map fun n => (n, n)"
)
_CHALLENGE = "import Mathlib\ntheorem goal : True := sorry"
_ATTEMPTS = 100


def generate(root: Path, modules: int, heap_mb: int) -> None:
    lean, built = find_toolchain(), root / ".lake/build/lib/lean"
    (built / "Mathlib").mkdir(parents=True)
    (root / "lakefile.toml").write_text('name = "generated"\n[[lean_lib]]\nname = "Mathlib"\n')

    def compile_module(name: str, text: str) -> None:
        (root / f"{name}.lean").write_text(text)
        command = [lean.lean, f"{name}.lean", "-o", built / f"{name}.olean"]
        subprocess.run(command, cwd=root, env=lean.environment() | {"LEAN_PATH": str(built)}, check=True)

    compile_module("Empty", "module\n")
    parts = {file.name.removeprefix("Empty"): file.read_bytes() for file in built.glob("Empty.*")}
    words = {ending: struct.unpack(f"={len(data) // 8}Q", data) for ending, data in parts.items()}
    bases, random = [each[10] for each in words.values()], Random(0)
    for number in range(modules):
        # Each copy gets addresses of its own, far from the others', as Lean gives a module.
        moved = {base: random.randrange(2**25, 2**30) << 16 for base in bases}
        for ending, each in words.items():
            copy = [moved.get(word >> 16 << 16, word >> 16 << 16) + word % 2**16 for word in each]
            (built / f"Mathlib/M{number}{ending}").write_bytes(struct.pack(f"={len(copy)}Q", *copy))
    imports = "".join(f"import Mathlib.M{number}\n" for number in range(modules))
    compile_module("Mathlib", f"import Lean\n{imports}{_BALLAST.format(heap_mb * 2**20 // 56)}\n")


def tree_memory(pid: int) -> float:
    """Anonymous memory and page tables of a process and its descendants, shared pages counted once, in MB."""
    total = 0.0
    with suppress(OSError):
        facts = Path(f"/proc/{pid}/smaps_rollup").read_text() + Path(f"/proc/{pid}/status").read_text()
        total += sum(map(int, re.findall(r"(?:Pss_Anon|VmPTE):\s+(\d+)", facts))) / 1024
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            total += sum(tree_memory(int(child)) for child in children.read_text().split())
    return total


def attempts(count: int, before: str = "") -> list[Attempt]:
    proofs = (f"{before}theorem goal : True := (fun x{n} => x{n}) trivial" for n in range(count))
    return [Attempt(task_id="t", proof=proof) for proof in proofs]


def engine_for(root: Path, workers: int) -> Engine:
    task = Task(id="t", kind="lean", challenge=_CHALLENGE, allowed_imports=("Empty",))
    return Engine([task], project=root, workers=workers)


def fixed_cost(root: Path) -> str:
    with engine_for(root, 1) as engine:
        first, *rest = attempts(_ATTEMPTS + 1)
        assert engine.grade(first).reward == 1
        began, python = time.monotonic(), time.process_time()
        assert all(verdict.reward == 1 for verdict in engine.grade_many(rest))
        whole, python = time.monotonic() - began, time.process_time() - python
        pool, forks = engine.kernel_grader().pool, []
        with pool.lease(Start(split_header(_CHALLENGE)[0]), Limits(), bool) as warm:
            mappings = Path(f"/proc/{warm.parent.process.pid}/maps").read_text().count("\n")
            for _ in range(_ATTEMPTS):
                began = time.monotonic()
                with closing(pool.fork(warm, Limits(), bool)):
                    forks.append(time.monotonic() - began)
    times = statistics.median(forks), python / _ATTEMPTS, whole / _ATTEMPTS
    return f"{mappings:>9,}" + "".join(f"{1000 * each:>9.1f}" for each in times)


def memory(root: Path, workers: int, headers: int = 0) -> float:
    """The 95th percentile while grading, with `headers` more import headers kept warm."""
    samples = []
    with engine_for(root, workers) as engine:
        for before in ("", "import Empty\n")[: headers + 1]:
            assert engine.grade(attempts(1, before)[0]).reward == 1
        (grading := threading.Thread(target=engine.grade_many, args=(attempts(_ATTEMPTS),))).start()
        while grading.is_alive():
            samples.append(tree_memory(os.getpid()))
    return sorted(samples)[len(samples) * 95 // 100]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--modules", type=int, default=8000)
    parser.add_argument("--heap", type=int, default=400, metavar="MB")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        generate(root := Path(folder), args.modules, args.heap)
        print(f"{'milliseconds':<22}{'mappings':>9}{'fork':>9}{'Python':>9}{'attempt':>9}")
        for title, pack, huge in ("unpacked", 0, 0), ("packed, huge pages", 1, 1), ("packed", 1, 0):
            os.environ.update(
                SOUNDPROOF_NATIVE="0", SOUNDPROOF_PACK=str(pack), SOUNDPROOF_HUGE_PAGES=str(huge)
            )
            print(f"{title:<22}{fixed_cost(root)}", flush=True)
        one, five, two_headers = memory(root, 1), memory(root, 5), memory(root, 1, 1)
        worker, header = (five - one) / 4, two_headers - one
        print(f"{one:.0f} MB, and {worker:.0f} MB more for a worker, {header:.0f} MB for a header")


if __name__ == "__main__":
    main()
