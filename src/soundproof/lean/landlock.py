"""Landlock rules under which a process sees no file outside its scratch folder."""

import ctypes
import os
import struct
from functools import cache
from pathlib import Path

_CREATE_RULESET, _ADD_RULE = 444, 445
_WRITE_FILE, _READ_FILE, _READ_DIR, _MAKE_FILE, _TRUNCATE = 1 << 1, 1 << 2, 1 << 3, 1 << 8, 1 << 14
_libc = ctypes.CDLL(None, use_errno=True)


def _call(number: int, *arguments: int | bytes) -> int:
    result: int = _libc.syscall(number, *(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


@cache
def version() -> int:
    """The kernel's Landlock version, or 0 if it has none."""
    try:
        return _call(_CREATE_RULESET, 0, 0, 1)
    except OSError:
        return 0


def ruleset(scratch: Path) -> int:
    """A descriptor for the rules. The libraries are mapped before the fork, so they need no rule."""
    handled = (1 << {1: 13, 2: 14, 3: 15, 4: 15}.get(version(), 16)) - 1
    rules = _call(_CREATE_RULESET, struct.pack("=Q", handled), 8, 0)
    try:
        for path, access in (
            (scratch, _READ_FILE | _WRITE_FILE | _READ_DIR | _MAKE_FILE | _TRUNCATE),
            (Path("/dev/urandom"), _READ_FILE),
        ):
            descriptor = os.open(path, os.O_PATH)
            try:
                _call(_ADD_RULE, rules, 1, struct.pack("=Qi", access & handled, descriptor), 0)
            finally:
                os.close(descriptor)
    except OSError:
        os.close(rules)
        raise
    return rules
