"""The cache, and the real installer against a one-package channel on disk."""

import asyncio
import errno
import hashlib
import io
import json
import os
import signal
import socket
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from soundproof.core.errors import SetupError
from soundproof.lean.cache import build_once, cache_dir, is_built
from soundproof.lean.install import install_lean, managed_prefix

INSTALL = "from soundproof.lean.install import install_lean; print(install_lean())"
STALLED_BUILD = """
import pathlib, sys
from soundproof.lean.cache import build_once
def build(target):
    (target / "first").touch()
    print("building", flush=True)
    sys.stdin.readline()
build_once(pathlib.Path(sys.argv[1]), build)
"""


@pytest.fixture(autouse=True)
def channel(tmp_path, monkeypatch):
    folder = tmp_path / "channel" / "noarch"
    folder.mkdir(parents=True)
    index = {"name": "lean4", "version": "4.33.0", "build": "0", "build_number": 0, "subdir": "noarch"}
    files = {"info/index.json": json.dumps(index), "info/files": "bin/lean\n", "bin/lean": "a stand-in"}
    archive = folder / "lean4-4.33.0-0.tar.bz2"
    with tarfile.open(archive, "w:bz2") as tar:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))
    record = index | {"size": 2_000_000, "sha256": hashlib.sha256(archive.read_bytes()).hexdigest()}
    (folder / "repodata.json").write_text(json.dumps({"packages": {archive.name: record}}))
    monkeypatch.setenv("SOUNDPROOF_CHANNEL", folder.parent.as_uri())
    monkeypatch.setenv("SOUNDPROOF_CACHE", str(tmp_path / "my cache"))
    return folder


def python(*args):
    pipe = subprocess.PIPE
    return subprocess.Popen([sys.executable, "-c", *args], stdin=pipe, stdout=pipe, stderr=pipe, text=True)


def never(target):
    pytest.fail(f"{target} was built again")


def test_the_cache_is_the_users_unless_chosen(tmp_path, monkeypatch):
    assert cache_dir() == tmp_path / "my cache"
    monkeypatch.delenv("SOUNDPROOF_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert cache_dir() == tmp_path / "soundproof"


def test_a_cache_that_cannot_be_written_is_a_clear_error(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("SOUNDPROOF_CACHE", str(tmp_path / "file" / "cache"))
    for action in (cache_dir, install_lean, lambda: build_once(tmp_path / "file" / "target", never)):
        with pytest.raises(SetupError, match=r"Cannot write.*SOUNDPROOF_CACHE"):
            action()


def test_a_finished_target_needs_no_writing(monkeypatch):
    target = build_once(cache_dir() / "target", lambda folder: (folder / "result").touch())

    def refuse(*args, **options):
        raise OSError(errno.EROFS, "Read-only file system")

    with monkeypatch.context() as patch:  # Permissions would not stop root.
        patch.setattr(os, "open", refuse)
        patch.setattr(os, "mkdir", refuse)
        assert build_once(cache_dir() / "target", never) == target
        with pytest.raises(SetupError, match="Read-only"):
            build_once(cache_dir() / "other", never)


def test_a_second_builder_waits_for_the_first(tmp_path):
    target = tmp_path / "target"
    with python(STALLED_BUILD, target) as first:
        assert first.stdout.readline() == "building\n"
        build_once(target, never, on_wait=first.stdin.close)
    assert (target / "first").exists()


def test_a_killed_build_is_wiped_and_redone(tmp_path):
    target = tmp_path / "target"
    with python(STALLED_BUILD, target) as first:
        assert first.stdout.readline() == "building\n"
        first.send_signal(signal.SIGKILL)
    assert not is_built(target)
    build_once(target, lambda folder: (folder / "second").touch())
    assert [file.name for file in target.glob("[a-z]*")] == ["second"]


def test_a_failed_build_is_not_marked(tmp_path):
    with pytest.raises(ZeroDivisionError):
        build_once(tmp_path / "target", lambda folder: 1 / 0)
    assert not is_built(tmp_path / "target")


def test_an_install_announces_its_size_and_happens_once(capsys):
    assert (install_lean() / "bin" / "lean").read_text() == "a stand-in"
    said = capsys.readouterr()
    assert said.out == ""
    assert "2 MB to download, about 11 MB on disk" in said.err
    assert "of 1 packages in place" in said.err
    assert install_lean() == managed_prefix()
    assert capsys.readouterr().err == ""


def test_an_install_works_inside_a_running_loop():
    async def main():
        return install_lean()

    assert is_built(asyncio.run(main()))


def test_an_install_works_from_a_thread():
    assert is_built(asyncio.run(asyncio.to_thread(install_lean)))


def test_two_processes_install_once():
    processes = [python(INSTALL), python(INSTALL)]
    results = [process.communicate() for process in processes]
    assert [process.returncode for process in processes] == [0, 0]
    assert {Path(out.strip()) for out, _ in results} == {managed_prefix()}
    assert sum("Installing Lean" in err for _, err in results) == 1


def test_the_remains_of_a_killed_install_are_removed():
    remains = [managed_prefix() / "half", cache_dir() / "conda" / "packages" / ".lean4-4.33.0-0abcdef"]
    for folder in remains:
        folder.mkdir(parents=True)
    assert is_built(install_lean())
    assert not any(folder.exists() for folder in remains)


def test_too_small_a_disk_is_refused_before_the_download(channel):
    index = channel / "repodata.json"
    index.write_text(index.read_text().replace('"size": 2000000', f'"size": {10**18}'))
    with pytest.raises(SetupError, match=r"needs about .* GB of disk.* free"):
        install_lean()
    assert not (managed_prefix() / "bin").exists()


def test_being_offline_is_a_clear_error(monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setenv("SOUNDPROOF_CHANNEL", f"http://127.0.0.1:{deaf.getsockname()[1]}/channel")
        with pytest.raises(SetupError, match=r"(?s)Cannot find Lean 4.33.0.*needs the network"):
            install_lean()


def test_a_damaged_download_fails_and_can_be_retried(channel):
    [archive] = channel.glob("*.bz2")
    whole = archive.read_bytes()
    archive.write_bytes(whole[:40])
    with pytest.raises(SetupError, match="Cannot install Lean"):
        install_lean()
    archive.write_bytes(whole)
    assert is_built(install_lean())
