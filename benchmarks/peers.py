"""Other checkers, each behind one method: `check(task, attempt)` is true if the proof passes."""

import json
import queue
import subprocess
import tempfile
from pathlib import Path

from soundproof import Attempt, Task
from soundproof.lean.parent import spell_header
from soundproof.lean.project import Project
from soundproof.text.lean import Header, split_header


def environment(project: Project) -> dict[str, str]:
    """As `lake env` sets it. Without LEAN_SYSROOT the REPL would start `lean` for every command."""
    paths = {
        "LEAN_PATH": ":".join(map(str, project.search_path)),
        "LEAN_SYSROOT": str(project.toolchain.prefix),
    }
    return project.toolchain.environment() | paths


class FreshLean:
    """A new `lean` process for each attempt."""

    def __init__(self, project: Project) -> None:
        self._project = project

    def check(self, task: Task, attempt: Attempt) -> bool:
        options = [f"-Dweak.{name.removeprefix('weak.')}={v}" for name, v in self._project.options.items()]
        result = subprocess.run(
            [self._project.toolchain.lean, "--stdin", "--json", *options],
            input=attempt.proof,
            env=environment(self._project),
            capture_output=True,
            text=True,
        )
        kinds = [json.loads(line).get("kind") for line in result.stdout.splitlines() if line.startswith("{")]
        return result.returncode == 0 and "hasSorry" not in kinds


class WarmRepl:
    """The community REPL: for each worker, one process for each header, which it imports once."""

    def __init__(self, project: Project, program: Path, workers: int, headers: set[Header]) -> None:
        self._all: list[subprocess.Popen[str]] = []
        self._idle: queue.SimpleQueue[dict[Header, subprocess.Popen[str]]] = queue.SimpleQueue()
        for _ in range(workers):
            self._idle.put({header: self._start(project, program, header) for header in headers})

    def check(self, task: Task, attempt: Attempt) -> bool:
        header, body = split_header(attempt.proof)
        worker = self._idle.get()
        try:
            reply = self._ask(worker[header], {"cmd": body, "env": 0})
        finally:
            self._idle.put(worker)
        failed = any(message["severity"] == "error" for message in reply.get("messages", []))
        return "env" in reply and not failed and not reply.get("sorries")

    def close(self) -> None:
        for process in self._all:
            process.kill()
            process.communicate()

    def _start(self, project: Project, program: Path, header: Header) -> subprocess.Popen[str]:
        pipe = subprocess.PIPE
        process = subprocess.Popen([program], stdin=pipe, stdout=pipe, text=True, env=environment(project))
        self._all.append(process)
        self._ask(process, {"cmd": spell_header(header)})
        return process

    @staticmethod
    def _ask(process: subprocess.Popen[str], command: dict[str, object]) -> dict:
        assert process.stdin and process.stdout
        process.stdin.write(json.dumps(command, ensure_ascii=False) + "\n\n")
        process.stdin.flush()
        lines = []
        while (line := process.stdout.readline()).strip():
            lines.append(line)
        return json.loads("".join(lines))


class Comparator:
    """Comparator as its README runs it: a Lake project with the challenge and the solution."""

    _LAKEFILE = 'name = "check"\n[[lean_lib]]\nname = "Challenge"\n[[lean_lib]]\nname = "Solution"\n'

    def __init__(self, project: Project, program: Path, lean4export: Path, landrun: Path) -> None:
        self._toolchain, self._program = project.toolchain, program
        self._helpers = {"COMPARATOR_LEAN4EXPORT": str(lean4export), "COMPARATOR_LANDRUN": str(landrun)}

    def check(self, task: Task, attempt: Attempt) -> bool:
        config = task.model_dump(include={"theorem_names", "definition_names", "permitted_axioms"})
        config |= {"challenge_module": "Challenge", "solution_module": "Solution", "enable_nanoda": False}
        files = {
            "lakefile.toml": self._LAKEFILE,
            "Challenge.lean": task.challenge or "",
            "Solution.lean": attempt.proof,
            "config.json": json.dumps(config),
        }
        with tempfile.TemporaryDirectory() as folder:
            for name, text in files.items():
                Path(folder, name).write_text(text, encoding="utf-8")
            command = [self._toolchain.lake, "env", self._program, "config.json"]
            env = self._toolchain.environment() | self._helpers
            return subprocess.run(command, cwd=folder, env=env, capture_output=True).returncode == 0
