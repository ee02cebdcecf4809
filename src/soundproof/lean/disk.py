"""Noticing that the temporary folder is full, which is never an attempt's fault."""

import errno
import os
import tempfile

from soundproof.core.errors import SetupError

_MB = 2**20
_LEAST_BYTES, _LEAST_FILES = _MB, 16
_AMPLE_BYTES = 64 * _MB
_FULL = (errno.ENOSPC, errno.EDQUOT)
_SAID_WHEN_FULL = os.strerror(errno.ENOSPC).lower()


class DiskFull(SetupError):
    def __init__(self, state: str) -> None:
        super().__init__(
            f"the disk of the temporary folder {tempfile.tempdir or ''} is full ({state}); "
            "free some space, or set TMPDIR to another folder"
        )


def require_room(wanted: int = _LEAST_BYTES) -> None:
    """Raises `DiskFull` unless the temporary folder has `wanted` bytes free."""
    try:
        folder = tempfile.gettempdir()
    except FileNotFoundError as error:
        raise DiskFull(str(error.strerror)) from None
    try:
        disk = os.statvfs(folder)
    except OSError:
        return  # Whoever writes there next can say more.
    # A file system with no bound reports a size of 0.
    free = disk.f_frsize * (disk.f_bavail if os.geteuid() else disk.f_bfree)
    if disk.f_blocks and free < wanted:
        raise DiskFull(f"{free // _MB} MB free, {wanted // _MB} MB needed")
    if disk.f_files and disk.f_ffree < _LEAST_FILES:
        raise DiskFull("no more files can be made")


def is_blamed(said: str) -> bool:
    return _SAID_WHEN_FULL in said.lower()


def excuse_failure(said: str, disk_mb: int) -> None:
    """Raises `DiskFull` if an attempt that has ended may have failed for lack of the space that it is due.

    Any attempt can blame the disk, so what it `said` counts only when the disk is nearly full.
    """
    due = min(disk_mb * _MB, _AMPLE_BYTES) if is_blamed(said) else 0
    require_room(max(due, _LEAST_BYTES))


def blame_disk(error: OSError) -> None:
    """Raises `DiskFull` if that is what `error` means."""
    if error.errno in _FULL:
        raise DiskFull(str(error.strerror)) from None
