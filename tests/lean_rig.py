"""For tests of the sandbox, the limits and the pool: attempts, and a view of an engine's processes."""

import os
import tempfile
import textwrap
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

from soundproof import Attempt, Task
from soundproof.lean.build import worker_program
from soundproof.lean.project import load_project
from soundproof.lean.selftest import try_modes

CHALLENGE = "theorem goal : True := sorry"
PROOF = "theorem goal : True := .intro"


def task(id="t", challenge=CHALLENGE, **fields):
    return Task(id=id, kind="lean", challenge=challenge, **fields)


def running(code, before=""):
    """A valid proof that first runs `code`, so it is accepted exactly when that succeeds."""
    return f"{before}\n#eval show IO Unit from do\n{textwrap.indent(code, '  ')}\n{PROOF}"


def unchecked(statement, before=""):
    """A proof that leans on `statement`, which the prover skips and only the judge evaluates."""
    return (
        f"{before}\nset_option debug.skipKernelTC true\ntheorem lemma : {statement} := by decide +kernel\n"
        "theorem goal : True := (fun _ => .intro) lemma"
    )


def judge_work(depth):
    """A valid proof that costs the judge 2^depth steps and the prover none."""
    tree = "def tree (n : Nat) : Nat → Bool := n.rec (fun _ => true) fun _ f k => f (2 * k) && f (2 * k + 1)"
    return unchecked(f"tree {depth} 1 = true", f"noncomputable {tree}")


SPIN = "let count ← IO.mkRef 0\nrepeat count.modify (· + 1)"
ANNOUNCE = 'IO.FS.writeFile "started" ""\n'
GATED = running(
    ANNOUNCE + 'while !(← (IO.FS.Handle.mk "go" .read).toBaseIO).toBool do IO.sleep 10',
)
"""Waits in its prover until the test calls `open_gate`."""


def attempt(proof=PROOF, task_id="t"):
    return Attempt(task_id=task_id, proof=proof)


def grade(engine, proof=PROOF, task_id="t"):
    return engine.grade(attempt(proof, task_id))


def assert_accepted(verdict):
    assert (verdict.status, verdict.reward) == ("accepted", 1), verdict.message


def assert_rejected(verdict, reason, saying=""):
    assert (verdict.status, verdict.reward, verdict.reason) == ("rejected", 0, reason), verdict.message
    assert saying in verdict.message


@cache
def project():
    return load_project(None)


def worker():
    return worker_program(project().toolchain)


@cache
def mode_faults():
    return try_modes(worker(), project(), ["landlock", "namespaces", "user", "none"])


def wait_for(find):
    """The first true value of `find`. The deadline only keeps a failure from hanging."""
    deadline = time.monotonic() + 120
    while not (found := find()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.005)
    return found


def pool_of(engine):
    engine.start()
    return engine.kernel_grader().pool


def warm_of(engine, task_id="t"):
    """The pool's entry for the parent that a task's provers fork from."""
    context = engine.tasks[task_id].context or ""
    return next(w for start, w in pool_of(engine)._warm.items() if start.context == context and not w.guest)


def stat(pid):
    """The fields of /proc/PID/stat from the state on, or none if the process is gone."""
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return []


def is_running(pid):
    return stat(pid)[:1] not in ([], ["Z"], ["X"])


def cpu_ticks(pid):
    return sum(map(int, stat(pid)[11:13]))


def descendants(ancestor):
    """Zombies included."""
    parents = {int(p.name): int(s[1]) for p in Path("/proc").glob("[0-9]*") if (s := stat(p.name))}
    found = [ancestor]
    for pid in found:
        found += [child for child, parent in parents.items() if parent == pid]
    return found[1:]


def announced(ancestor=None, besides=()):
    """Waits for a prover that has run `ANNOUNCE`, and gives its id."""

    def find():
        pids = (pid for pid in descendants(ancestor or os.getpid()) if pid not in besides)
        return next((pid for pid in pids if os.access(f"/proc/{pid}/cwd/started", os.F_OK)), None)

    return wait_for(find)


def open_gate(prover):
    Path(f"/proc/{prover}/cwd/go").touch()


def use_temporary_folder(monkeypatch, folder):
    """Keeps scratch folders apart from those of other runs on this machine."""
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setenv("TMPDIR", str(folder))
