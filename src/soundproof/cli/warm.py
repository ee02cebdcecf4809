"""`soundproof warm`: fill the cache for a project before any attempt waits for it."""

from soundproof.cli import options
from soundproof.cli.output import say


def warm(project: options.Project = None) -> None:
    """Build the grader, compile a project's tactics and pack its library, so that runs start at once."""
    from soundproof.lean.build import worker_program
    from soundproof.lean.cache import cache_location
    from soundproof.lean.project import load_project
    from soundproof.lean.starter import Starter

    loaded = load_project(project)
    speedups = Starter(worker_program(loaded.toolchain), loaded, huge_pages=False).fill_cache()
    say(f"The cache at {cache_location()} is ready.")
    say(f"Packed library: {speedups.pack or 'none'}")
    say(f"Native tactics: {speedups.tactics or 'none'}")
