"""An export's serve.sh, running on a loopback port that it picks itself."""

from __future__ import annotations

import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from soundproof.lab.validity.export.provenance import SCRIPT
from soundproof.lab.validity.selfcheck.client import LOOPBACK, healthy

_ADDRESS = re.compile(rf"^Serving .* at http://{re.escape(LOOPBACK)}:(\d+)\n", re.MULTILINE)


@dataclass(frozen=True)
class ExportProcess:
    process: subprocess.Popen[bytes]
    log: Path

    def port_once_healthy(self, seconds: float) -> int | None:
        deadline = time.monotonic() + seconds
        while self.process.poll() is None and (left := deadline - time.monotonic()) > 0:
            if (found := _ADDRESS.search(self._output())) and healthy(int(found[1]), left):
                return int(found[1])
            time.sleep(0.05)
        return None

    def ending(self) -> str | None:
        """How it ended, if it has."""
        if (status := self.process.poll()) is None:
            return None
        if status == -signal.SIGKILL:
            return f"{SCRIPT} was killed, perhaps for lack of memory"
        last = self._output().strip().rpartition("\n")[2]
        return f"{SCRIPT} ended with status {status}{': ' if last else ''}{last[:500]}"

    def _output(self) -> str:
        return self.log.read_text("utf-8", "replace")


@contextmanager
def serving(folder: Path) -> Iterator[ExportProcess]:
    environment = {"PYTHON": sys.executable, **os.environ, "HOST": LOOPBACK, "PORT": "0"}
    with tempfile.NamedTemporaryFile("ab") as log:
        process = subprocess.Popen(
            ["/bin/sh", folder.absolute() / SCRIPT],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            yield ExportProcess(process, Path(log.name))
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
