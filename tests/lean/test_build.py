"""Building the worker on other toolchains: their `leanc` has no libc headers, and a tool may not compile."""

import subprocess
from pathlib import Path

import lean_rig as rig
import pytest

from soundproof import SetupError
from soundproof.lean import build
from soundproof.lean.build import SOURCES
from soundproof.lean.install import MANAGED_VERSION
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


SMALL_WORKER = {
    "Main.lean": "def Worker.run (roles : List (String × IO Unit)) : IO Unit := roles.forM (·.2)\n",
    "Tools/Good.lean": 'def Role.good : IO Unit := IO.println "good"\n',
    "Tools/Newer.lean": "def newer := nameFromAnotherVersion\n",
    "Tools/UsesNewer.lean": "import Worker.Tools.Newer\ndef Role.newer : IO Unit := pure ()\n",
    "Tools/Foreign/Role.lean": "def Role.foreign : IO Unit := pure ()\n",
    "Tools/Foreign/part.c": "not C\n",
}


@pytest.fixture
def small_worker(tmp_path, monkeypatch):
    """Sources that compile in moments, with a cache of their own."""
    toolchain = rig.project().toolchain
    for name, text in SMALL_WORKER.items():
        (tmp_path / "Worker" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "Worker" / name).write_text(text)
    monkeypatch.setattr(build, "SOURCES", tmp_path / "Worker")
    monkeypatch.setenv("SOUNDPROOF_CACHE", str(tmp_path / "cache"))
    return toolchain


def test_a_tool_that_does_not_compile_disables_only_itself(small_worker):
    program = build.worker_program(small_worker)
    assert run_tool([program]).stdout == "good\n"
    assert sorted(build.unavailable_roles(program)) == ["foreign", "newer"]
    build.require_role(program, "good")
    with pytest.raises(build.RoleUnavailable, match=r"(?s)Mining is not available.*nameFromAnotherVersion"):
        build.require_role(program, "newer", "Mining")


def test_the_rest_must_compile(small_worker):
    (build.SOURCES / "Main.lean").write_text("def Worker.run := nameFromAnotherVersion\n")
    with pytest.raises(SetupError, match=r"cannot be built, because Worker/Main\.lean"):
        build.worker_program(small_worker)


def test_a_compiler_that_is_killed_disables_nothing(small_worker, monkeypatch):
    def killed_on_tools(command, **options):
        if "Worker/Tools/Good.lean" in command:
            return subprocess.CompletedProcess(command, -9, "", "")
        return run_tool(command, **options)

    monkeypatch.setattr(build, "run_tool", killed_on_tools)
    with pytest.raises(SetupError, match="status -9"):
        build.worker_program(small_worker)


def test_only_tools_depend_on_tools(tmp_path):
    sources = build.Build(rig.project().toolchain, tmp_path)
    required = [file for file in sources.needs if not file.startswith("Worker/Tools/")]
    assert "Worker/Main.lean" in required
    assert {each for file in required for each in sources.needs[file]} <= set(required)


def test_every_tool_compiles_with_the_managed_lean():
    if rig.project().toolchain.version != MANAGED_VERSION:
        pytest.skip("another Lean may lack some")
    assert build.unavailable_roles(rig.worker()) == {}
