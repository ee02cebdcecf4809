"""A warm parent: a Lean process that has imported a header and forks on request."""

import json
import os
import select
import shutil
import signal
import socket
import struct
import subprocess
import threading
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

from soundproof.core.task import Limits
from soundproof.lean import seccomp, usage
from soundproof.lean.process import Cancelled, Died, Process
from soundproof.lean.project import Project
from soundproof.lean.sandbox import Confinement
from soundproof.text.lean import Header

_ENVIRONMENT = {"LEAN_NUM_THREADS": "2"}


class ImportFailed(Exception):
    """Lean cannot import a header."""


class Parent:
    """It sees trusted text alone. Its children die with it, and it dies with us."""

    def __init__(self, process: Process, modules: frozenset[str], library: str | None = None) -> None:
        self.process, self.modules, self.library = process, modules, library
        self.memory = usage.private_memory(process.pid)
        self._address_space = usage.memory(process.pid).get("VmSize", 2**47)
        self._lock = threading.Lock()
        self._finished: deque[int] = deque()
        process.watch(None)

    @classmethod
    def start(
        cls,
        program: Path,
        project: Project,
        header: Header,
        cancelled: Cancelled,
        resident: bool = False,
        library: str | None = None,
        limits: Limits | None = None,
        room: int = 0,
    ) -> "Parent":
        """Raises `ImportFailed` or `Died`. A `resident` parent trades memory for speed: see `memory.c`.

        It copies `Init` and up to `room` bytes of other modules. `library` is native code for the header's
        modules. `limits` apply to the import alone.
        """
        init = project.toolchain.library.resolve() / "Init"
        layout = {"SOUNDPROOF_RESIDENT": str(init), "SOUNDPROOF_ROOM": str(room)} if resident else {}
        with ExitStack() as theirs, ExitStack() as ours:
            channel, output, their_channel, their_output = _connections(ours, theirs)
            started = _launch(program, _ENVIRONMENT | layout, their_channel, their_output)
            ours.pop_all()

        def release() -> None:
            started.kill()
            started.wait()

        process = Process(started.pid, channel, output, release)
        with ExitStack() as on_failure:
            on_failure.callback(process.close)
            process.watch(limits, cancelled)
            # A warning about a challenge's `sorry` must not become an error.
            options = [item for item in project.options.items() if not item[0].endswith("warningAsError")]
            search_path = [str(folder) for folder in project.search_path]
            setup = {"searchPath": search_path, "header": spell_header(header), "options": options}
            process.send({**setup, "library": library})
            reply = json.loads(process.receive())
            if "error" in reply:
                raise ImportFailed(reply["error"])
            on_failure.pop_all()
        return cls(process, frozenset(reply["modules"]), library)

    def fork(self, confinement: Confinement) -> Process:
        """A fresh child, which owns the confinement's scratch folder."""
        with ExitStack() as theirs, ExitStack() as ours:
            if confinement.scratch:
                ours.callback(shutil.rmtree, confinement.scratch, ignore_errors=True)
            channel, output, their_channel, their_output = _connections(ours, theirs)
            rules = confinement.descriptor()
            theirs.callback(os.close, rules)
            store = [] if confinement.store is None else [confinement.store]
            pid = self._request(confinement, [their_channel, their_output, rules, *store])
            ours.pop_all()
        # If the machine runs out of memory, a child is the cheapest thing to lose.
        with suppress(OSError):
            Path(f"/proc/{pid}/oom_score_adj").write_text("1000")

        def release() -> None:
            # A living parent keeps the id ours until we let it go. A dead one took its children with it.
            if self.process.alive():
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            gone = select.poll()
            gone.register(output, 0)
            gone.poll(10_000)
            self._finished.append(pid)
            if confinement.scratch:
                shutil.rmtree(confinement.scratch, ignore_errors=True)

        return Process(pid, channel, output, release, confinement.scratch)

    def _request(self, confinement: Confinement, descriptors: list[int]) -> int:
        with self._lock:
            request = confinement.pack(self._finished.popleft() if self._finished else 0, self._address_space)
            try:
                socket.send_fds(self.process.channel, [request], descriptors, socket.MSG_NOSIGNAL)
                (pid,) = struct.unpack("=q", self.process.receive())
            except (OSError, Died) as error:
                raise Died(f"lost its warm parent: {error}", killed=True) from None
        if pid < 0:
            raise OSError("the system refuses to start another process")
        return int(pid)


def _launch(
    program: Path, environment: dict[str, str], channel: int, output: int
) -> "subprocess.Popen[bytes]":
    """Starts the worker without io_uring, whose queue of system calls every child would share with it.

    libuv sets one up before `main`, whatever UV_USE_IO_URING says, so the ban comes from a throwaway thread.
    """

    def launch() -> "subprocess.Popen[bytes]":
        seccomp.refuse_io_uring()
        return subprocess.Popen(
            [program],
            stdin=channel,
            stdout=output,
            stderr=output,
            cwd="/",
            env=environment,
            start_new_session=True,
        )

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(launch).result()


def _connections(ours: ExitStack, theirs: ExitStack) -> tuple[socket.socket, int, int, int]:
    """A socket and an output pipe: our ends, then the worker's."""
    channel, their_channel = socket.socketpair()
    ours.enter_context(channel)
    theirs.enter_context(their_channel)
    output, their_output = os.pipe()
    ours.callback(os.close, output)
    theirs.callback(os.close, their_output)
    return channel, output, their_channel.fileno(), their_output


def spell_header(header: Header) -> str:
    """With every component in «», since one may be a keyword."""
    return header.spell(lambda name: ".".join(f"«{part}»" for part in name))
