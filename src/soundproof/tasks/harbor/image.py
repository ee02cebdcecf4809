"""The build context of the one image that every task, and every verifier, runs in."""

from __future__ import annotations

import hashlib
import json
import posixpath
import sys
from importlib import metadata
from pathlib import Path

import tomli_w
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from soundproof.tasks.harbor.project import ImageProject
from soundproof.tasks.harbor.settings import PROJECT_VARIABLE, WORKSPACE
from soundproof.text.lean.lexer import show_name

# The exporter's own Python, since the pinned packages are those that it has installed.
_BASE = f"""FROM python:{sys.version_info.major}.{sys.version_info.minor}-slim-trixie
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates curl git ripgrep tmux \\
 && rm -rf /var/lib/apt/lists/*
COPY soundproof /opt/soundproof/source
RUN pip install --no-cache-dir --constraint /opt/soundproof/source/constraints.txt /opt/soundproof/source \\
 && rm -rf /opt/soundproof/source
ENV SOUNDPROOF_PACK=0 SOUNDPROOF_CACHE=/opt/soundproof/cache
"""
_MANAGED_LEAN = """
RUN ln -s "$(python -c 'from soundproof.lean.install import install_lean; print(install_lean())')" /opt/lean
ENV PATH=$PATH:/opt/lean/bin
"""
_ELAN = """
ENV ELAN_HOME=/opt/elan
RUN apt-get update && apt-get install -y --no-install-recommends elan && rm -rf /var/lib/apt/lists/* \\
 && elan toolchain install {toolchain} && elan default {toolchain}
"""
# The empty module marks the project as built when the tasks import only its dependencies.
_PROJECT = """
COPY project /opt/project
COPY modules.txt /opt/
WORKDIR {root}
RUN {fetch}xargs -r -d '\\n' lake build < /opt/modules.txt \\
 && mkdir -p .lake/build/lib/lean && touch SoundproofEmpty.lean \\
 && lake env lean -o .lake/build/lib/lean/SoundproofEmpty.olean SoundproofEmpty.lean
ENV {variable}={root}
"""
# The built-in task sets are data files, with their proofs and rubrics.
_WITH_ANSWERS = ("starter/lean/", "starter/prose/")
_LINUX = {"os_name": "posix", "sys_platform": "linux", "platform_system": "Linux"}


def image_files(project: ImageProject, *, lean: bool, several_files: bool) -> dict[str, bytes]:
    """The Dockerfile and all that it copies. Its build fails if `several_files` cannot be graded there."""
    files = {f"soundproof/{path}": data for path, data in _soundproof().items()}
    steps = [_BASE]
    if lean:
        toolchain = project.elan_toolchain
        steps.append(_ELAN.format(toolchain=toolchain) if toolchain else _MANAGED_LEAN)
        commands = [["soundproof", "harbor", "prepare", *["--several-files"] * several_files]]
        if project.files:
            # The project lies deep enough for the dependencies beside it to keep their relative paths.
            inside = "root/" * max(path.split("/").count("..") for path in project.files)
            root = posixpath.normpath(f"/opt/project/{inside}")
            fetch = "lake exe cache get && " if toolchain and "mathlib" in project.dependencies else ""
            steps.append(_PROJECT.format(root=root, fetch=fetch, variable=PROJECT_VARIABLE))
            files |= {posixpath.normpath(f"project/{inside}{p}"): data for p, data in project.files.items()}
            files["modules.txt"] = "".join(f"+{show_name(n)}\n" for n in sorted(project.modules)).encode()
            commands.append(["soundproof", "warm", "--project", root])
        steps += ["\n", *(f"RUN {json.dumps(command)}\n" for command in commands)]
    return files | {"Dockerfile": "".join([*steps, f"WORKDIR {WORKSPACE}\n"]).encode()}


def image_tag(name: str, files: dict[str, bytes]) -> str:
    """A name that changes with the image's files, so that one built for an earlier export is never used."""
    hashes = sorted((path, hashlib.sha256(data).hexdigest()) for path, data in files.items())
    return f"soundproof-{name.lower()}:{hashlib.sha256(json.dumps(hashes).encode()).hexdigest()[:12]}"


def _soundproof() -> dict[str, bytes]:
    """The running package, as a project that pip can install."""
    package = Path(__file__).parents[2]
    files = {
        f"soundproof/{path}": file.read_bytes()
        for file in package.rglob("*")
        if file.is_file()
        and not any(part == "__pycache__" or part.startswith(".") for part in file.relative_to(package).parts)
        and not (path := file.relative_to(package).as_posix()).startswith(_WITH_ANSWERS)
    }
    installed = metadata.distribution("soundproof")
    project = {
        "name": "soundproof",
        "version": installed.version,
        "license": "Apache-2.0",
        "dependencies": sorted(each for each in installed.requires or () if "extra ==" not in each),
        "scripts": {"soundproof": "soundproof.cli:main"},
    }
    build = {"requires": ["hatchling==1.27.0"], "build-backend": "hatchling.build"}
    files["pyproject.toml"] = tomli_w.dumps({"build-system": build, "project": project}).encode()
    return files | {"LICENSE": own_licence(), "constraints.txt": _installed_versions().encode()}


def _installed_versions() -> str:
    """Pins each package that Soundproof needs on Linux, directly or not, to the version installed here."""
    pins: dict[str, str] = {}
    seen: set[tuple[str, str]] = set()
    waiting = [("soundproof", "")]
    while waiting:
        name, extra = wanted = waiting.pop()
        installed = None if wanted in seen else next(iter(metadata.distributions(name=name)), None)
        seen.add(wanted)
        if installed is None:
            continue
        pins[name] = Version(installed.version).public
        for needed in map(Requirement, installed.requires or ()):
            if not needed.marker or needed.marker.evaluate(_LINUX | {"extra": extra}):
                waiting += [(canonicalize_name(needed.name), each) for each in ("", *needed.extras)]
    return "".join(f"{name}=={version}\n" for name, version in sorted(pins.items()) if name != "soundproof")


def own_licence() -> bytes:
    return (metadata.distribution("soundproof").read_text("licenses/LICENSE") or "Apache-2.0\n").encode()
