"""The test run starts itself again inside a network namespace, before anything imports Ray."""

import os
import sys
from contextlib import closing
from pathlib import Path

import pytest

from soundproof.lean.build import worker_program
from soundproof.lean.toolchain import find_toolchain

sys.path.insert(0, str(Path(__file__).parent))
import loopback
from nodes import Cluster


def pytest_configure(config):
    try:
        if not loopback.is_entered():
            command = loopback.command_in_namespace()
            config.pluginmanager.getplugin("capturemanager").stop_global_capturing()
            worker_program(find_toolchain())  # Installing Lean needs the network.
            os.execv(command[0], command)
        loopback.verify()
    except loopback.NotIsolated as error:
        pytest.exit(str(error), 1)


@pytest.fixture(scope="module")
def cluster():
    with closing(Cluster()) as made:
        made.start_head()
        yield made
