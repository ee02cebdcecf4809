"""The build context of the one image that every task, and every verifier, runs in."""

from __future__ import annotations

import hashlib
import json
from importlib import metadata
from pathlib import Path

import tomli_w

import soundproof
from soundproof.lean.install import MANAGED_VERSION
from soundproof.tasks.harbor.project import Slice
from soundproof.tasks.harbor.settings import PROJECT_VARIABLE, WORKSPACE
from soundproof.text.lean.lexer import show_name

_BASE = """FROM python:3.12-slim-trixie
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates curl git ripgrep tmux \\
 && rm -rf /var/lib/apt/lists/*
COPY soundproof /opt/soundproof/source
RUN pip install --no-cache-dir /opt/soundproof/source && rm -rf /opt/soundproof/source
ENV SOUNDPROOF_CACHE=/opt/soundproof/cache
"""
_MANAGED_LEAN = """
RUN ln -s "$(python -c 'from soundproof.lean.install import install_lean; print(install_lean())')" /opt/lean
ENV PATH=$PATH:/opt/lean/bin
"""
_ELAN = """
ENV ELAN_HOME=/opt/elan
COPY project/lean-toolchain /opt/project/
RUN apt-get update && apt-get install -y --no-install-recommends elan && rm -rf /var/lib/apt/lists/* \\
 && elan default "$(tr -d '\\357\\273\\277\\r' < /opt/project/lean-toolchain)"
"""
# The empty module marks the project as built when the tasks import only its dependencies.
_PROJECT = """
COPY project /opt/project
COPY modules.txt /opt/
WORKDIR /opt/project
RUN {fetch}xargs -r -d '\\n' lake build < /opt/modules.txt \\
 && mkdir -p .lake/build/lib/lean && touch SoundproofEmpty.lean \\
 && lake env lean -o .lake/build/lib/lean/SoundproofEmpty.olean SoundproofEmpty.lean
ENV {variable}=/opt/project
"""
_FINISH = f"""
RUN ["soundproof", "harbor", "prepare"]
WORKDIR {WORKSPACE}
"""
# The built-in task sets are data files, with their proofs and rubrics.
_WITH_ANSWERS = ("starter/lean/", "starter/prose/")


def image_files(project: Slice, *, lean: bool) -> dict[str, bytes]:
    files = {f"soundproof/{path}": data for path, data in _soundproof().items()}
    steps = [_BASE]
    if lean:
        managed = project.toolchain in (None, f"leanprover/lean4:v{MANAGED_VERSION}")
        steps.append(_MANAGED_LEAN if managed else _ELAN)
        if project.files:
            fetch = "lake exe cache get && " if "mathlib" in project.dependencies else ""
            steps.append(_PROJECT.format(fetch=fetch, variable=PROJECT_VARIABLE))
            files |= {f"project/{path}": data for path, data in project.files.items()}
            files["modules.txt"] = "".join(
                f"+{show_name(name)}\n" for name in sorted(project.modules)
            ).encode()
    steps.append(_FINISH if lean else f"WORKDIR {WORKSPACE}\n")
    return files | {"Dockerfile": "".join(steps).encode()}


def image_tag(name: str, files: dict[str, bytes]) -> str:
    """It changes with the definition, so that an image built for an earlier export is never used."""
    hashes = sorted((path, hashlib.sha256(data).hexdigest()) for path, data in files.items())
    return f"soundproof-{name.lower()}:{hashlib.sha256(json.dumps(hashes).encode()).hexdigest()[:12]}"


def _soundproof() -> dict[str, bytes]:
    """The running package, as a project that pip can install."""
    package = Path(soundproof.__file__).parent
    files = {
        f"soundproof/{path}": file.read_bytes()
        for file in package.rglob("*")
        if file.is_file()
        and file.suffix in (".py", ".lean", ".c", ".h", ".toml", ".json", ".md", ".txt", ".typed", ".html")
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
    build = {"requires": ["hatchling>=1.27"], "build-backend": "hatchling.build"}
    files["pyproject.toml"] = tomli_w.dumps({"build-system": build, "project": project}).encode()
    return files | {"LICENSE": own_licence()}


def own_licence() -> bytes:
    return (metadata.distribution("soundproof").read_text("licenses/LICENSE") or "Apache-2.0\n").encode()
