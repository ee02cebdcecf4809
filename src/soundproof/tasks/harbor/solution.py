"""A task's `solution/`: its proof, or the pinned source that the proof is fetched from."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path, PurePosixPath

from soundproof.core.errors import InputError, SetupError
from soundproof.core.task import ReferenceSource, Task
from soundproof.rows import read_text
from soundproof.rows.values import explain
from soundproof.tasks.harbor.settings import PROSE_FILE, json_text
from soundproof.tasks.reference import module_tree, reference_attempt
from soundproof.text.lean.header import split_header

_SOURCE_FILE = "source.json"
_SOLVE = '#!/bin/sh\nexec soundproof harbor solve "$(dirname "$0")" "$@"\n'
_NO_NETWORK = (
    "The agent has no network. Allow the repository's host for the oracle's run, "
    "or export with --bundle-solutions."
)


class _Pin(ReferenceSource):
    trusted: tuple[str, ...] = ()
    """The challenge's imports, which are in the image and are not copied."""


def solution_files(task: Task, *, bundle: bool) -> dict[str, str]:
    """Empty for a task with no reference."""
    source = task.reference_source
    if task.kind == "informal":
        files = {PROSE_FILE: task.reference} if task.reference else {}
    elif source and not task.reference and _is_pinned(source) and not bundle:
        public = source.model_copy(update={"repository": without_login(source.repository or "")})
        header = split_header(task.context or task.challenge or "")[0]
        pin = _Pin(**public.model_dump(exclude={"checkout"}), trusted=tuple(map(str, header.imports)))
        files = {_SOURCE_FILE: json_text(pin.model_dump(exclude={"checkout"}))}
    else:
        attempt = reference_attempt(task)
        files = {"Submission.lean": attempt.proof, **attempt.files} if attempt else {}
    return files and files | {"solve.sh": _SOLVE}


def has_several_files(task: Task) -> bool:
    """Whether the task's reference needs modules beside `Submission.lean`, as far as its checkout shows."""
    try:
        attempt = reference_attempt(task)
    except InputError:
        return False
    return bool(attempt and attempt.files)


def how_shipped(files: dict[str, str]) -> str:
    return "fetched" if _SOURCE_FILE in files else "bundled" if files else "none"


def without_login(url: str) -> str:
    """A clone's URL often holds its owner's token."""
    return re.sub(r"^(https?://)[^/]*@", r"\1", url)


def solve(solution: Path, workspace: Path) -> None:
    """Puts the proof that `solution` holds or names in `workspace`."""
    if (pin := solution / _SOURCE_FILE).exists():
        try:
            source = _Pin.model_validate_json(read_text(pin))
        except ValueError as error:
            raise InputError(f"{pin}: {explain(error)}") from None
        files = {path: text.encode() for path, text in _fetch(source).items()}
    else:
        found = [*solution.glob(PROSE_FILE), *solution.glob("Submission.lean")]
        found += solution.glob("Submission/**/*.lean")
        files = {str(file.relative_to(solution)): file.read_bytes() for file in found}
    if not files:
        raise InputError(f"{solution} holds no proof")
    for path, data in files.items():
        (workspace / path).parent.mkdir(parents=True, exist_ok=True)
        (workspace / path).write_bytes(data)


def _is_pinned(source: ReferenceSource) -> bool:
    """A branch or tag can move, and a bare path means nothing on another machine."""
    root = PurePosixPath(source.root)
    return bool(
        re.match(r"(https?|git|ssh|file)://|\w+@[\w.-]+:", source.repository or "")
        and re.fullmatch(r"[0-9a-f]{40}", source.commit or "")
        and not (root.is_absolute() or ".." in root.parts)
    )


def _fetch(source: _Pin) -> dict[str, str]:
    if not _is_pinned(source):
        raise InputError("a proof is fetched only from a repository's URL, at a commit given in full")
    if not shutil.which("git"):
        raise SetupError("Fetching a proof needs git.")
    env = {k: v for k, v in os.environ.items() if k not in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")}
    with tempfile.TemporaryDirectory(prefix="soundproof-") as clone:
        for command in (
            ["init"],
            ["fetch", "--depth=1", "--", str(source.repository), str(source.commit)],
            ["-c", "core.symlinks=false", "checkout", str(source.commit)],
        ):
            done = subprocess.run(
                ["git", "-C", clone, *command],
                env=env | {"GIT_TERMINAL_PROMPT": "0"},
                capture_output=True,
                text=True,
                errors="replace",
            )
            if done.returncode:
                where = f"{source.repository} at {source.commit}"
                raise SetupError(f"Cannot fetch {where}: {done.stderr.strip()}\n{_NO_NETWORK}")
        return module_tree(Path(clone, source.root), source.module, source.trusted)
