"""Finding bubblewrap, and asking it for a sandbox."""

import shutil
import sys
from functools import cache
from pathlib import Path

from soundproof.core.errors import SetupError
from soundproof.integrations.harbor.image import USER, Image
from soundproof.lean import landlock
from soundproof.lean.install import Package, install_package
from soundproof.lean.tools import run_tool

_PACKAGE = Package("bubblewrap", "0.11", "bubblewrap", "bwrap")
_ISOLATION = [
    *("--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try"),
    *("--uid", str(USER), "--gid", str(USER), "--hostname", "sandbox", "--cap-drop", "ALL"),
    *("--die-with-parent", "--new-session", "--as-pid-1"),
]


def find_bwrap() -> tuple[str, ...]:
    """A bubblewrap that works here, with the arguments that every sandbox has."""
    if sys.platform != "linux":
        raise SetupError(f"bubblewrap needs Linux, and this is {sys.platform}. Use Harbor's Docker backend.")
    if not Path("/proc/thread-self/children").exists():
        raise SetupError("This kernel lacks CONFIG_PROC_CHILDREN, so a sandbox's limits cannot be enforced.")
    return _tried(shutil.which("bwrap") or str(install_package(_PACKAGE) / "bin" / "bwrap"))


@cache
def _tried(program: str) -> tuple[str, ...]:
    command = [program, *_ISOLATION]
    # With namespaces a command can mount memory that is not counted. Without Landlock, the grader needs them.
    if landlock.version() and "--disable-userns" in run_tool([program, "--help"]).stdout:
        command.append("--disable-userns")
    tried = run_tool(
        [*command, "--unshare-net", "--ro-bind", "/", "/", "--proc", "/proc", "/bin/sh", "-c", ":"]
    )
    if tried.returncode:
        raise SetupError(
            f"{program} cannot make a sandbox here: {tried.stderr.strip()}\n"
            "It needs unprivileged user namespaces. Check the sysctls user.max_user_namespaces, "
            "kernel.unprivileged_userns_clone and, on Ubuntu, kernel.apparmor_restrict_unprivileged_userns. "
            "Inside a container, its seccomp profile must allow them and its /proc must be unmasked."
        )
    return tuple(command)


def sandbox_command(root: Path, image: Image, *, network: bool) -> list[str]:
    """The start of a command line that runs a program with `root` as its `/`."""
    return [
        *find_bwrap(),
        *([] if network else ["--unshare-net"]),
        *("--bind", str(root), "/", "--proc", "/proc", "--dev", "/dev"),
        # Nothing writable is held in memory, where no limit would count it.
        *("--bind", str(root / "dev/shm"), "/dev/shm", "--remount-ro", "/dev"),
        *image.mounts(network=network),
        *("--chdir", "/"),
    ]
