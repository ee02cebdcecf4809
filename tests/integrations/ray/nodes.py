"""A Ray cluster on this machine. Each node has a home of its own."""

import os
import shutil
import signal
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import loopback

from soundproof.lean.cache import cache_location

ADDRESS = "127.0.0.1:6379"


def processes():
    """Each living process's id, with its parent's and its command."""
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            state, parent = (folder / "stat").read_text().rpartition(")")[2].split()[:2]
            if state != "Z":
                found[int(folder.name)] = int(parent), (folder / "cmdline").read_text(errors="replace")
    return found


class Node:
    def __init__(self, name, home, started):
        self.name, self.home = name, home
        self._roots = [info.process for infos in started.all_processes.values() for info in infos]

    def family(self, named=""):
        """The ids of the node's processes whose program's name starts with `named`."""
        everything = processes()
        ids = [process.pid for process in self._roots if process.poll() is None]
        for pid in ids:
            ids += [child for child, (parent, _) in everything.items() if parent == pid]
        programs = {pid: everything.get(pid, (0, ""))[1].split("\0")[0] for pid in ids}
        return [pid for pid, program in programs.items() if program.rpartition("/")[2].startswith(named)]

    def lean(self):
        return self.family("soundproof-worker")

    def parents(self):
        """The warm parents, which the actor started."""
        everything, lean = processes(), self.lean()
        return [pid for pid in lean if pid in everything and everything[pid][0] not in lean]

    def kill(self):
        """As a loss of power would: every process stops before any can notice another's end."""
        family = self.family()
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for pid in {*family, *self.family()}:
                with suppress(ProcessLookupError):
                    os.kill(pid, number)
        for process in self._roots:
            process.wait()


class Cluster:
    """The head has no CPU, so it grades nothing. `ray start --address` does not work with our settings."""

    def __init__(self):
        loopback.verify()
        # Short, since it holds sockets.
        self._folder = Path(tempfile.mkdtemp(prefix="ray", dir="/tmp"))
        self._nodes = []
        os.environ.update(
            RAY_TMPDIR=str(self._folder),
            RAY_worker_niceness="0",
            SOUNDPROOF_CACHE=str(cache_location()),
            SOUNDPROOF_HUGE_PAGES="0",
        )
        os.environ.setdefault("ELAN_HOME", str(Path("~/.elan").expanduser()))
        from ray import cluster_utils

        self._cluster = cluster_utils.Cluster()

    def start_head(self):
        # So that a dead node is noticed sooner.
        checks = {"health_check_period_ms": 500, "health_check_initial_delay_ms": 1000}
        self._start(
            "head", {}, num_cpus=0, gcs_server_port=6379, include_dashboard=False, _system_config=checks
        )

    def add(self, name, resources=None, **variables):
        return self._start(name, variables, num_cpus=1, resources=resources)

    def close(self):
        import ray

        ray.shutdown()
        for node in reversed(self._nodes):
            node.kill()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _start(self, name, variables, **options):
        loopback.verify()
        (home := self._folder / name).mkdir()
        # Without this file, the head asks the clouds' metadata addresses where it is.
        (home / "ray_bootstrap_config.yaml").write_text("provider:\n  type: local\n")
        with patch.dict(os.environ, HOME=str(home), TMPDIR=str(home), **variables):
            try:
                started = self._cluster.add_node(node_name=name, object_store_memory=80 * 2**20, **options)
            except Exception as error:
                for log in self._folder.glob("ray/session_latest/logs/raylet*.err"):
                    error.add_note(log.read_text(errors="replace")[:1000])
                raise
        self._nodes.append(Node(name, home, started))
        return self._nodes[-1]
