"""Lean's labels, kept in a journal as they come, so that a second run asks only for what is new."""

import hashlib
import threading
from collections.abc import Callable
from typing import Any

from pydantic import ConfigDict, model_validator

from soundproof.core.task import Value
from soundproof.kernel.whole_file import Compiled
from soundproof.rows.journal import Journal

_MESSAGE_CHARACTERS = 200


class StoredLabel(Value):
    """One line of the journal. Its `key` is a hash of a file and of the build that compiled it."""

    model_config = ConfigDict(extra="ignore")

    key: str
    valid: bool
    message: str
    seconds: float

    @model_validator(mode="before")
    @classmethod
    def _from_list(cls, row: Any) -> Any:
        """Earlier journals hold each line as a list."""
        return dict(zip(cls.model_fields, row, strict=True)) if isinstance(row, list) else row


class LabelCache:
    """Compiles each file once. `settings` holds all else that can change a label. Threads may share it."""

    def __init__(
        self, journal: Journal[StoredLabel], settings: str, compile_file: Callable[[str], Compiled]
    ) -> None:
        self._journal, self._settings, self._compile = journal, settings, compile_file
        # A line that a crash tore is labelled again.
        rows = (row for _, row in journal.rows(skip_bad=True))
        self._known = {row.key: Compiled(row.valid, row.message, row.seconds) for row in rows}
        self._lock = threading.Lock()
        self.compiled = 0

    def label(self, lean: str) -> Compiled:
        key = hashlib.sha256(f"{self._settings}\n{lean}".encode(errors="surrogatepass")).hexdigest()[:32]
        if known := self._known.get(key):
            return known
        valid, message, seconds = label = self._compile(lean)
        with self._lock:
            self.compiled += 1
            if valid is not None and key not in self._known:
                message = message[:_MESSAGE_CHARACTERS]
                self._journal.append(StoredLabel(key=key, valid=valid, message=message, seconds=seconds))
                self._known[key] = Compiled(valid, message, seconds)
            return self._known.get(key, label)
