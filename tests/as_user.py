"""`python as_user.py FOLDER... -- COMMAND...`, as root: runs the command as a user with no rights.

Python and Lean may lie under a folder that only root can enter. In a mount namespace of this process's own,
that folder is covered with one that holds just the FOLDERs, so nothing changes for anyone else.
"""

import ctypes
import os
import sys
from pathlib import Path

USER = 54321
NO_MOUNT_NAMESPACE = 77
_NEW_MOUNTS, _BIND, _RECURSIVE, _PRIVATE = 0x20000, 0x1000, 0x4000, 0x40000
_libc = ctypes.CDLL(None, use_errno=True)


def _mount(source, target, kind, flags, options=None):
    if _libc.mount(os.fsencode(source), os.fsencode(target), kind, ctypes.c_ulong(flags), options):
        raise OSError(ctypes.get_errno(), f"cannot mount {target}")


def _expose(folders):
    closed = {f: [p for p in (f, *f.parents) if not p.stat().st_mode & 0o001] for f in folders}
    hidden = sorted(folder for folder in folders if closed[folder])
    if not hidden:
        return
    if _libc.unshare(_NEW_MOUNTS):
        sys.exit(NO_MOUNT_NAMESPACE)
    _mount("none", "/", None, _RECURSIVE | _PRIVATE)
    handles = {folder: os.open(folder, os.O_PATH) for folder in hidden}
    for cover in {closed[folder][-1] for folder in hidden}:
        _mount("tmpfs", cover, b"tmpfs", 0, b"mode=755")
    os.umask(0o022)
    for folder, handle in handles.items():
        folder.mkdir(parents=True, exist_ok=True)
        _mount(f"/proc/self/fd/{handle}", folder, None, _BIND)


if __name__ == "__main__":
    split = sys.argv.index("--")
    _expose({Path(folder).resolve() for folder in sys.argv[1:split]})
    os.chdir("/")
    os.setgroups([])
    os.setgid(USER)
    os.setuid(USER)
    os.execv(sys.argv[split + 1], sys.argv[split + 1 :])
