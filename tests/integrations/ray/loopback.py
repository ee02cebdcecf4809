"""Ray contacts outside addresses by default, so it runs only where loopback is the whole network."""

import fcntl
import os
import shutil
import socket
import struct
import subprocess
import sys

_ENTERED = "SOUNDPROOF_TEST_NAMESPACE"
_SETTINGS = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Or 127.0.0.1 is swapped for the machine's own address.
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",  # One report is sent even so.
    "RAY_AUTH_MODE": "disabled",
}
_SET_FLAGS, _UP = 0x8914, 1


class NotIsolated(Exception):
    def __init__(self, cause):
        super().__init__(f"Ray is tested only in a network namespace with nothing but loopback, and {cause}")


def is_entered():
    return os.environ.get(_ENTERED) == str(os.stat("/proc/self/ns/net").st_ino)  # noqa: PTH116


def command_in_namespace():
    """This process's command, in a new namespace."""
    if not (unshare := shutil.which("unshare")):
        raise NotIsolated("`unshare` (of util-linux) is not installed")
    plain, as_user = [unshare, "--net"], [unshare, "--user", "--map-root-user", "--net"]
    for words in [plain, as_user] if os.geteuid() == 0 else [as_user]:
        trial = subprocess.run([*words, "true"], capture_output=True, text=True)
        if not trial.returncode:
            return [*words, sys.executable, __file__, *sys.orig_argv[1:]]
    raise NotIsolated(f"none can be made: {trial.stderr.strip()}")


def verify():
    if (interfaces := [name for _, name in socket.if_nameindex()]) != ["lo"]:
        raise NotIsolated(f"this one has {', '.join(interfaces)}")
    if any(os.environ.get(name) != value for name, value in _SETTINGS.items()):
        raise NotIsolated("this process lacks the settings that keep Ray quiet")


if __name__ == "__main__":
    for name in list(os.environ):
        if name.startswith(("RAY_", "OPENAI_", "CHAT_")) or "PROXY" in name.upper():
            del os.environ[name]
    os.environ.update(_SETTINGS)
    verify()
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    os.environ[_ENTERED] = str(os.stat("/proc/self/ns/net").st_ino)  # noqa: PTH116
    os.execv(sys.executable, [sys.executable, *sys.argv[1:]])
