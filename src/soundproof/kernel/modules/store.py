"""The file that holds one attempt's compiled modules. `Tools/Modules/store.c` in the worker fills it."""

import os
import tempfile
import threading
from collections.abc import Callable


class Store:
    """Only we can write it, and only by adding to it, so no module can change what another has made.

    It has no name. Its bytes are never parsed here, and reach only the attempt's own provers.
    """

    def __init__(self) -> None:
        with tempfile.NamedTemporaryFile(prefix="soundproof-modules-") as file:
            self.read_only = os.open(file.name, os.O_RDONLY)
            self._writable = os.dup(file.fileno())
        self.size = 0
        self._lock = threading.Lock()

    def reserve(self, size: int) -> tuple[int, Callable[[bytes], None]]:
        """The offset of a new part, and a function that fills it, piece by piece."""
        with self._lock:
            start = position = self.size
            self.size += size + -size % 8

        def write(data: bytes) -> None:
            nonlocal position
            data = data[: start + size - position]
            while data:
                written = os.pwrite(self._writable, data, position)
                position, data = position + written, data[written:]

        return start, write

    def close(self) -> None:
        os.close(self.read_only)
        os.close(self._writable)
