"""Proofs and cheats with known verdicts, which the tests and `soundproof doctor --full` both run.

Each folder of `cases/` is one case, and adding one takes no code. It holds `Challenge.lean`, `Solution.lean`,
any further modules under `Submission/`, `config.json` (Comparator's, plus any field of a task) and
`expected.json`: a `status`, the `reasons` that are right, and `needs_limits` if only a limit ends it.
"""

import json
import subprocess
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from soundproof.core.task import Attempt, Task
from soundproof.core.verdict import Verdict
from soundproof.lean.project import Project
from soundproof.lean.tools import run_tool

CASES = Path(__file__).with_name("cases")
_SHORT_LIMITS = {"timeout": 1, "memory_mb": 512}
# These declare nothing that a library is likely to have, so they can be run under any header.
_UNDER_A_LIBRARY = ("plain", "wrong-proof", "sorry-left", "new-axiom", "theorem-rewritten-to-true")
_PLAIN_LEAN_SECONDS = 120


@dataclass(frozen=True)
class ConformanceCase:
    """An attempt at a task, with the status that it must get and the reasons that are right for it."""

    task: Task
    attempt: Attempt
    status: str
    reasons: tuple[str | None, ...]

    def mismatch(self, verdict: Verdict) -> str | None:
        """What is wrong with `verdict`, or None if it is the right one."""
        if verdict.status == self.status and verdict.reason in self.reasons:
            return None
        expected = " or ".join(reason or self.status for reason in self.reasons)
        return f"expected {expected}, got {verdict.reason or verdict.status}. {verdict.message}".strip()

    def is_excused(self, verdict: Verdict, project: Project) -> bool:
        """Whether `verdict` says that a file does not compile and plain `lean` agrees.

        The cases are written for one version of Lean, and some use syntax or names that others lack.
        """
        if verdict.reason == "broken_task":
            return not _compiles(self.task.challenge or "", project)
        single = verdict.reason == "compile_error" and not self.attempt.files
        return single and not _compiles(self.attempt.proof, project)

    def importing(self, module: str) -> "ConformanceCase":
        """The same case with `module` imported on both sides."""
        name, header = f"{self.task.id} under {module}", f"import {module}\n"
        task = self.task.model_copy(update={"id": name, "challenge": f"{header}{self.task.challenge}"})
        return replace(self, task=task, attempt=Attempt(task_id=name, proof=header + self.attempt.proof))


def conformance_cases(project: Project | None = None) -> list[ConformanceCase]:
    """Every case, and for a Lake `project` a few of them once more with its library imported."""
    cases = [_read(folder) for folder in sorted(CASES.iterdir()) if folder.is_dir()]
    if project and (library := _main_library(project)):
        cases += [case.importing(library) for case in cases if case.task.id in _UNDER_A_LIBRARY]
    return cases


def _read(folder: Path) -> ConformanceCase:
    def text(name: str | Path) -> str:
        return (folder / name).read_bytes().decode()

    config, expected = json.loads(text("config.json")), json.loads(text("expected.json"))
    if expected.get("needs_limits"):
        config.setdefault("limits", _SHORT_LIMITS)
    files = {str(file.relative_to(folder)): text(file) for file in folder.glob("Submission/**/*.lean")}
    return ConformanceCase(
        Task(id=folder.name, kind="lean", challenge=text("Challenge.lean"), **config),
        Attempt(task_id=folder.name, proof=text("Solution.lean"), files=files),
        expected["status"],
        tuple(expected.get("reasons", [None])),
    )


def _main_library(project: Project) -> str | None:
    """Mathlib if the project has it, else the root module of its own library or of its nearest dependency."""
    folders = (folder for folder in reversed(project.search_path) if folder != project.toolchain.library)
    roots = [file.stem for folder in folders for file in sorted(folder.glob("*.olean"))]
    return "Mathlib" if "Mathlib" in roots else next(filter(str.isidentifier, roots), None)


def _compiles(source: str, project: Project) -> bool:
    """Whether plain `lean` finds no error in one of our own files. A run that times out finds none."""
    options = [f"-Dweak.{name.removeprefix('weak.')}={value}" for name, value in project.options.items()]
    env = project.toolchain.environment() | {"LEAN_PATH": ":".join(map(str, project.search_path))}
    with tempfile.TemporaryDirectory(prefix="soundproof-") as folder:
        Path(folder, "Case.lean").write_bytes(source.encode())
        command = [str(project.toolchain.lean), "--memory=8192", *options, "Case.lean"]
        try:
            result = run_tool(command, cwd=Path(folder), env=env, timeout=_PLAIN_LEAN_SECONDS)
        except subprocess.TimeoutExpired:
            return True
    return not (result.returncode == 1 and ": error" in result.stdout)
