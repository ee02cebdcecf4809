"""Lean's labels, kept on disk as they come, so that a second run asks only for what is new."""

from __future__ import annotations

import fcntl
import hashlib
import json
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from soundproof.core.errors import InputError
from soundproof.kernel.whole_file import Compiled


class LabelCache:
    """Labels are filed by the text and by `build`, which names the toolchain and project."""

    def __init__(self, path: Path, build: str, compile_file: Callable[[str], Compiled]) -> None:
        self._build, self._compile = build, compile_file
        self._known: dict[str, Compiled] = {}
        self._lock = threading.Lock()
        self.compiled = 0
        self._file = path.open("a+b", buffering=0)
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._file.close()
            raise InputError(f"another run is writing {path}") from None
        content = path.read_bytes()
        for line in content.splitlines():
            # A line that a crash tore is labelled again.
            with suppress(ValueError, TypeError):
                key, *label = json.loads(line)
                self._known[key] = Compiled(*label)
        if content and not content.endswith(b"\n"):
            self._file.write(b"\n")

    def label(self, lean: str) -> Compiled:
        key = hashlib.sha256(f"{self._build}\n{lean}".encode(errors="surrogatepass")).hexdigest()[:32]
        if known := self._known.get(key):
            return known
        label = self._compile(lean)
        with self._lock:
            self.compiled += 1
            if label.valid is not None and key not in self._known:
                self._known[key] = label._replace(message=label.message[:200])
                self._file.write(json.dumps([key, *self._known[key]]).encode() + b"\n")
            return self._known.get(key, label)

    def close(self) -> None:
        self._file.close()
