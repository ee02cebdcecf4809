"""A project's tactics as native code. A tactic of `tests/native` tells how it is being run."""

import os
import re
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import lean_rig as rig
import pytest
from grading import Grading, expect

from soundproof.cli.doctor import _examine_native
from soundproof.core.errors import InputError
from soundproof.lean.native import choose, library, record, starter
from soundproof.lean.parent import Parent
from soundproof.lean.project import load_project
from soundproof.text.lean import Header, Import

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
    for module in (library, record):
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
    assert _examine_native(load_project(root))["compiled"] == 1

    monkeypatch.delenv("SOUNDPROOF_NATIVE")
    with Grading(root) as grade:
        assert gauge(grade)[0] == "native"
        expect(grade(CHALLENGE, "by sorry"), "sorry")
        assert gauge(grade, f"module\n{CHALLENGE}")[0] == "interpreted"
    monkeypatch.setenv("SOUNDPROOF_NATIVE", "0")
    assert gauge_once(root) == ("interpreted", "1", INITIALIZERS)
    assert not warnings(caplog)
    assert "Compiling" not in capsys.readouterr().err


def test_the_smaller_modules_are_copied_whole_and_within_the_room(root):
    def mapped(room):
        header = Header(imports=(Import(("Gauge",)),))
        parent = Parent.start(rig.worker(), load_project(root), header, bool, resident=True, room=room)
        with closing(parent.process):
            maps = Path(f"/proc/{parent.process.pid}/maps").read_text()
        return set(re.findall(r"(?m)/.*\.(?:olean|ir)\b.*", maps))

    everything, left = mapped(0), mapped(room := 64 * 2**20)
    copied = everything - left
    assert len(copied) > len(everything) / 10
    assert sum(map(os.path.getsize, copied)) < room * 1.1
    # Lean would rewrite a mapped file that points into a copied one.
    for first, later in (".olean", ".olean.server"), (".olean", ".olean.private"), (".ir.sig", ".ir"):
        assert not left & {each.removesuffix(first) + later for each in copied if each.endswith(first)}


def test_copied_modules_give_the_same_verdicts(root, monkeypatch):
    monkeypatch.delenv("SOUNDPROOF_HUGE_PAGES")
    assert gauge_once(root) == ("native", "1", INITIALIZERS)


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
    assert (finding["ok"], finding["c_files"], finding["compiled"]) == (False, finding["modules"] - 1, 0)

    c_file.write_bytes(new)
    assert gauge_once(root) == ("native", "2", INITIALIZERS)


@pytest.mark.parametrize(
    ("compiler", "cause"),
    [
        ("echo out of ink; exit 1", "out of ink"),
        ('while [ "$1" != -o ]; do shift; done; echo junk > "$2"', "importing with the compiled library"),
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


def test_a_library_that_no_longer_loads_falls_back(root, tmp_path, caplog):
    junk, project = tmp_path / "junk.so", load_project(root)
    junk.write_text("junk")
    known = record.Record(str(junk), record.file_state(str(junk)), [], record.build_state(project, []))
    record.save(project, Header(imports=(Import(("Gauge",)),)), known)
    assert gauge_once(root) == ("interpreted", "1", INITIALIZERS)
    (warning,) = warnings(caplog)
    assert "does not load" in warning and "junk.so" in warning


def test_a_long_run_compiles_in_the_background_and_switches(root, cache, monkeypatch):
    monkeypatch.delenv("SOUNDPROOF_NATIVE")
    monkeypatch.setattr(starter, "_WORTHWHILE_SOURCE", 1)
    monkeypatch.setattr(starter, "_WORTHWHILE_USES", 20)
    context = {"context": "import Gauge\ndef one := 1\n"}
    with Grading(root) as grade:
        assert gauge(grade)[0] == "interpreted"
        assert "|interpreted|" in grade("theorem goal : one = 1 := sorry", "by gauge", **context).message
        assert not (cache / "native/libraries").exists()
        deadline = time.monotonic() + 300
        while gauge(grade)[0] != "native":
            assert time.monotonic() < deadline
            time.sleep(0.05)
        assert "|native|" in grade("theorem goal : one = 1 := sorry", "by gauge", **context).message
        expect(grade(CHALLENGE, "by settle"), "accepted")


def test_closing_ends_a_compile(root, tmp_path, monkeypatch, caplog):
    program, pid = tmp_path / "cc", tmp_path / "pid"
    program.write_text(f"#!/bin/sh\necho $$ > {pid}.new; mv {pid}.new {pid}; exec sleep 1000\n")
    program.chmod(0o755)
    rig.worker()
    monkeypatch.setenv("LEAN_CC", str(program))
    monkeypatch.delenv("SOUNDPROOF_NATIVE")
    monkeypatch.setattr(starter, "_WORTHWHILE_SOURCE", 1)
    monkeypatch.setattr(starter, "_WORTHWHILE_USES", 1)
    deadline = time.monotonic() + 300
    with Grading(root) as grade:
        expect(grade(CHALLENGE, "by settle"), "accepted")
        while not pid.exists():
            assert time.monotonic() < deadline
            time.sleep(0.05)
    while os.path.exists(f"/proc/{int(pid.read_text())}/exe"):  # noqa: PTH110 (never raises)
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert not warnings(caplog)


def test_what_does_not_fit_the_bound_stays_interpreted(root, monkeypatch):
    monkeypatch.setattr(choose, "MAX_SOURCE", (root / ".lake/build/ir/Gauge.c").stat().st_size)
    assert gauge_once(root)[0] == "interpreted"


def test_an_unknown_setting_is_refused(monkeypatch):
    monkeypatch.setenv("SOUNDPROOF_NATIVE", "yes")
    with pytest.raises(InputError, match="SOUNDPROOF_NATIVE must be 0, 1 or auto"):
        starter.setting()
