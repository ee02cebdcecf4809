"""Process 1 of a sandbox: starts the commands that arrive on its standard input, and reports their ends.

It is run as text, with the standard library alone. When it ends, the kernel kills the whole sandbox.
"""

import ctypes
import json
import os
import resource
import select
import signal
import socket
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

_SET_DUMPABLE = 4
_CANNOT_RUN = 126


def _become(request: int, stdout: int, stderr: int) -> NoReturn:
    try:
        os.setsid()
        for target, source in enumerate((os.open(os.devnull, os.O_RDONLY), stdout, stderr)):
            os.dup2(source, target)
        with os.fdopen(request, "rb") as file:
            job = json.load(file)
        os.closerange(3, 1024)
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        for kind, wanted in job["rlimits"]:
            ceiling = resource.getrlimit(kind)[1]
            limit = wanted if ceiling == resource.RLIM_INFINITY else min(wanted, ceiling)
            resource.setrlimit(kind, (limit, limit))
        os.chdir(job["cwd"])
        os.execve("/bin/bash", ["bash", "-c", job["command"]], job["env"])
    except Exception as error:
        os.write(2, f"Cannot run the command: {error}\n".encode(errors="replace"))
    finally:
        os._exit(_CANNOT_RUN)


def _reap(host: socket.socket, running: dict[int, int], options: int) -> None:
    """Reports last, so that a command that was cleared is heard of only when every process is gone."""
    statuses = {}
    with suppress(ChildProcessError):
        while (ended := os.waitpid(-1, options))[0]:
            statuses[ended[0]] = os.waitstatus_to_exitcode(ended[1])
    for pid, status in statuses.items():
        if pid in running:
            host.send(b"%d %d" % (running.pop(pid), status if status >= 0 else 128 - status))


def _serve(host: socket.socket) -> None:
    woken, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    running: dict[int, int] = {}
    host.send(b"0 0")
    while True:
        ready = select.select([host.fileno(), woken], [], [])[0]
        if woken in ready:
            os.read(woken, 4096)
            _reap(host, running, os.WNOHANG)
        if host.fileno() not in ready:
            continue
        message, files, _, _ = socket.recv_fds(host, 64, 3)
        if not message:
            return
        verb, number = message.split()[0], int(message.split()[1])
        if verb == b"run":
            try:
                running[os.fork() or _become(*files)] = number
            except OSError:
                host.send(b"%d %d" % (number, _CANNOT_RUN))
            for file in files:
                os.close(file)
        elif verb == b"kill":
            for pid in [pid for pid, each in running.items() if each == number]:
                os.kill(pid, signal.SIGKILL)
                with suppress(ProcessLookupError):
                    os.killpg(pid, signal.SIGKILL)
        elif verb == b"clear" and os.getpid() == 1:
            with suppress(ProcessLookupError):
                os.kill(-1, signal.SIGKILL)
            _reap(host, running, 0)


if __name__ == "__main__":
    # If the machine runs out of memory, the sandbox goes first.
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("500")
    # Commands run as the same user. Process 1 gets only the signals that it handles, and this bars tracing.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    ctypes.CDLL(None).prctl(_SET_DUMPABLE, ctypes.c_ulong(0))
    _serve(socket.socket(fileno=0))
