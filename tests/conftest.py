"""Real Lean for the tests that need it. A grader lasts for one test file, and its processes end with it."""

import shutil
import subprocess
from pathlib import Path

import pytest
from grading import Grading

from soundproof.lean.cache import build_once
from soundproof.lean.toolchain import find_toolchain


@pytest.fixture(scope="module")
def grade():
    """Grades with the toolchain's own library."""
    with Grading(None) as grading:
        yield grading


@pytest.fixture(scope="session")
def library(request, tmp_path_factory):
    """A built copy of the Lake project in `tests/library`, which xdist's workers share."""

    def build(root):
        shutil.copytree(Path(__file__).with_name("library"), root, dirs_exist_ok=True)
        toolchain = find_toolchain()
        built = subprocess.run(
            [toolchain.lake, "build"], cwd=root, env=toolchain.environment(), capture_output=True, text=True
        )
        assert built.returncode == 0, built.stdout + built.stderr

    base = tmp_path_factory.getbasetemp()
    return build_once((base.parent if hasattr(request.config, "workerinput") else base) / "library", build)


@pytest.fixture(scope="module")
def grade_in_library(library):
    with Grading(library) as grading:
        yield grading


@pytest.fixture(autouse=True)
def no_huge_pages(monkeypatch):
    """They repay a parent's start only after some 50 attempts. A grader that a file starts first has them."""
    monkeypatch.setenv("SOUNDPROOF_HUGE_PAGES", "0")


@pytest.fixture(autouse=True)
def no_real_keys(monkeypatch):
    """Without a key no judge is called, so a test can reach only a server that it names."""
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "CHAT_API_KEY", "CHAT_BASE_URL"):
        monkeypatch.delenv(name, raising=False)
