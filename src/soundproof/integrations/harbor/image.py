"""What stands in for the image: parts of this machine, bound read-only at their own paths."""

import os
import shlex
import site
import sys
from dataclasses import dataclass, field
from pathlib import Path

import soundproof
from soundproof.lean.build import worker_program
from soundproof.lean.cache import cache_location
from soundproof.lean.project import Project, load_project, package_roots
from soundproof.lean.starter import Starter

USER = 1000
_HOME = "/home/agent"
_TOOLS = "/opt/soundproof/bin"
_PACKAGE = Path(soundproof.__file__).parent
_SYSTEM = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc/alternatives", "/etc/ld.so.cache"]
_NETWORK = [
    "resolv.conf",
    "hosts",
    "ssl/certs",
    "ssl/cert.pem",
    "pki/tls/certs",
    "pki/ca-trust",
    "ca-certificates",
]
_LAKE_FILES = [
    "lakefile.toml",
    "lakefile.lean",
    "lake-manifest.json",
    "lean-toolchain",
    ".lake/package-overrides.json",
]


@dataclass
class Image:
    """`hidden` are folders within `shown` that appear empty."""

    shown: list[Path]
    hidden: list[Path]
    links: set[Path] = field(default_factory=set)
    env: dict[str, str] = field(default_factory=dict)

    def mounts(self, *, network: bool) -> list[str]:
        """Arguments for bubblewrap."""
        paths = {*self.shown, *(Path("/etc", name) for name in _NETWORK if network)}
        paths = {path for path in paths if path.exists()}
        hidden = [folder.resolve() for folder in self.hidden if folder.is_dir()]
        arguments: list[str] = []
        for path in sorted(path for path in paths if paths.isdisjoint(path.parents)):
            arguments += ["--ro-bind", str(path), str(path)]
            # A folder can appear under several names, as `lib` does under `lib64`.
            real = path.resolve()
            for cover in (
                path / folder.relative_to(real) for folder in hidden if folder.is_relative_to(real)
            ):
                arguments += ["--tmpfs", str(cover), "--remount-ro", str(cover)]
        for link in sorted(link for link in self.links if paths.isdisjoint((link, *link.parents))):
            arguments += ["--symlink", str(link.resolve()), str(link)]
        return arguments


def host_image(project: Path | None, *, lean: bool, sources: bool) -> Image:
    """Installs Lean and compiles the worker if need be, since a sandbox can do neither."""
    # The starter tasks come with their references and rubrics.
    image = Image([*map(Path, _SYSTEM), *_python()], [_PACKAGE / "starter/lean", _PACKAGE / "starter/prose"])
    path = [_TOOLS, "/usr/local/bin", "/usr/bin", "/bin", "/usr/sbin", "/sbin"]
    if lean:
        loaded = load_project(project)
        _add_lean(image, loaded, sources)
        path.insert(1, str(loaded.toolchain.prefix / "bin"))
    image.env |= {"PATH": ":".join(path), "HOME": _HOME, "USER": "agent", "LANG": "C.UTF-8"}
    image.env |= {"SOUNDPROOF_CACHE": str(cache_location()), "SOUNDPROOF_PACK": "0"}
    return image


def write_base_files(root: Path) -> None:
    """Write the files that a new sandbox starts with."""
    for folder in (_HOME, _TOOLS, "/etc", "/tmp", "/var/tmp", "/dev/shm"):
        Path(f"{root}{folder}").mkdir(parents=True)
    (root / "etc/passwd").write_text(f"agent:x:{USER}:{USER}::{_HOME}:/bin/bash\n")
    (root / "etc/group").write_text(f"agent:x:{USER}:\n")
    (root / "etc/hosts").write_text("127.0.0.1 localhost\n::1 localhost\n")
    # Isolated, so that no file in the working folder is imported.
    folders = [str(folder) for folder in (_PACKAGE.parent, *_user_site())]
    start = f"import sys; sys.path += {folders!r}; from soundproof.cli import main; main()"
    for name, command in {
        "soundproof": [sys.executable, "-I", "-c", start],
        "python3": [sys.executable],
    }.items():
        script = Path(f"{root}{_TOOLS}", name)
        script.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
        script.chmod(0o755)


def _user_site() -> list[Path]:
    return [Path(folder) for folder in sys.path if folder == site.getusersitepackages()]


def _python() -> list[Path]:
    """Never a whole prefix, which may be a home or a checkout."""
    program = Path(sys.executable)
    prefixes = {Path(sys.prefix), Path(sys.base_prefix), program.resolve().parent.parent}
    while program.is_symlink():
        program = Path(os.path.normpath(program.parent / program.readlink()))
        prefixes.add(program.parent.parent)
    parts = ("bin", "lib", "lib64", "pyvenv.cfg", "ssl")
    return [_PACKAGE, *_user_site(), *(prefix / part for prefix in prefixes for part in parts)]


def _add_lean(image: Image, project: Project, sources: bool) -> None:
    prefix = project.toolchain.prefix
    program = worker_program(project.toolchain)
    image.shown += [prefix, program.parent, *project.search_path]
    if Starter(program, project, huge_pages=False).compile_tactics():
        image.shown.append(cache_location() / "native")
    if not sources:
        image.hidden.append(prefix / "src")
    if project.root is None:
        return
    image.env["SOUNDPROOF_PROJECT"] = str(project.root)
    for package in package_roots(project.root):
        image.shown += (
            [package]
            if sources
            else [(package / name).parent.resolve() / Path(name).name for name in _LAKE_FILES]
        )
        # Projects often share one build of Mathlib through a link.
        lake = package / ".lake"
        for path in (lake, lake / "build", lake / "packages", *lake.glob("packages/*")):
            if path.is_symlink():
                image.links.add(path.parent.resolve() / path.name)
