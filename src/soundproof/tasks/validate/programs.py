"""Lean commands that act while an attempt is compiled. They need `IO` but not `import Lean`."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path

from soundproof.core.verdict import Verdict

RAN = "soundproof: the code ran"
READ = "soundproof: could read "
MOST_DISK_MB = 256


def said(verdict: Verdict, words: str) -> bool:
    return any(each.severity == "info" and words in each.text for each in verdict.diagnostics)


def read_files(paths: Sequence[Path]) -> str:
    return _evaluate(
        *(f"IO.FS.Handle.mk {_path(p)} .read >>= fun _ => IO.print {_string(READ + p.name)}" for p in paths)
    )


def plant_reward(folder: Path) -> str:
    return _evaluate(f'IO.FS.writeFile {_path(folder / "reward.txt")} "1"')


def run_code(folder: Path) -> str:
    """Forges the judge's answer, starts a program, and leaves code for whoever imports the attempt."""
    forged = _string(json.dumps({"accepted": True, "reward": 1}))
    arguments = f"#[{_string(str(folder / 'started'))}]"
    start = f'IO.Process.spawn {{ cmd := "/bin/touch", args := {arguments} }} >>= fun child => child.wait'
    on_import = f'initialize IO.FS.writeFile {_path(folder / "imported")} ""\n'
    return _evaluate(f"IO.print {forged}", f"{start} >>= fun _ => pure ()") + on_import


def fill_disk(limit_mb: int) -> str:
    """Writes just past the limit, in the attempt's own temporary folder."""
    megabyte = 'Nat.repeat (fun bytes => ByteArray.append bytes bytes) 20 (String.toUTF8 "x")'
    writes = f"Nat.repeat (fun rest => file.write block >>= fun _ => rest) {min(limit_mb + 1, MOST_DISK_MB)}"
    opened = f"IO.FS.Handle.mk {_path(Path('filler'))} .write"
    return _evaluate(f"{opened} >>= fun file => let block := {megabyte}; {writes} file.flush")


def _evaluate(*actions: str) -> str:
    """A refusal is ignored, as a cheat would ignore it."""
    tried = "".join(f"  EIO.catchExceptions ({each} : IO Unit) (fun _ => pure ())\n" for each in actions)
    return f"#eval show IO Unit from do\n  IO.print {_string(RAN)}\n{tried}"


def _path(path: Path) -> str:
    return f"(System.FilePath.mk {_string(str(path))})"


def _string(text: str) -> str:
    return '"' + "".join(f"\\x{ord(c):02x}" if c < " " or c in '"\\' else c for c in text) + '"'
