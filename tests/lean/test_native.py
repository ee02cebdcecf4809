"""A project's tactics as native code. A tactic of `tests/native` tells how it is being run."""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import lean_rig as rig
import pytest
from grading import Grading, expect
from typer.testing import CliRunner

from soundproof import Engine
from soundproof.cli import app
from soundproof.cli.doctor import _examine_native
from soundproof.core.errors import InputError
from soundproof.lean import native, starter
from soundproof.lean.native import choose, library
from soundproof.lean.project import load_project

CHALLENGE = "import Gauge\ntheorem goal : True := sorry"
INITIALIZERS = "Gauge.Base Gauge.Between Gauge"


def build(root):
    lean = rig.project().toolchain
    subprocess.run([lean.lake, "build"], cwd=root, env=lean.environment(), check=True, capture_output=True)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    root = tmp_path_factory.mktemp("native") / "gauge"
    shutil.copytree(Path(__file__).parents[1] / "native", root)
    build(root)
    return root


@pytest.fixture(scope="module")
def cache(built):
    return built.with_name("cache")


@pytest.fixture
def root(built, cache, tmp_path, monkeypatch):
    """A copy of the built project. Compiled objects are shared between tests, and libraries are not."""
    monkeypatch.setenv("SOUNDPROOF_NATIVE", "1")
    monkeypatch.setenv("SOUNDPROOF_HUGE_PAGES", "0")
    for module in (library, native):
        monkeypatch.setattr(module, "cache_location", lambda: cache)
    shutil.rmtree(cache / "native/libraries", ignore_errors=True)
    return shutil.copytree(built, tmp_path / "a project")


def gauge(grade, challenge=CHALLENGE):
    """How the tactic ran, which edition of it, and the initializers that have run."""
    verdict = grade(challenge, "by gauge")
    expect(verdict, "compile_error")
    return tuple(verdict.message.split("|")[1:4])


def gauge_once(root):
    with Grading(root) as grade:
        expect(grade(CHALLENGE, "by settle"), "accepted")
        return gauge(grade)


def warnings(caplog):
    return [each.getMessage() for each in caplog.records if each.levelname == "WARNING"]


def test_tactics_run_natively_with_the_same_initializers(root, monkeypatch, capsys, caplog):
    with ThreadPoolExecutor(2) as engines:
        assert set(engines.map(gauge_once, [root, root])) == {("native", "1", INITIALIZERS)}
    # `Gauge.Between` is imported for its initializer alone, and `Gauge.Foreign` cannot be compiled.
    assert "once: 2 modules" in capsys.readouterr().err

    monkeypatch.delenv("SOUNDPROOF_NATIVE")
    with Grading(root) as grade:
        assert gauge(grade)[0] == "native"
        expect(grade(CHALLENGE, "by sorry"), "sorry")
        assert gauge(grade, f"module\n{CHALLENGE}")[0] == "interpreted"
    monkeypatch.setenv("SOUNDPROOF_NATIVE", "0")
    assert gauge_once(root) == ("interpreted", "1", INITIALIZERS)
    assert not warnings(caplog)
    assert "Compiling" not in capsys.readouterr().err


def test_huge_pages_give_the_same_verdicts(root, monkeypatch):
    monkeypatch.delenv("SOUNDPROOF_HUGE_PAGES")
    assert gauge_once(root) == ("native", "1", INITIALIZERS)


def test_by_default_the_first_attempt_is_native_already(root, monkeypatch):
    monkeypatch.delenv("SOUNDPROOF_NATIVE")
    monkeypatch.setattr(native, "_WORTHWHILE_SOURCE", 1)
    with Grading(root) as grade:
        assert gauge(grade)[0] == "native"
        # The library is the project's, so an attempt's own imports do not change how its tactics run.
        added = "import Gauge\ntheorem goal : True := by gauge"
        assert "|native|" in grade("theorem goal : True := sorry", added, allowed_imports=["Gauge"]).message


def test_a_filled_cache_serves_a_copy_of_the_project_elsewhere(root, cache, tmp_path, monkeypatch, capsys):
    assert CliRunner().invoke(app, ["warm", "--project", str(root)]).exit_code == 0
    shipped = shutil.copytree(
        cache, tmp_path / "shipped", symlinks=True, ignore=shutil.ignore_patterns("objects")
    )
    for module in (library, native):
        monkeypatch.setattr(module, "cache_location", lambda: shipped)
    assert gauge_once(shutil.copytree(root, tmp_path / "elsewhere"))[0] == "native"
    assert "Compiling" not in capsys.readouterr().err


def test_without_hashes_in_the_trace_the_dates_decide(root):
    for trace in root.rglob("*.trace"):
        trace.write_text('{"log": [], "depHash": "1"}')
    os.utime(c_file := root / ".lake/build/ir/Gauge/Base.c", (0, 0))
    assert gauge_once(root)[0] == "interpreted"
    c_file.touch()
    assert gauge_once(root)[0] == "native"


def test_a_rebuild_is_picked_up_and_stale_c_is_never_used(root, caplog):
    assert gauge_once(root)[:2] == ("native", "1")
    source, c_file = root / "Gauge/Base.lean", root / ".lake/build/ir/Gauge/Base.c"
    old = c_file.read_bytes()
    source.write_text(source.read_text().replace('"1"', '"2"'))
    build(root)
    new = c_file.read_bytes()

    c_file.write_bytes(old)
    assert gauge_once(root) == ("interpreted", "2", INITIALIZERS)
    c_file.unlink()
    assert gauge_once(root) == ("interpreted", "2", INITIALIZERS)
    assert ["such as Gauge.Base, have no C file" in each for each in warnings(caplog)] == [True, True]
    finding = _examine_native(load_project(root))
    assert (finding["ok"], finding["c_files"]) == (False, finding["modules"] - 1)

    c_file.write_bytes(new)
    assert gauge_once(root) == ("native", "2", INITIALIZERS)


@pytest.mark.parametrize(
    ("compiler", "cause"),
    [
        ("echo out of ink; exit 1", "out of ink"),
        ('while [ "$1" != -o ]; do shift; done; echo junk > "$2"', "does not load"),
    ],
    ids=["compile", "load"],
)
def test_a_failure_falls_back_with_one_warning(root, tmp_path, monkeypatch, caplog, compiler, cause):
    program = tmp_path / "cc"
    program.write_text(f"#!/bin/sh\n{compiler}\n")
    program.chmod(0o755)
    rig.worker()
    monkeypatch.setenv("LEAN_CC", str(program))
    assert gauge_once(root) == ("interpreted", "1", INITIALIZERS)
    (warning,) = warnings(caplog)
    assert "stay interpreted" in warning and cause in warning


def test_closing_ends_a_compile(root, tmp_path, monkeypatch, caplog):
    program, pid = tmp_path / "cc", tmp_path / "pid"
    program.write_text(f"#!/bin/sh\necho $$ > {pid}.$$; mv {pid}.$$ {pid}; exec sleep 1000\n")
    program.chmod(0o755)
    rig.worker()
    monkeypatch.setenv("LEAN_CC", str(program))
    with Engine([rig.task(challenge=CHALLENGE)], project=root) as engine:
        engine.submit(rig.attempt("by settle"))
        rig.wait_for(pid.exists)
    rig.wait_for(lambda: not rig.is_running(int(pid.read_text())))
    assert not warnings(caplog)


def test_what_does_not_fit_the_bound_stays_interpreted(root, monkeypatch):
    monkeypatch.setattr(choose, "MAX_SOURCE", (root / ".lake/build/ir/Gauge.c").stat().st_size)
    assert gauge_once(root)[0] == "interpreted"


def test_an_unknown_setting_is_refused(monkeypatch):
    monkeypatch.setenv("SOUNDPROOF_NATIVE", "yes")
    with pytest.raises(InputError, match="SOUNDPROOF_NATIVE must be 0, 1 or auto"):
        starter.setting("NATIVE")
