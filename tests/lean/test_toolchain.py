"""Which Lean is chosen, among stand-ins that only print a version, and how its tools are run."""

import os
import select
import subprocess
import sys

import pytest

from soundproof.core.errors import InputError, SetupError
from soundproof.lean.cache import build_once
from soundproof.lean.install import managed_prefix
from soundproof.lean.toolchain import find_toolchain
from soundproof.lean.tools import run_tool


def script(file, body):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(f"#!/bin/sh\n{body}\n")
    file.chmod(0o755)
    return file


def stand_in(prefix, version):
    banner = f"Lean (version {version}, x86_64-unknown-linux-gnu, commit abc123, Release)"
    script(prefix / "bin" / "lean", f"echo '{banner}'")
    (prefix / "lib" / "lean").mkdir(parents=True, exist_ok=True)
    (prefix / "lib" / "lean" / "Init.olean").touch()
    return prefix


class Machine:
    """A machine with no Lean, to which a test adds some."""

    def __init__(self, root, monkeypatch):
        self.root, self.patch = root, monkeypatch
        monkeypatch.setenv("PATH", str(root / "empty"))
        monkeypatch.setenv("ELAN_HOME", str(root / "elan"))
        monkeypatch.setenv("SOUNDPROOF_CACHE", str(root / "cache"))
        monkeypatch.setenv("SOUNDPROOF_CHANNEL", (root / "no-channel").as_uri())
        monkeypatch.delenv("ELAN_TOOLCHAIN", raising=False)

    def add_path(self, folder):
        self.patch.setenv("PATH", f"{os.environ['PATH']}:{folder}")

    def on_path(self, version):
        self.add_path(self.root / version / "bin")
        return stand_in(self.root / version, version)

    def in_elan(self, version, folder=None):
        return stand_in(
            self.root / "elan/toolchains" / (folder or f"leanprover--lean4---v{version}"), version
        )

    def proxy(self, default=None):
        elan = script(self.root / "elan/bin/elan", f": > '{self.root}/proxy-ran'")
        elan.with_name("lean").hardlink_to(elan)
        self.add_path(elan.parent)
        (self.root / "elan/settings.toml").write_text(f'default_toolchain = "{default}"' if default else "")

    def managed(self):
        return build_once(managed_prefix(), lambda prefix: stand_in(prefix, "4.33.0"))

    def pin(self, text):
        (self.root / "lean-toolchain").write_bytes(text.encode())
        return self.root


@pytest.fixture
def machine(tmp_path, monkeypatch):
    yield Machine(tmp_path, monkeypatch)
    assert not (tmp_path / "proxy-ran").exists()


def test_the_real_toolchain_compiles_lean_and_c(tmp_path, monkeypatch):
    toolchain = find_toolchain()
    monkeypatch.setenv("LEAN_PATH", str(tmp_path))
    (tmp_path / "Init.olean").write_text("would shadow the library")
    (tmp_path / "Main.lean").write_text("def main := IO.println Lean.githash")
    env = toolchain.environment()
    result = run_tool([toolchain.lean, "--run", "Main.lean"], cwd=tmp_path, env=env)
    assert result.stdout.startswith(toolchain.commit), result
    assert run_tool([toolchain.lean, "-c", "Main.c", "Main.lean"], cwd=tmp_path, env=env).returncode == 0
    assert run_tool([toolchain.leanc, "-c", "Main.c"], cwd=tmp_path, env=env).returncode == 0


def test_path_comes_before_the_managed_toolchain(machine):
    managed = machine.managed()
    assert (find_toolchain().prefix, find_toolchain().origin) == (managed, "managed")
    prefix = machine.on_path("4.34.0-rc2")
    found = find_toolchain()
    assert (found.prefix, found.version, found.commit, found.origin) == (
        prefix,
        "4.34.0-rc2",
        "abc123",
        "PATH",
    )
    assert (found.version_tuple, found.prerelease) == ((4, 34, 0), True)


@pytest.mark.parametrize(
    "text", ["leanprover/lean4:v4.20.1\n", "\ufeffleanprover/lean4:v4.20.1 \r\n", "v4.20.1", "4.20.1"]
)
def test_a_project_gets_its_own_toolchain_from_elan(machine, text):
    machine.on_path("4.20.1")
    prefix = machine.in_elan("4.20.1")
    assert find_toolchain(machine.pin(text)).prefix == prefix


def test_a_project_can_ask_for_a_nightly(machine):
    prefix = machine.in_elan("4.30.0-nightly-2026-03-01", "leanprover--lean4-nightly---nightly-2026-03-01")
    assert find_toolchain(machine.pin("leanprover/lean4:nightly-2026-03-01")).prefix == prefix


def test_a_project_gets_its_very_version_from_path_or_the_cache(machine):
    machine.on_path("4.33.1")
    wanted, managed = machine.on_path("4.21.0"), machine.managed()
    assert find_toolchain(machine.pin("leanprover/lean4:v4.21.0")).prefix == wanted
    assert find_toolchain(machine.pin("leanprover/lean4:v4.33.0")).prefix == managed


@pytest.mark.parametrize("name", ["leanprover/lean4:v4.34.1", "v4.33.0-rc1", "fork/lean4:v4.33.0"])
def test_another_version_is_never_substituted(machine, name):
    machine.on_path("4.33.0")
    machine.managed()
    with pytest.raises(InputError, match=f"elan toolchain install {name}"):
        find_toolchain(machine.pin(name))


@pytest.mark.parametrize("text", ["", "\n", "..", "a\0b"])
def test_a_toolchain_file_must_name_one(machine, text):
    with pytest.raises(InputError, match="must name a toolchain"):
        find_toolchain(machine.pin(text))


@pytest.mark.parametrize(("default", "version"), [("v4.20.0", "4.20.0"), ("stable", "4.34.1")])
def test_a_proxy_stands_for_elans_default(machine, default, version):
    prefixes = {each: machine.in_elan(each) for each in ("4.9.0", "4.20.0", "4.34.1", "4.35.0-rc1")}
    machine.proxy(default)
    assert find_toolchain().prefix == prefixes[version]


@pytest.mark.parametrize("default", [None, "leanprover/lean4:v4.30.0"])
def test_a_proxy_with_no_installed_default_counts_as_none(machine, default):
    machine.proxy(default)
    machine.managed()
    assert find_toolchain().origin == "managed"


def test_wrappers_are_followed_and_namesakes_passed_over(machine):
    prefix = stand_in(machine.root / "real", "4.25.0")
    machine.add_path(script(machine.root / "namesake" / "lean", "exit 2").parent)
    machine.add_path(script(machine.root / "wrapper" / "lean", f"echo '{prefix}'").parent)
    assert find_toolchain().prefix == prefix


def test_a_toolchain_replaced_in_place_is_asked_again(machine):
    prefix = machine.on_path("4.20.0")
    assert find_toolchain().version == "4.20.0"
    stand_in(prefix, "4.21.0-rc1")
    assert find_toolchain().version == "4.21.0-rc1"


def test_old_versions_are_refused(machine):
    machine.on_path("4.14.0")
    with pytest.raises(SetupError, match=r"4\.14\.0.*too old"):
        find_toolchain()
    with pytest.raises(InputError, match=r"4\.9\.0.*too old"):
        find_toolchain(machine.pin("leanprover/lean4:v4.9.0"))


def test_looking_without_installing_writes_nothing(machine):
    with pytest.raises(SetupError, match="not installed yet"):
        find_toolchain(install=False)
    assert not (machine.root / "cache").exists()


def test_a_damaged_managed_toolchain_says_how_to_mend_it(machine):
    (machine.managed() / "bin" / "lean").unlink()
    with pytest.raises(SetupError, match="Delete that folder"):
        find_toolchain()


def test_other_systems_are_refused(machine, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(SetupError, match="needs Linux"):
        find_toolchain()


def test_a_tool_returns_its_status_and_any_bytes():
    result = run_tool(["/bin/sh", "-c", r"cat; printf 'é\377'; echo no >&2; exit 3"])
    assert (result.returncode, result.stdout, result.stderr) == (3, "é\ufffd", "no\n")


def test_a_missing_tool_is_a_setup_error(tmp_path):
    with pytest.raises(SetupError, match="Cannot run"):
        run_tool([tmp_path / "lake"])


def test_a_tool_is_stopped_at_its_timeout():
    with pytest.raises(subprocess.TimeoutExpired):
        run_tool(["/bin/sh", "-c", "sleep 600"], timeout=0.1)


@pytest.mark.parametrize("killed", [True, False])
def test_a_tools_descendants_do_not_outlive_the_caller(tmp_path, killed):
    fifo = tmp_path / "fifo"
    os.mkfifo(fifo)
    tool = f"exec > '{fifo}'; sleep 600 & echo started; {'wait' if killed else ''}"
    code = "import sys; from soundproof.lean.tools import run_tool; run_tool(sys.argv[1:])"
    with subprocess.Popen([sys.executable, "-c", code, "/bin/sh", "-c", tool]) as caller, fifo.open() as pipe:
        assert pipe.readline() == "started\n"
        if killed:
            caller.kill()
        # The pipe ends only once the tool and its child are both gone.
        assert select.select([pipe], [], [], 120)[0]
        assert pipe.read() == ""
