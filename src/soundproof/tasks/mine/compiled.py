"""What a build knows of its theorems: their names, where they are written, and their axioms."""

import json
import os
import subprocess
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from soundproof.core.errors import SetupError
from soundproof.lean.project import Project
from soundproof.text.lean.lexer import Name, parse_name

_SCRIPT = Path(__file__).with_name("Theorems.lean")


@dataclass(frozen=True)
class Theorem:
    name: str
    """In full, without the prefix that `private` adds."""
    place: Sequence[Sequence[int]] | None
    """The line and column of its start, its name and its end. Lean's own helpers have none."""
    axioms: Sequence[str]


def compiled_theorems(project: Project, modules: Sequence[Name]) -> dict[Name, list[Theorem] | str]:
    """Each module's theorems, or Lean's reason for not loading it."""
    search_path = os.pathsep.join(map(str, project.search_path))
    result = subprocess.run(
        [project.toolchain.lean, "--run", _SCRIPT],
        input=json.dumps(modules, ensure_ascii=False).encode() + b"\n",
        env=project.toolchain.environment()
        | {"LEAN_PATH": search_path, "LEAN_SYSROOT": str(project.toolchain.prefix)},
        capture_output=True,
        check=False,
    )
    if b"started" not in result.stdout.splitlines()[:100]:
        said = (result.stdout + result.stderr).decode(errors="replace").strip()[-2000:]
        raise SetupError(f"Mining does not run on Lean {project.toolchain.version}:\n{said}")
    if result.returncode and len(modules) == 1:
        return {modules[0]: (result.stderr or result.stdout).decode(errors="replace").strip()[:500]}
    if result.returncode:
        # Modules that declare one name twice cannot be imported together.
        half = len(modules) // 2
        return compiled_theorems(project, modules[:half]) | compiled_theorems(project, modules[half:])
    found = defaultdict(list)
    for line in result.stdout.splitlines():
        if line.startswith(b'{"axioms"'):  # A module's initialisers may print too.
            row = json.loads(line)
            found[parse_name(row.pop("module"))].append(Theorem(**row))
    return {module: found[module] for module in modules}
