"""State that a forked child must not share with its parent: threads, locks, connections and workers."""

from __future__ import annotations

import concurrent.futures.thread  # noqa: F401 (its fork hook and `logging`'s must lock after ours does)
import os
import threading
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import Generic, TypeVar

T = TypeVar("T")

# A fork waits for this lock, so that no child inherits a value, or a module that it imports, half made.
_making = threading.RLock()
_made: weakref.WeakSet[PerProcess[object]] = weakref.WeakSet()
# A child holds its parent's values for ever, since freeing one could close what the parent still uses.
_inherited: list[object] = []
# Each descriptor's device and inode, which tell whether its number has since gone to another file.
_private: dict[int, tuple[int, int]] = {}


class PerProcess(Generic[T]):
    """A value that each process makes for itself at first use. `make` must be quick: it delays forks."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._value: T | None = None

    def get(self) -> T:
        """This process's value."""
        if self._value is None:
            with _making:
                if self._value is None:
                    self._value = self._make()
                    _made.add(self)  # type: ignore[arg-type]
        return self._value

    def existing(self) -> T | None:
        """This process's value, if it has made one or is making it now."""
        if self._value is not None:
            return self._value
        with _making:
            return self._value


def forks_wait() -> AbstractContextManager[object]:
    """Holds off any `os.fork` during a short block, such as one that opens what a child must not inherit."""
    return _making


def keep_from_forks(*descriptors: int) -> None:
    """Has any forked child find `/dev/null` at these. Open them and call this within `forks_wait`."""
    _private.update({each: _identity(each) for each in descriptors})


def _identity(descriptor: int) -> tuple[int, int]:
    status = os.fstat(descriptor)
    return status.st_dev, status.st_ino


def _after_fork_in_child() -> None:
    global _making
    _making = threading.RLock()
    for each in _made:
        _inherited.append(each._value)
        each._value = None
    while _private:
        descriptor, identity = _private.popitem()
        with suppress(OSError):
            if _identity(descriptor) == identity:
                # The number stays taken, since an inherited object may close it later.
                with open(os.devnull, "rb") as null:  # noqa: PTH123
                    os.dup2(null.fileno(), descriptor, inheritable=False)


os.register_at_fork(
    before=lambda: _making.acquire(),
    after_in_parent=lambda: _making.release(),
    after_in_child=_after_fork_in_child,
)
