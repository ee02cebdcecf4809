"""Mining: each theorem of a built project becomes a task, with the file before it as context."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from soundproof.tasks.mine.mining import Mined


def mine_tasks(project: str | Path | None = None, modules: Sequence[str] = ()) -> Mined:
    """A task for each theorem of a built Lake project, or of Std. `modules` include their submodules."""
    from soundproof.tasks.mine.mining import mine

    return mine(
        None if project is None else Path(project), [modules] if isinstance(modules, str) else modules
    )
