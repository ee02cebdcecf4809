"""The environment on its own, driven as Harbor drives it."""

import asyncio
import functools
import os
import socket
import subprocess
import sys
import uuid
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import pytest
from harbor.models.task.config import EnvironmentConfig, NetworkPolicy
from harbor.models.trial.paths import TrialPaths

from soundproof.core.errors import InputError, SetupError
from soundproof.integrations.harbor import Bubblewrap, bwrap
from soundproof.integrations.harbor.image import Image
from soundproof.lean import landlock


def synchronous(test):
    return functools.wraps(test)(lambda **fixtures: asyncio.run(test(**fixtures)))


def environment(folder, network="no-network", options=None, **config):
    return Bubblewrap(
        environment_dir=folder / "environment",
        environment_name="task",
        session_id="trial",
        trial_paths=TrialPaths(folder / "trial"),
        task_env_config=EnvironmentConfig(**config),
        network_policy=NetworkPolicy(network_mode=network),
        **{"lean": False} | (options or {}),
    )


@asynccontextmanager
async def running(folder, **settings):
    box = environment(folder, **settings)
    await box.start(force_build=False)
    try:
        yield box
    finally:
        await box.stop(delete=True)


class Daemon:
    """A process that leaves its session and its parent, under a name of its own."""

    def __init__(self):
        self.name = uuid.uuid4().hex
        self.start = f"(setsid bash -c 'exec -a {self.name} sleep 600' &)"

    @property
    def alive(self):
        for file in Path("/proc").glob("[0-9]*/cmdline"):
            with suppress(OSError):
                if file.read_bytes().startswith(self.name.encode()):
                    return True
        return False

    async def until(self, *, alive):
        async with asyncio.timeout(60):
            while self.alive != alive:
                await asyncio.sleep(0.02)


@synchronous
async def test_a_command_has_its_own_variables_and_none_of_the_host(tmp_path, monkeypatch):
    monkeypatch.setenv("ON_THE_HOST", "1")
    (tmp_path / "private").touch()
    async with running(tmp_path, workdir="/app", env={"A": "a b"}) as box:
        result = await box.exec('pwd; echo "$A $B $HOME"; echo no >&2; exit 7', env={"B": "$(é)"})
        assert (result.stdout, result.stderr, result.return_code) == (
            "/app\na b $(é) /home/agent\n",
            "no\n",
            7,
        )
        assert "ON_THE_HOST" not in (await box.exec("cat /proc/*/environ")).stdout
        assert (await box.exec(f"test -e {tmp_path}/private")).return_code == 1
        assert (await box.exec(f"test -w {sys.prefix}/bin || test -w /usr || test -w /dev")).return_code == 1
        assert "/missing" in (await box.exec("true", cwd="/missing")).stderr
        assert (await box.exec("yes | head -c 20000000")).stdout.endswith("output cut\n")


@pytest.mark.parametrize(("network", "status"), [("no-network", 1), ("public", 0)])
@synchronous
async def test_the_network_is_there_only_if_asked_for(tmp_path, network, status):
    with socket.create_server(("127.0.0.1", 0)) as server:
        async with running(tmp_path, network=network) as box:
            assert (await box.exec(f": < /dev/tcp/127.0.0.1/{server.getsockname()[1]}")).return_code == status


@synchronous
async def test_a_daemon_lasts_as_long_as_its_trial(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    daemon = Daemon()
    async with running(tmp_path) as box:
        await box.exec(f"{daemon.start}; mkdir -p $(printf 'd/%.0s' {{1..50}}); chmod 0 d")
        await daemon.until(alive=True)
        late = await box.exec("echo begun; sleep 600", timeout_sec=1)
        assert (late.return_code, late.stderr) == (124, "[sandbox] timed out after 1 s\n")
        assert daemon.alive
    assert not daemon.alive
    assert not list(tmp_path.iterdir())


@synchronous
async def test_a_cancellation_kills_every_command_and_leaves_the_sandbox(tmp_path):
    daemon = Daemon()
    async with running(tmp_path) as box:
        command = asyncio.create_task(box.exec(f"echo kept > file; {daemon.start}; sleep 600"))
        await daemon.until(alive=True)
        command.cancel()
        with pytest.raises(asyncio.CancelledError):
            await command
        assert not daemon.alive
        assert (await box.exec("cat file")).stdout == "kept\n"


@synchronous
async def test_a_sandbox_dies_with_harbor(tmp_path):
    daemon = Daemon()
    program = f"""
import asyncio, pathlib, test_environment
async def main():
    async with test_environment.running(pathlib.Path()) as box:
        await box.exec({daemon.start + "; sleep 600"!r})
asyncio.run(main())"""
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parent), "TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", program], cwd=tmp_path, env=env) as host:
        try:
            await daemon.until(alive=True)
        finally:
            host.kill()
    await daemon.until(alive=False)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("python3 -c 'import time; x = b\"x\" * 300_000_000; time.sleep(60)'", "100 MB of memory"),
        ("for n in 1 2 3; do head -c 8M /dev/zero > /dev/shm/$n; done; sleep 60", "10 MB of disk"),
        ("for n in 1 2 3; do truncate -s 8M $n; done; chmod 0 .; sleep 60", "10 MB of disk"),
        ("for n in {1..30}; do sleep 60 & done; wait", "20 processes"),
    ],
)
@synchronous
async def test_a_command_past_a_limit_is_killed_and_told_why(tmp_path, command, cause):
    async with running(tmp_path, memory_mb=100, storage_mb=10, options={"max_threads": 20}) as box:
        result = await box.exec(command)
        assert result.return_code == 137 and cause in result.stderr
        assert (await box.exec("sleep 0.3; echo alive")).stdout == "alive\n"


@synchronous
async def test_shared_pages_and_uploads_are_within_the_limits(tmp_path):
    (tmp_path / "large").write_bytes(bytes(12 << 20))
    forks = 'import os, time; x = b"x" * 50_000_000; os.fork(); os.fork(); time.sleep(1)'
    async with running(tmp_path, memory_mb=100, storage_mb=10, cpus=1) as box:
        await box.upload_file(tmp_path / "large", "large")
        result = await box.exec(f"python3 -c '{forks}' && nproc")
        assert (result.stdout, result.stderr) == ("1\n", "")
        assert (await box.exec("truncate -s 1T huge")).return_code != 0


@synchronous
async def test_transfers_follow_no_link(tmp_path):
    outside, out = tmp_path / "outside", tmp_path / "out"
    outside.mkdir()
    (outside / "secret").write_text("secret")
    (tmp_path / "new").write_text("new")
    async with running(tmp_path) as box:
        await box.exec(f"ln -s {outside} folder; ln -s {outside}/secret file; mkfifo pipe")
        await box.exec("mkdir deep; echo plain > deep/plain; chmod 4000 deep/plain; chmod 0 deep")
        for refused in ("file", "folder/secret", "pipe", f"../../../../../..{outside}/secret"):
            with pytest.raises(OSError):
                await box.download_file(refused, out / "got")
        with pytest.raises(OSError, match="links are not followed"):
            await box.download_dir("folder", out)
        with pytest.raises(OSError, match="links are not followed"):
            await box.upload_file(tmp_path / "new", "folder/secret")
        await box.download_dir("/workspace", out / "all")
        await box.download_dir_with_exclusions(source_dir=".", target_dir=out / "some", exclude=["deep"])
        await box.download_dir_filtered(source_dir=".", target_dir=out / "few", include=["*/plain", "file"])
        await box.upload_file(tmp_path / "new", "file")
        await box.upload_dir(out / "all", "/copy")
        assert (await box.exec("cat file /copy/deep/plain")).stdout == "newplain\n"
    assert (outside / "secret").read_text() == "secret"
    files = {str(file.relative_to(out)) for file in out.rglob("*") if file.is_symlink() or not file.is_dir()}
    assert files == {"all/deep/plain", "few/deep/plain"}
    assert (out / "all/deep/plain").stat().st_mode & 0o7777 == 0o600


@synchronous
async def test_the_grader_has_namespaces_where_there_is_no_landlock(tmp_path, monkeypatch):
    monkeypatch.setattr(landlock, "version", lambda: 0)
    monkeypatch.setattr(bwrap, "_tried", bwrap._tried.__wrapped__)
    async with running(tmp_path, options={"lean": True}) as box:
        result = await box.exec(
            "echo 'theorem t : 1 = 1 := sorry' > C.lean; echo 'theorem t : 1 = 1 := rfl' > S.lean\n"
            "soundproof check C.lean S.lean --sandbox namespaces"
        )
    assert result.return_code == 0, result


def test_a_hidden_folder_is_hidden_under_each_of_its_names(tmp_path):
    (tmp_path / "lib/answers").mkdir(parents=True)
    (tmp_path / "lib64").symlink_to("lib")
    mounts = Image([tmp_path / "lib", tmp_path / "lib64"], [tmp_path / "lib/answers"]).mounts(network=False)
    assert {f"{tmp_path}/lib/answers", f"{tmp_path}/lib64/answers"} <= set(mounts)


def test_a_task_that_needs_its_dockerfile_is_refused(tmp_path):
    (tmp_path / "environment").mkdir()
    (tmp_path / "environment/Dockerfile").write_text("FROM scratch\n")
    with pytest.raises(InputError, match="Dockerfile"):
        environment(tmp_path)


def test_no_bubblewrap_and_no_channel_is_a_clear_error(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("SOUNDPROOF_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("SOUNDPROOF_CHANNEL", (tmp_path / "channel").as_uri())
    with pytest.raises(SetupError, match=r"(?s)Cannot find bubblewrap.*put `bwrap` on PATH"):
        bwrap.find_bwrap()


@synchronous
async def test_a_project_may_keep_its_build_behind_a_link(library, tmp_path):
    project = tmp_path / "project"
    project.mkdir()
    for entry in library.iterdir():
        (project / entry.name).symlink_to(entry)
    async with running(tmp_path, options={"lean": True, "project": project}) as box:
        result = await box.exec("cd $SOUNDPROOF_PROJECT; cat lakefile.toml; ls . .lake/build/lib/lean/Shelf")
    assert 'name = "shelf"' in result.stdout and "Basic.olean" in result.stdout
    assert "\nShelf\n" not in result.stdout
