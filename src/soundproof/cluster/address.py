"""Joining a Ray cluster that is already running. Soundproof never starts one."""

from __future__ import annotations

import importlib.util
import logging
import os
import re
import signal
import socket
import threading
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from soundproof.core.errors import InputError, SetupError

if TYPE_CHECKING:
    from soundproof.cluster.grader import ClusterGrader

_HOST_AND_PORT = re.compile(r"(?:\[([0-9a-fA-F:]+)\]|([\w.-]+)):(\d{1,5})", re.ASCII)
_CONNECT_SECONDS = 10
_DRIVER_SETTINGS = {
    # Under `uv run`, Ray would copy the working folder to every node, with any keys and references in it.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    # It takes a SIGTERM for a crash.
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",
}
_joining = threading.Lock()


def joiner(address: str, wait: float, options: Mapping[str, Any]) -> Callable[..., ClusterGrader]:
    """Raises `InputError` now. Ray is not imported, nor the network touched, until the result is called."""
    found = _HOST_AND_PORT.fullmatch(address)
    if address != "auto" and not (found and 0 < int(found[3]) < 2**16):
        raise InputError(f"a Ray address is `auto` or the head's HOST:PORT, not {address!r}")
    if not wait >= 0:
        raise InputError(f"the wait for a Ray node must be 0 seconds or more, not {wait}")
    if not importlib.util.find_spec("ray"):
        raise InputError("a cluster needs Ray, here and on every node: pip install 'soundproof[ray]'")

    def join(resized: Callable[[int], None], stop: Callable[[], bool]) -> ClusterGrader:
        _connect(address)
        from soundproof.cluster.grader import ClusterGrader

        return ClusterGrader(options, wait, resized, stop)

    return join


def _connect(address: str) -> None:
    """A process has one connection, which lasts until it ends. One that the program has made is used."""
    for name, value in _DRIVER_SETTINGS.items():
        os.environ.setdefault(name, value)
    import ray

    with _joining:
        if ray.is_initialized():
            joined = ray.get_runtime_context().gcs_address
            if address not in ("auto", joined) and _reach(address) != _reach(joined):
                raise InputError(f"this process has joined the Ray cluster at {joined}, not {address}")
            return
        if address != "auto":
            _reach(address)  # Ray would try for minutes.
        on_sigterm = signal.getsignal(signal.SIGTERM)
        try:
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
        except Exception as error:
            raise SetupError(f"cannot join the Ray cluster at {address}: {error}") from error
        finally:
            if on_sigterm is not None and threading.current_thread() is threading.main_thread():
                signal.signal(signal.SIGTERM, on_sigterm)


def _reach(address: str) -> object:
    host, _, port = address.rpartition(":")
    try:
        with socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS) as connection:
            return connection.getpeername()
    except (OSError, UnicodeError) as error:
        raise SetupError(f"no Ray cluster answers at {address}: {error}") from None
