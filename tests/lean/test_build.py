"""The worker's C must compile with the `leanc` of official toolchains, which has no libc headers."""

from pathlib import Path

import lean_rig as rig
import pytest

from soundproof.lean.build import SOURCES
from soundproof.lean.tools import run_tool


def compile_freestanding(source, folder):
    toolchain = rig.project().toolchain

    def leanc(*arguments):
        return run_tool([toolchain.leanc, *arguments], cwd=folder, env=toolchain.environment())

    headers = toolchain.prefix / "include" / "clang"
    if not headers.is_dir():
        headers = Path(leanc("-print-file-name=include").stdout.strip())
    assert (headers / "stddef.h").is_file()
    # GCC's own stdint.h and limits.h look for libc's unless told not to.
    flags = [
        "-nostdinc",
        "-ffreestanding",
        "-D_LIBC_LIMITS_H_",
        "-isystem",
        headers,
        "-I",
        SOURCES / "Sandbox",
    ]
    return leanc(*flags, "-Werror=implicit-function-declaration", "-DNDEBUG", "-c", source, "-o", "out.o")


@pytest.mark.parametrize("name", sorted(str(file.relative_to(SOURCES)) for file in SOURCES.rglob("*.c")))
def test_the_c_needs_no_libc_headers(name, tmp_path):
    result = compile_freestanding(SOURCES / name, tmp_path)
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "out.o").stat().st_size


def test_a_libc_header_would_be_noticed(tmp_path):
    (tmp_path / "hosted.c").write_text("#include <unistd.h>\n")
    result = compile_freestanding("hosted.c", tmp_path)
    assert result.returncode
    assert "unistd.h" in result.stderr
