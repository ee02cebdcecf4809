"""One way to get a grader, whether it runs in this process or behind `soundproof serve`."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

from soundproof.core.errors import InputError
from soundproof.core.task import Task
from soundproof.engine import Engine
from soundproof.session.grader import Grader
from soundproof.tasks import load_tasks

_CLIENT_OPTIONS = frozenset({"token", "in_flight", "patience"})
_URL = re.compile(r"\s*[a-zA-Z][\w+.-]*://")
_BARE_ADDRESS = re.compile(r"[\w.\[\]:-]+:\d+/?")

Source = str | os.PathLike[str] | Iterable[Task] | Mapping[str, Task] | Grader


def connect(source: Source, **options: Any) -> Grader:
    """A `Client` for a URL, and an `Engine` for a task file or tasks. A grader is returned as it is.

    `options` are those of the class that is made. One that is `None` is left out.
    """
    given = {name: value for name, value in options.items() if value is not None}
    if isinstance(source, Grader):
        _refuse(given, "a grader that is already made takes no options")
        return source
    if isinstance(source, str) and (_URL.match(source) or _is_bare_address(source)):
        from soundproof.client import Client

        _refuse(given.keys() - _CLIENT_OPTIONS, "give these options to `soundproof serve`, not to its client")
        return Client(source, **given)
    _refuse(given.keys() & _CLIENT_OPTIONS, "these options need a server's URL")
    if isinstance(source, str | os.PathLike):
        source = load_tasks(os.fspath(source))
    return Engine(source.values() if isinstance(source, Mapping) else source, **given)


def _is_bare_address(text: str) -> bool:
    return bool(_BARE_ADDRESS.fullmatch(text)) and not os.path.lexists(text)


def _refuse(names: Iterable[str], why: str) -> None:
    if listed := ", ".join(sorted(names)):
        raise InputError(f"{why}: {listed}")
