"""Prints the path of a Python of the version given: from PATH, else pyenv, else conda-forge."""

import os
import subprocess
import sys
from pathlib import Path

from soundproof.lean.install import Package, install_package


def find_python(version):
    name = f"python{version}"
    pyenv = Path(os.environ.get("PYENV_ROOT") or "~/.pyenv").expanduser()
    on_path = [Path(folder, name) for folder in os.get_exec_path()]
    for program in [*on_path, *sorted(pyenv.glob(f"versions/{version}.*/bin/{name}"))]:
        # A shim may lead nowhere, and Debian packs `ensurepip` apart.
        trial = [program, "-c", "import ensurepip, ssl"]
        if os.access(program, os.X_OK) and not subprocess.run(trial, capture_output=True).returncode:
            return program
    return install_package(Package("python", version, "Python", name)) / "bin" / name


if __name__ == "__main__":
    print(find_python(sys.argv[1]))
