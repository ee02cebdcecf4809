"""Passing an accepted proof to the user's own Comparator, and through it to an external kernel."""

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from soundproof.core.errors import InputError, SetupError
from soundproof.core.task import Task
from soundproof.lean.project import Project
from soundproof.lean.tools import run_tool
from soundproof.text.lean import split_header

SECONDS = 4 * 3600
_OURS = ("SoundproofChallenge", "Submission")
_CONTROL = "theorem soundproofControl : 1 + 1 = 2 := "
# Comparator builds the attempt's code, so it is given no key or token.
_PASSED_ON = ("PATH", "HOME", "LD_LIBRARY_PATH", "LEAN_CC", "LEAN_AR", "TMPDIR", "COMPARATOR_")


class SecondOpinion:
    """Comparator finds `lean4export` and `landrun` itself, and its sandbox is the only one here."""

    def __init__(self, project: Project, comparator: str | Path, kernel: Sequence[str] = ()) -> None:
        self._project = project
        self._comparator = _program(comparator)
        self._kernel = [_program(kernel[0]), *kernel[1:]] if kernel else []
        self._is_nanoda = bool(kernel) and "nanoda" in Path(kernel[0]).name
        self._test_it()

    def objection(self, task: Task, theorems: Sequence[str], files: Mapping[str, str]) -> str | None:
        """Comparator's last words if it refuses `files`. Raises `subprocess.TimeoutExpired`."""
        ran = self._run(task, theorems, files)
        return _last_words(ran) if ran.returncode else None

    def _test_it(self) -> None:
        """A checker that is set up wrongly would dispute every proof, or none."""
        task = Task(id="control", kind="lean", challenge=f"{_CONTROL}sorry")
        good = self._run(task, ["soundproofControl"], {"Submission.lean": f"{_CONTROL}rfl"})
        if good.returncode:
            raise SetupError(f"{self._comparator} refuses a proof of 1 + 1 = 2:\n{_last_words(good)}")
        if self._kernel and ("nanoda" if self._is_nanoda else "second_kernel") not in good.stdout:
            raise SetupError(f"{self._comparator} did not run the external kernel: it needs a later version")
        if self.objection(task, ["soundproofControl"], {"Submission.lean": f"{_CONTROL}sorry"}) is None:
            raise SetupError(f"{self._comparator} accepts `sorry`, so its opinion is worth nothing")

    def _run(
        self, task: Task, theorems: Sequence[str], files: Mapping[str, str]
    ) -> subprocess.CompletedProcess[str]:
        config: dict[str, object] = {
            "challenge_module": _OURS[0],
            "solution_module": _OURS[1],
            "theorem_names": list(theorems),
            "definition_names": task.definition_names,
            "permitted_axioms": task.permitted_axioms,
            "enable_nanoda": self._is_nanoda,
        }
        toolchain = self._project.toolchain
        env = {name: value for name, value in toolchain.environment().items() if name.startswith(_PASSED_ON)}
        if self._is_nanoda:
            env["COMPARATOR_NANODA"] = self._kernel[0]
        elif self._kernel:
            config["external_kernels"] = {"second_kernel": self._kernel}
        ours = {
            "lakefile.toml": self._lakefile(),
            "config.json": json.dumps(config),
            f"{_OURS[0]}.lean": _challenge_file(task),
        }
        with tempfile.TemporaryDirectory(prefix="soundproof-comparator-") as name:
            folder = Path(name)
            for path, text in {**files, **ours}.items():
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_text(text, encoding="utf-8", errors="replace")
            self._link_libraries(folder / ".lake/build/lib/lean")
            command = [str(toolchain.lake), "env", self._comparator, "config.json"]
            return run_tool(command, cwd=folder, env=env, timeout=SECONDS)

    def _lakefile(self) -> str:
        options = {k.removeprefix("weak."): v for k, v in self._project.options.items()}
        options.pop("warningAsError", None)
        flags = json.dumps([f"-Dweak.{name}={value}" for name, value in options.items()], ensure_ascii=False)
        libraries = "".join(f'[[lean_lib]]\nname = "{name}"\n' for name in _OURS)
        return f'name = "second_opinion"\nmoreLeanArgs = {flags}\n{libraries}'

    def _link_libraries(self, into: Path) -> None:
        """As dependencies, Lake would fetch them again and write to the project."""
        into.mkdir(parents=True)
        for folder in self._project.search_path:
            if folder != self._project.toolchain.library and folder.is_dir():
                for entry in folder.iterdir():
                    if entry.name.partition(".")[0] not in _OURS and not os.path.lexists(into / entry.name):
                        (into / entry.name).symlink_to(entry)


def _challenge_file(task: Task) -> str:
    if not task.context:
        return task.challenge or ""
    return f"{task.context}\n{split_header(task.challenge or '')[1]}"


def _program(name: str | Path) -> str:
    if not (found := shutil.which(os.fspath(Path(name).expanduser()))):
        raise InputError(f"{name} is not a program that can be run")
    return os.fspath(Path(found).absolute())


def _last_words(ran: subprocess.CompletedProcess[str]) -> str:
    return f"{ran.stdout.strip()[-1500:]}\n{ran.stderr.strip()[-1500:]}".strip()
