"""Choosing the Lean toolchain: the project's own, else the one on PATH, else the managed one.

Elan's folders are read and its proxies never run, because a proxy downloads what it lacks.
"""

import filecmp
import hashlib
import os
import re
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from soundproof.core.errors import InputError, SetupError
from soundproof.lean.cache import cache_location, is_built
from soundproof.lean.install import MANAGED_VERSION, install_lean, managed_prefix
from soundproof.lean.tools import run_tool

OLDEST = (4, 15, 0)
_BANNER = re.compile(r"Lean \(version (?P<version>\d+\.\d+\.\d+[^,\s)]*)(?:.*commit (?P<commit>\w+))?.*\)")
_OFFICIAL = re.compile(r"(?:leanprover/lean4(?:-nightly)?:)?(?:v?(\d+\.\d+\.\d+[\w.-]*)|(nightly-[\w-]+))")
_PROBE_SECONDS = 120


@dataclass(frozen=True)
class Toolchain:
    """An installed Lean. `origin` says where it was found: `elan`, `PATH` or `managed`."""

    prefix: Path
    version: str
    commit: str
    origin: str

    @property
    def lean(self) -> Path:
        return self.prefix / "bin" / "lean"

    @property
    def leanc(self) -> Path:
        return self.prefix / "bin" / "leanc"

    @property
    def lake(self) -> Path:
        return self.prefix / "bin" / "lake"

    @property
    def library(self) -> Path:
        return self.prefix / "lib" / "lean"

    @property
    def version_tuple(self) -> tuple[int, int, int]:
        """The version's numbers, without a suffix such as `-rc1`."""
        return _numbers(self.version)

    @property
    def prerelease(self) -> bool:
        return "-" in self.version

    def environment(self) -> dict[str, str]:
        """The user's environment, less whatever would point these tools at another Lean or project."""
        env = {
            name: value
            for name, value in os.environ.items()
            if name in ("LEAN_CC", "LEAN_AR") or name.partition("_")[0] not in ("LEAN", "LAKE", "ELAN")
        }
        env["PATH"] = f"{self.prefix / 'bin'}:{env.get('PATH') or os.defpath}"
        # `lake env` puts its own Lean's runtime here.
        folders = env.pop("LD_LIBRARY_PATH", "").split(":")
        if kept := [each for each in folders if each and not os.access(f"{each}/libleanshared.so", os.F_OK)]:
            env["LD_LIBRARY_PATH"] = ":".join(kept)
        return env


def find_toolchain(project: Path | None = None, *, install: bool = True) -> Toolchain:
    """The toolchain to grade with. With `install=False`, a missing managed one is a `SetupError`."""
    if sys.platform != "linux":
        raise SetupError(
            f"Checking Lean proofs needs Linux, and this is {sys.platform}. Use a container or WSL 2."
        )
    if project is not None and (pinned := _pinned(project / "lean-toolchain", install)):
        return _recent(pinned, InputError)
    return _recent(next(_on_path(), None) or _managed(install), SetupError)


def _recent(toolchain: Toolchain, error: type[Exception]) -> Toolchain:
    if toolchain.version_tuple < OLDEST:
        raise error(
            f"Lean {toolchain.version} at {toolchain.prefix} is too old: Soundproof needs 4.15 or later. "
            f"Upgrade it. With no project and no `lean` on PATH, Soundproof installs {MANAGED_VERSION}."
        )
    return toolchain


def _pinned(file: Path, install: bool) -> Toolchain | None:
    """Exactly the toolchain that a `lean-toolchain` file names, or None if there is no such file."""
    try:
        words = file.read_text(encoding="utf-8-sig").split()
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot read {file}: {error}") from error
    if not words or not re.fullmatch(r"\w[\w./:+-]*", words[0]):
        raise InputError(f"{file} must name a toolchain, such as leanprover/lean4:v{MANAGED_VERSION}")
    name = words[0]
    release = _release(name)
    if release and release[0].isdigit() and _numbers(release) < OLDEST:
        raise InputError(f"{file} asks for Lean {release}, which is too old: Soundproof needs 4.15 or later.")
    if found := _from_elan(name):
        return found
    seen = []
    with suppress(SetupError):  # A broken `lean` on PATH is just not the one asked for.
        for toolchain in _on_path():
            if release in (toolchain.version, toolchain.version.partition("-")[2]):
                return toolchain
            seen.append(toolchain.version)
    if release == MANAGED_VERSION:
        return _managed(install)
    other = f" (the `lean` on PATH is {seen[0]})" if seen else ""
    raise InputError(
        f"{file} asks for {name}, which is not installed{other}. "
        f"Run `elan toolchain install {name}`, or put that version's `lean` on PATH."
    )


def _release(name: str) -> str | None:
    """`4.33.0` or `nightly-DATE` for the name of an official release; None for a fork or a channel."""
    match = _OFFICIAL.fullmatch(name)
    return match and (match[1] or match[2])


def _numbers(version: str) -> tuple[int, int, int]:
    major, minor, patch = map(int, re.findall(r"\d+", version)[:3])
    return major, minor, patch


def _elan_home() -> Path:
    return Path(os.environ.get("ELAN_HOME") or os.path.expanduser("~/.elan"))  # noqa: PTH111 (never raises)


def _from_elan(name: str) -> Toolchain | None:
    toolchains = _elan_home() / "toolchains"
    names = [name]
    if release := _release(name):
        nightly = release.startswith("nightly")
        names.append(f"leanprover/lean4-nightly:{release}" if nightly else f"leanprover/lean4:v{release}")
    folders = [toolchains / each.replace("/", "--").replace(":", "---") for each in names]
    if name in ("stable", "leanprover/lean4:stable"):
        stable = re.compile(r"leanprover--lean4---v(\d+\.\d+\.\d+)")
        releases = {m[1]: path for path in toolchains.glob("*") if (m := stable.fullmatch(path.name))}
        folders += [releases[version] for version in sorted(releases, key=_numbers, reverse=True)]
    return next((_identify(folder, "elan") for folder in folders if _is_prefix(folder)), None)


def _elan_default() -> Toolchain | None:
    name: object = os.environ.get("ELAN_TOOLCHAIN")
    if not name:
        with suppress(OSError, ValueError):
            settings = (_elan_home() / "settings.toml").read_text(encoding="utf-8-sig")
            name = tomllib.loads(settings).get("default_toolchain")
    return _from_elan(name) if isinstance(name, str) and name else None


def _on_path() -> Iterator[Toolchain]:
    """The toolchain behind each `lean` on PATH, in order."""
    for folder in os.get_exec_path():
        # A relative entry would run whatever file named `lean` lies in the current folder.
        if not Path(folder).is_absolute() or not (found := shutil.which("lean", path=folder)):
            continue
        lean = Path(found).resolve()
        if _is_elan_proxy(lean):
            if default := _elan_default():
                yield default
        elif lean.parts[-2:] == ("bin", "lean") and _is_prefix(lean.parent.parent):
            yield _identify(lean.parent.parent, "PATH")
        else:
            # A wrapper script, or an unrelated program of the same name.
            with suppress(SetupError):
                prefix = Path(_ask(Path(found), "--print-prefix"))
                if _is_prefix(prefix):
                    yield _identify(prefix, "PATH")


def _is_elan_proxy(lean: Path) -> bool:
    elan = lean.with_name("elan")
    return lean.name in ("elan", "elan-init") or (elan.is_file() and filecmp.cmp(lean, elan))


def _is_prefix(folder: Path) -> bool:
    return all(os.access(folder / part, os.R_OK) for part in ("bin/lean", "lib/lean/Init.olean"))


def _managed(install: bool) -> Toolchain:
    if not install and not is_built(managed_prefix()):
        raise SetupError(f"Lean {MANAGED_VERSION} is not installed yet. `soundproof demo` installs it.")
    prefix = install_lean()
    if not _is_prefix(prefix):
        raise SetupError(f"The Lean in {prefix} is damaged. Delete that folder to have it installed again.")
    return _identify(prefix, "managed")


def _identify(prefix: Path, origin: str) -> Toolchain:
    """Ask a Lean for its version. Starting it takes a tenth of a second, so the answer is remembered."""
    prefix = prefix.resolve()
    lean = prefix / "bin" / "lean"
    files = [file.stat() for file in (lean, prefix / "lib/lean/libleanshared.so") if file.exists()]
    key = repr((prefix, [(file.st_ino, file.st_size, file.st_mtime_ns) for file in files]))
    memo = cache_location() / "versions" / hashlib.sha256(key.encode()).hexdigest()[:32]
    match = None
    with suppress(OSError, UnicodeError):
        match = _BANNER.match(memo.read_text())
    if not match:
        banner = _ask(lean, "--version", Toolchain(prefix, "", "", origin).environment())
        if not (match := _BANNER.match(banner)):
            raise SetupError(f"{lean} is not Lean 4: its version is {banner!r}")
        with suppress(OSError):  # A half-written memo lacks the closing bracket, and is ignored.
            memo.parent.mkdir(parents=True, exist_ok=True)
            memo.write_text(banner)
    return Toolchain(prefix, match["version"], match["commit"] or "", origin)


def _ask(lean: Path, flag: str, env: dict[str, str] | None = None) -> str:
    try:
        result = run_tool([lean, flag], env=env, timeout=_PROBE_SECONDS)
    except subprocess.TimeoutExpired as error:
        raise SetupError(f"`{lean} {flag}` gave no answer in {_PROBE_SECONDS} s") from error
    if result.returncode:
        raise SetupError(f"`{lean} {flag}` failed with status {result.returncode}: {result.stderr.strip()}")
    return result.stdout.strip()
