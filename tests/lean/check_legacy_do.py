"""`make check-legacy-do`: every Lean program of ours must elaborate with the `do` of older versions too."""

import sys
import tempfile
from pathlib import Path

from soundproof.lean.build import SOURCES, Build
from soundproof.lean.toolchain import find_toolchain
from soundproof.lean.tools import run_tool

FLAG = "-Dbackward.do.legacy=true"


def main():
    toolchain = find_toolchain()
    with tempfile.TemporaryDirectory() as folder:
        build = Build(toolchain, Path(folder), [FLAG])
        build.compile(file for file in build.needs if file.endswith(".lean"))
    errors = set(build.errors.values())
    for script in SOURCES.parents[1].glob("tasks/**/*.lean"):
        result = run_tool([toolchain.lean, FLAG, script], env=toolchain.environment())
        if result.returncode:
            errors.add(result.stdout + result.stderr)
    sys.exit("\n".join(sorted(errors)) or 0)


if __name__ == "__main__":
    main()
