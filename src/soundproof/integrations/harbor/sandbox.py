"""One running sandbox. It lasts for a trial, so a command can leave a server running for the next."""

import asyncio
import itertools
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from soundproof.core.errors import SetupError
from soundproof.integrations.harbor.bwrap import sandbox_command
from soundproof.integrations.harbor.files import Files
from soundproof.integrations.harbor.image import Image, write_base_files
from soundproof.integrations.harbor.limits import Quota, Watcher
from soundproof.lean.sandbox import MB, ScratchSpace
from soundproof.lean.tools import run_tool

MAX_OUTPUT = 16 * MB
_TIMED_OUT, _KILLED = 124, 137
_GRACE_SECONDS = 10


class _Output:
    """A pipe that is drained until its last writer ends, which may be long after its command does."""

    def __init__(self) -> None:
        self._reader, self.writer = os.pipe()
        self._kept, self._open, self._cut = bytearray(), True, False
        os.set_blocking(self._reader, False)
        asyncio.get_running_loop().add_reader(self._reader, self._read)

    def _read(self) -> None:
        with suppress(BlockingIOError):
            if block := os.read(self._reader, MB):
                room = MAX_OUTPUT - len(self._kept)
                self._kept += block[:room]
                self._cut |= len(block) > room
            else:
                asyncio.get_running_loop().remove_reader(self._reader)
                os.close(self._reader)
                self._open = False

    def text(self) -> str:
        if self._open:
            self._read()
        return self._kept.decode(errors="replace") + ("\n[sandbox] output cut\n" if self._cut else "")


class Sandbox:
    """Whatever a command does, `run` answers with a status: an exception could leave the trial unscored."""

    def __init__(self, image: Image, quota: Quota, *, network: bool) -> None:
        self._image, self._quota, self._network = image, quota, network
        self._scratch = ScratchSpace()
        self._root = self._scratch.new_folder()
        self.files = Files(self._root, quota.storage_mb * MB)
        self.kills: list[str] = []
        self._numbers = itertools.count(1)
        self._waiting: dict[int, asyncio.Future[int]] = {}
        self._process: subprocess.Popen[bytes] | None = None
        self._watcher: Watcher | None = None
        self._init = 0
        self._control, self._far_end = socket.socketpair(type=socket.SOCK_SEQPACKET)

    async def start(self) -> None:
        write_base_files(self._root)
        loop = asyncio.get_running_loop()
        ready = self._waiting[0] = loop.create_future()
        supervisor = Path(__file__).with_name("supervisor.py").read_text()
        with self._far_end, tempfile.TemporaryFile() as info, tempfile.TemporaryFile() as errors:
            self._process = subprocess.Popen(
                [
                    *sandbox_command(self._root, self._image, network=self._network),
                    *("--info-fd", str(info.fileno()), sys.executable, "-I", "-S", "-c", supervisor),
                ],
                env={},
                stdin=self._far_end.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=errors,
                pass_fds=[info.fileno()],
                start_new_session=True,
            )
            self._far_end.close()
            loop.add_reader(self._control, self._hear)
            if await ready:
                cause = os.pread(errors.fileno(), 4000, 0).decode(errors="replace").strip()
                raise SetupError(f"The sandbox does not start: {cause}")
            self._init = json.loads(os.pread(info.fileno(), 4000, 0))["child-pid"]
        self._watcher = Watcher(self._init, self.files, self._quota, self.kills.append, self._clear)

    async def run(
        self, command: str, cwd: str, env: dict[str, str], timeout: float | None
    ) -> tuple[int, str, str]:
        """The status, output and error output. Cancelling this kills every command in the sandbox."""
        number, earlier = next(self._numbers), len(self.kills)
        job = {"command": command, "cwd": cwd, "env": self._image.env | env, "rlimits": self._quota.rlimits()}
        with tempfile.TemporaryFile() as request:
            os.pwrite(request.fileno(), json.dumps(job).encode(), 0)
            out, err = _Output(), _Output()
            sent = self._send(f"run {number}", request.fileno(), out.writer, err.writer)
            os.close(out.writer)
            os.close(err.writer)
        if not sent:
            return _KILLED, "", "[sandbox] the sandbox has ended\n"
        ended = self._waiting[number] = asyncio.get_running_loop().create_future()
        try:
            if (await asyncio.wait([ended], timeout=timeout or None))[0]:
                status, notes = ended.result(), []
            else:
                self._send(f"kill {number}")
                await asyncio.wait([ended], timeout=_GRACE_SECONDS)
                status, notes = _TIMED_OUT, [f"timed out after {timeout:g} s"]
        except asyncio.CancelledError:
            self._clear()
            await asyncio.wait([ended], timeout=_GRACE_SECONDS)
            raise
        notes += dict.fromkeys(self.kills[earlier:])
        return status, out.text(), err.text() + "".join(f"[sandbox] {note}\n" for note in notes)

    async def stop(self) -> None:
        """Returns when its processes and its files are gone."""
        self._deafen()
        if self._process and self._process.poll() is None:
            # Bubblewrap ends after its process 1, and that after every other.
            with suppress(ProcessLookupError):
                os.kill(self._init or self._process.pid, signal.SIGKILL)
        await asyncio.to_thread(self._remove)

    def _remove(self) -> None:
        if self._watcher:
            self._watcher.close()
        self._control.close()
        self._far_end.close()
        if self._process:
            self._process.wait()
        # Unlike `shutil.rmtree`, these manage any depth. Neither follows a link.
        run_tool(["/bin/chmod", "-R", "u+rwX", self._root])
        run_tool(["/bin/rm", "-rf", self._root])
        self._scratch.close()

    def _clear(self) -> None:
        self._send("clear 0")

    def _send(self, message: str, *files: int) -> bool:
        try:
            socket.send_fds(self._control, [message.encode()], files)
        except OSError:
            return False
        return True

    def _hear(self) -> None:
        try:
            number, status = map(int, self._control.recv(64).split())
        except (OSError, ValueError):
            self._deafen()
        else:
            if (ended := self._waiting.pop(number, None)) and not ended.done():
                ended.set_result(status)

    def _deafen(self) -> None:
        asyncio.get_running_loop().remove_reader(self._control)
        while self._waiting:
            if not (ended := self._waiting.popitem()[1]).done():
                ended.set_result(_KILLED)
