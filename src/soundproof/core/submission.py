"""A submission of several files: which paths and sizes it may have, and reading one from a folder."""

import os
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path

from soundproof.core.errors import InputError
from soundproof.core.reason import Reason
from soundproof.core.task import MALFORMED_FILES, Attempt, Limits

ROOT = "Submission"
ROOT_FILE = f"{ROOT}.lean"
_MB = 2**20
_LONGEST_PATH = 1024
# Files that are not Lean are passed over, but even that takes time.
_MOST_OTHER_ENTRIES = 100_000


class BadSubmission(Exception):
    """Files that break the rules of a submission. The attempt is at fault, and scores 0."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(reason, message)
        self.reason, self.message = reason, message

    def __str__(self) -> str:
        return self.message


def read_submission(folder: Path, task_id: str, limits: Limits) -> Attempt:
    """`Submission.lean` and the `.lean` files under `Submission/`. Nothing else in `folder` is looked at."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder")
    if not os.path.lexists(folder / ROOT_FILE):
        raise _bad(f"there is no {ROOT_FILE}")
    size, texts = _Size(limits), {}
    try:
        for path in _lean_files(folder, limits):
            with open(folder / path, "rb", opener=_without_following) as file:
                length = os.fstat(file.fileno()).st_size
                size.add(path, length)
                data = file.read(length)
            try:
                texts[path] = data.decode("utf-8-sig")
            except UnicodeDecodeError:
                raise _not_utf8(path) from None
    except PermissionError as error:
        raise _bad(f"{os.path.relpath(error.filename, folder)!r} may not be read") from None
    except OSError as error:
        raise InputError(f"cannot read {error.filename or folder}: {error.strerror}") from None
    return Attempt(task_id=task_id, proof=texts.pop(ROOT_FILE), files=dict(sorted(texts.items())))


def check_files(proof: str, files: Mapping[str, str], limits: Limits) -> None:
    """Holds the files of an attempt's row to the same rules as a folder. Raises `BadSubmission`."""
    if files == MALFORMED_FILES:
        raise _bad("`files` must be an object that maps each path to its text")
    size = _Size(limits)
    size.add(ROOT_FILE, len(proof.encode(errors="replace")))
    for path, text in sorted(files.items()):
        _check_path(path)
        if not (path.startswith(f"{ROOT}/") and path.endswith(".lean")):
            raise _bad(f"{path!r} is not a .lean file under {ROOT}/")
        try:
            size.add(path, len(text) if text.isascii() else len(text.encode()))
        except UnicodeEncodeError:
            raise _not_utf8(path) from None


class _Size:
    """The files so far, against the limits."""

    def __init__(self, limits: Limits) -> None:
        self._limits, self._count, self._bytes = limits, 0, 0

    def add(self, path: str, size: int) -> None:
        limits = self._limits
        self._count, self._bytes = self._count + 1, self._bytes + size
        most = limits.attempt_mb if path == ROOT_FILE else limits.file_mb
        if size > most * _MB:
            raise BadSubmission(Reason.RESOURCE_LIMIT, f"{path} is larger than {most} MB")
        if self._count > limits.file_count:
            raise BadSubmission(Reason.RESOURCE_LIMIT, f"there are more than {limits.file_count} files")
        if self._bytes > limits.files_mb * _MB:
            raise BadSubmission(
                Reason.RESOURCE_LIMIT, f"the files hold more than {limits.files_mb} MB in all"
            )


def _lean_files(folder: Path, limits: Limits) -> Iterator[str]:
    waiting = [name for name in (ROOT, ROOT_FILE) if os.path.lexists(folder / name)]
    left = limits.file_count + _MOST_OTHER_ENTRIES
    while waiting:
        path = waiting.pop()
        _check_path(path)
        mode = (folder / path).lstat().st_mode
        if stat.S_ISLNK(mode):
            raise _bad(f"{path} is a link")
        if stat.S_ISDIR(mode) and path != ROOT_FILE:
            with os.scandir(folder / path) as entries:
                for entry in entries:
                    if (left := left - 1) < 0:
                        raise BadSubmission(
                            Reason.RESOURCE_LIMIT, f"{ROOT}/ holds too many files and folders"
                        )
                    waiting.append(f"{path}/{entry.name}")
        elif not stat.S_ISREG(mode):
            raise _bad(f"{path} is not a regular file")
        elif path.endswith(".lean"):
            yield path


def _check_path(path: str) -> None:
    odd = not path.isprintable() or any(mark in path for mark in "\\«»")
    if odd or {"", ".", ".."} & set(path.split("/")) or len(path.encode()) > _LONGEST_PATH:
        raise _bad(f"{path[:200]!r} is not a plain path under {ROOT}/")


def _without_following(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)


def _bad(message: str) -> BadSubmission:
    return BadSubmission(Reason.BAD_SUBMISSION, message)


def _not_utf8(path: str) -> BadSubmission:
    return _bad(f"{path} is not UTF-8 text")
