"""Runs a project's tactics as native code instead of interpreting them. See docs/toolchains.md."""

import json
import logging
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from soundproof.core.plural import plural
from soundproof.lean.build import require_role
from soundproof.lean.cache import cache_key, cache_location
from soundproof.lean.native.choose import COMPILED, c_files, choose_modules
from soundproof.lean.native.library import Compiler
from soundproof.lean.parent import Parent
from soundproof.lean.process import Cancelled
from soundproof.lean.project import Project
from soundproof.lean.sandbox import MB, Confinement
from soundproof.text.lean import Header

__all__ = ["COMPILED", "c_files", "tactics"]

# A compile does not pay for a few small tactics.
_WORTHWHILE_SOURCE = MB
_FORMAT = 2

_log = logging.getLogger("soundproof")


def tactics(program: Path, project: Project, state: str, even_few: bool, cancelled: Cancelled) -> Path | None:
    """The project's one shared library, compiled now unless the cache has it.

    `state` changes when a package is rebuilt. Raises `SetupError`, `OSError`, `TimeoutExpired` or `Died`.
    """
    lean = project.toolchain
    # Finding the library by its sources means reading them all, so a link remembers it for this build.
    link = cache_location() / "native" / "builds" / cache_key(_FORMAT, lean.version, lean.commit, state)
    if link.exists():
        return link.resolve()
    if (
        not even_few
        and sum(f.stat().st_size for f in c_files(project).values() if f.exists()) < _WORTHWHILE_SOURCE
    ):
        return None
    require_role(program, "survey", "Compiling tactics")
    parent = Parent.start(program, project, Header(prelude=True), cancelled)
    with closing(parent), closing(parent.fork(Confinement("none"))) as survey:
        survey.watch(None, cancelled)
        survey.send({"role": "survey"})

        def ask(files: list[Path]) -> list[Any]:
            survey.send(json.dumps([*map(str, files)], ensure_ascii=False))
            return list(json.loads(survey.receive()))

        choice = choose_modules(project, ask, ask, cancelled)
    if choice.unusable:
        _log.warning(
            "Some tactics stay interpreted: %s, such as %s, have no C file from the build that made them. "
            "Run `lake build` in %s.",
            *(plural(len(choice.unusable), "module"), choice.unusable[0], project.root),
        )
    if not choice.sources:
        return None
    library = Compiler(lean, cancelled).library(choice.sources)
    if not choice.unusable:
        with suppress(OSError):  # A cache that was filled elsewhere may be read-only.
            link.parent.mkdir(exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(Path("..", *library.parts[-3:]))
    return library
