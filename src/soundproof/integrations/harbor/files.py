"""The sandbox's files, reached from the host.

Its commands can swap any name for a link at any moment. So every step is taken from an open folder, one name
at a time, and never through a link. Only plain files and folders are copied out.
"""

import errno
import math
import os
import shutil
import stat
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path, PurePosixPath

MAX_DEPTH = 100
MAX_COPIED_FILES = 100_000
_BLOCK = 4096
_Entry = tuple[int, PurePosixPath, os.stat_result]


class Files:
    """`root` is the sandbox's `/`. One download brings at most `most_bytes`."""

    def __init__(self, root: Path, most_bytes: int) -> None:
        self._root, self._most_bytes = root, most_bytes
        self.uploaded = 0

    def make_folder(self, path: str) -> None:
        with self._folder(_names(path), create=True):
            pass

    def upload_file(self, source: Path, target: str) -> None:
        *parents, name = _names(target)
        with source.open("rb") as data, self._folder(parents, create=True) as folder:
            status = os.fstat(data.fileno())
            self.uploaded += status.st_size + _BLOCK
            with suppress(FileNotFoundError):
                os.unlink(name, dir_fd=folder)
            mode = status.st_mode & 0o777 | 0o600
            with os.fdopen(
                os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=folder), "wb"
            ) as out:
                shutil.copyfileobj(data, out)

    def upload_folder(self, source: Path, target: str) -> None:
        """A link is copied as a link, so it can lead only to what the sandbox already has."""
        self.make_folder(target)
        self.uploaded += _BLOCK
        for entry in source.iterdir():
            if entry.is_symlink():
                with self._folder(_names(target)) as folder:
                    with suppress(FileNotFoundError):
                        os.unlink(entry.name, dir_fd=folder)
                    os.symlink(entry.readlink(), entry.name, dir_fd=folder)
            elif entry.is_dir():
                self.upload_folder(entry, f"{target}/{entry.name}")
            elif entry.is_file():
                self.upload_file(entry, f"{target}/{entry.name}")

    def download_file(self, source: str, target: Path) -> None:
        *parents, name = _names(source)
        with self._folder(parents) as folder:
            _copy_out(folder, name, target, self._most_bytes)

    def download_folder(
        self, source: str, target: Path, wanted: Callable[[PurePosixPath], bool]
    ) -> list[str]:
        """Returns what was left behind, each with its cause."""
        left: list[str] = []
        room = self._most_bytes
        with self._folder(_names(source)) as top, closing(_walk(top)) as entries:
            target.mkdir(parents=True, exist_ok=True)
            for count, (folder, path, status) in enumerate(entries):
                if count >= MAX_COPIED_FILES:
                    return [*left, f"all after the first {MAX_COPIED_FILES} files"]
                if not wanted(path):
                    continue
                try:
                    if len(os.fsencode(path)) > 1024:
                        raise OSError(errno.ENAMETOOLONG, "the path is too long")
                    if stat.S_ISDIR(status.st_mode):
                        (target / path).mkdir(parents=True, exist_ok=True)
                    else:
                        room -= _copy_out(folder, path.name, target / path, room)
                except OSError as error:
                    left.append(f"{str(path)!r}: {error.strerror}")
        return left

    def size(self) -> float:
        """The bytes in use, with holes counted as written. Infinite if folders are too deep to count."""
        total = 0
        with self._folder([]) as top, closing(_walk(top)) as entries:
            for _, path, status in entries:
                if len(path.parts) > MAX_DEPTH:
                    return math.inf
                total += max(status.st_size, status.st_blocks * 512, _BLOCK) // (
                    max(status.st_nlink, 1) if stat.S_ISREG(status.st_mode) else 1
                )
        return total

    @contextmanager
    def _folder(self, names: list[str], *, create: bool = False) -> Iterator[int]:
        folder = _open(None, str(self._root), stat.S_IFDIR)
        try:
            for name in names:
                if create:
                    with suppress(FileExistsError):
                        os.mkdir(name, dir_fd=folder)
                outer, folder = folder, _open(folder, name, stat.S_IFDIR)
                os.close(outer)
            yield folder
        finally:
            os.close(folder)


def _names(path: str) -> list[str]:
    """From the sandbox's root, above which `..` does not climb."""
    return [name for name in os.path.normpath(f"/{path}").split("/") if name]


def _open(folder: int | None, name: str, kind: int) -> int:
    """Open a file or a folder for reading, even if a command has taken its permissions away."""
    handle = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=folder)
    try:
        mode = os.fstat(handle).st_mode
        if stat.S_IFMT(mode) != kind:
            wanted = "a folder" if kind == stat.S_IFDIR else "a plain file"
            cause = "links are not followed" if stat.S_ISLNK(mode) else f"not {wanted}"
            raise OSError(errno.EINVAL, cause, name)
        same = Path(f"/proc/self/fd/{handle}")
        needed = 0o500 if kind == stat.S_IFDIR else 0o400
        if mode & needed != needed:
            same.chmod(stat.S_IMODE(mode) | needed)
        return os.open(same, os.O_RDONLY)
    finally:
        os.close(handle)


def _walk(folder: int, above: PurePosixPath | None = None) -> Generator[_Entry, None, None]:
    """Each entry's open folder, path and status. What vanishes meanwhile is passed over."""
    with suppress(FileNotFoundError), os.scandir(folder) as entries:
        for entry in entries:
            path = above / entry.name if above else PurePosixPath(entry.name)
            try:
                status = entry.stat(follow_symlinks=False)
                enter = stat.S_ISDIR(status.st_mode) and len(path.parts) <= MAX_DEPTH
                inner = _open(folder, entry.name, stat.S_IFDIR) if enter else None
            except OSError:
                continue
            try:
                yield folder, path, status
                if inner is not None:
                    yield from _walk(inner, path)
            finally:
                if inner is not None:
                    os.close(inner)


def _copy_out(folder: int, name: str, target: Path, room: int) -> int:
    with os.fdopen(_open(folder, name, stat.S_IFREG), "rb") as data:
        status = os.fstat(data.fileno())
        if status.st_size > room:
            raise OSError(errno.EFBIG, "past the task's storage limit", name)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.unlink(missing_ok=True)
        with target.open("xb") as out:
            while block := data.read(min(2**20, status.st_size - out.tell())):
                out.write(block)
        target.chmod(status.st_mode & 0o755 | 0o600)
        return status.st_size
