"""A progress bar for the work that fills the cache."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial


@contextmanager
def progress(description: str, total: int) -> Iterator[Callable[[int], None]]:
    """Says what is being done, and gives the function that moves the bar. A log gets only the one line."""
    from rich.console import Console
    from rich.progress import Progress

    print(f"{description}...", file=sys.stderr)
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        yield partial(bar.advance, bar.add_task("", total=total))
