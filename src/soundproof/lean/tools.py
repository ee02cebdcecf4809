"""Running lean, leanc and lake so that they never outlive us."""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from soundproof.core.errors import SetupError
from soundproof.lean import disk


def run_tool(
    args: Sequence[str | os.PathLike[str]],
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    timeout: float | None = None,
    cancelled: Callable[[], bool] | None = None,
) -> subprocess.CompletedProcess[str]:
    """Run a trusted tool to its end with no input, and return its status and output.

    Raises `subprocess.TimeoutExpired` past the timeout, `CancelledError`, and `SetupError` if the tool
    cannot start.
    """
    command = [os.fspath(arg) for arg in args]
    disk.require_room()
    # Files, because a pipe would stay open for as long as any stray descendant held it.
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        try:
            with mortal_group() as group:
                tool = subprocess.Popen(
                    command,
                    cwd=cwd,
                    env=env,
                    stdin=subprocess.DEVNULL,
                    stdout=out,
                    stderr=err,
                    process_group=group,
                )
                try:
                    status = _wait(tool, timeout, cancelled)
                finally:
                    tool.kill()
                    tool.wait()
        except OSError as error:
            raise SetupError(f"Cannot run {command[0]}: {error}") from error
        return subprocess.CompletedProcess(command, status, _text(out), _text(err))


def _wait(
    tool: "subprocess.Popen[bytes]", timeout: float | None, cancelled: Callable[[], bool] | None
) -> int:
    if not cancelled:
        return tool.wait(timeout)
    began = time.monotonic()
    while not cancelled():
        with suppress(subprocess.TimeoutExpired):
            return tool.wait(0.1)
        if timeout is not None and time.monotonic() - began > timeout:
            raise subprocess.TimeoutExpired(tool.args, timeout)
    raise CancelledError


@contextmanager
def mortal_group() -> Iterator[int]:
    """A process group that is killed when the block ends or this process dies, however it dies.

    Its leader waits on a pipe that only we hold. A parent-death signal would not do: it reaches one
    child, not the compilers that the child starts.
    """
    with subprocess.Popen(
        ["/bin/sh", "-c", "read -r line; kill -s KILL 0"],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={},
        process_group=0,
    ) as leader:
        try:
            yield leader.pid
        finally:
            # A line, since a fork of this process may hold the pipe too and delay the end of file.
            leader.communicate(b"\n")


def _text(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read().decode(errors="replace")
