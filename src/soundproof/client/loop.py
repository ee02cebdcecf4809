"""The event loop that all of a process's clients share, so that no caller's loop owns a connection."""

import asyncio
import os
import threading

# By process id. A fork starts its own, and must not free its parent's, whose selector it shares.
_LOOPS: dict[int, asyncio.AbstractEventLoop] = {}


def background_loop() -> asyncio.AbstractEventLoop:
    """Takes no lock, since a fork could inherit it held."""
    pid = os.getpid()
    if pid not in _LOOPS:
        loop = asyncio.SelectorEventLoop()
        if _LOOPS.setdefault(pid, loop) is loop:
            threading.Thread(target=loop.run_forever, name="soundproof-client", daemon=True).start()
        else:
            loop.close()
    return _LOOPS[pid]
