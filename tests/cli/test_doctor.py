import json
import shutil
from pathlib import Path
from unittest.mock import Mock

import lean_rig as rig
import pytest
from typer.testing import CliRunner

from soundproof.cli import app
from soundproof.core.errors import SetupError
from soundproof.core.reason import Reason
from soundproof.kernel import conformance, trial
from soundproof.kernel.outcome import Failed, Proved
from soundproof.lean import advisories, build, landlock, sandbox, toolchain
from soundproof.lean.advisories import Advisory
from soundproof.lean.install import MANAGED_VERSION


@pytest.fixture(autouse=True)
def lean_is_set_up():
    rig.worker()


def doctor(*arguments):
    return CliRunner().invoke(app, ["doctor", *map(str, arguments)])


def findings(status, *arguments):
    result = doctor("--json", *arguments)
    assert result.exit_code == status, result.output
    report = json.loads(result.stdout)
    assert report["ok"] is (status == 0)
    return report


def test_a_working_machine():
    report, lean = findings(0), rig.project().toolchain
    facts = {"ok": True, "version": lean.version, "origin": lean.origin, "prefix": str(lean.prefix)}
    assert facts.items() <= report["toolchain"].items()
    assert rig.worker().is_relative_to(report["cache"]["path"])
    assert report["worker"]["detail"] == str(rig.worker())
    works = {mode: rig.mode_faults()[mode] is None for mode in ("landlock", "namespaces", "user")}
    assert {mode: check["ok"] for mode, check in report["sandbox"].items()} == works
    assert report["mode"] == ("landlock" if works["landlock"] else "namespaces")
    bugs = advisories.known_bugs(lean.version_tuple, prerelease=lean.prerelease)
    assert [bug["reference"] for bug in report["known_bugs"]] == [bug.reference for bug in bugs]


def test_the_text_gives_each_bug_with_its_advice(monkeypatch):
    bugs = (Advisory("[red]Open[/red]", "ref#1", (99, 0, 0)), Advisory("Mended", "ref#2", (4, 0, 0)))
    monkeypatch.setattr(advisories, "ADVISORIES", bugs)
    result = doctor()
    assert result.exit_code == 0
    assert f"Lean {rig.project().toolchain.version}" in result.stdout
    assert "[red]Open[/red] (ref#1).\n  Use Lean 99.0.0 or later" in result.stdout
    assert "Mended" not in result.stdout
    assert result.stdout.endswith("Lean proofs can be graded here.\n")


def test_without_landlock_it_says_what_would_be_used(monkeypatch):
    fallback = rig.mode_faults()["namespaces"] is None
    monkeypatch.setattr(landlock, "version", lambda: 0)
    report = findings(0 if fallback else 3)
    assert report["mode"] == ("namespaces" if fallback else None)
    assert not report["sandbox"]["landlock"]["ok"]
    assert "5.13" in report["sandbox"]["landlock"]["advice"]


def test_modes_are_really_tried(monkeypatch):
    monkeypatch.setattr(sandbox, "_LAYERS", dict.fromkeys(sandbox._LAYERS, 0))
    report = findings(3)
    assert report["mode"] is None
    assert all(check["advice"] and not check["ok"] for check in report["sandbox"].values())
    assert "does not stop: read" in report["sandbox"]["namespaces"]["detail"]
    assert "--sandbox user" in report["grading"]["advice"]


@pytest.mark.parametrize(
    "outcome", [Proved(Mock()), Failed(Reason.KERNEL_REJECTED, "")], ids=["accepts all", "rejects all"]
)
def test_a_grader_that_gives_wrong_verdicts_fails(monkeypatch, outcome):
    monkeypatch.setattr(trial.Trial, "run", lambda *_: outcome)
    assert "the test proof" in findings(3)["grading"]["detail"]


def test_the_full_check_tells_a_wrong_verdict_from_a_case_for_another_lean(monkeypatch, tmp_path):
    for name in ("right", "wrong-accept", "other-lean"):
        shutil.copytree(conformance.CASES / "plain", tmp_path / name)
    (tmp_path / "wrong-accept/expected.json").write_text('{"status": "rejected", "reasons": ["sorry"]}')
    (tmp_path / "other-lean/Solution.lean").write_text("theorem goal : True := Nat.nameFromAnotherVersion")
    monkeypatch.setattr(conformance, "CASES", tmp_path)
    found = findings(3, "--full")["conformance"]
    assert (found["passed"], found["skipped"]) == (1, ["other-lean"])
    assert found["failed"] == {"wrong-accept": "expected sorry, got accepted."}


def test_a_worker_that_does_not_build_or_start(monkeypatch):
    def fail(_):
        raise SetupError("The grader does not compile:\nno such compiler")

    monkeypatch.setattr(build, "worker_program", fail)
    result = doctor()
    assert result.exit_code == 3
    assert all(words in result.stdout for words in ("no such compiler", "leanc", "not tried", "cannot be"))
    monkeypatch.setattr(build, "worker_program", lambda _: Path("/bin/false"))
    assert "does not start" in findings(3)["worker"]["detail"]


@pytest.fixture
def no_lean(tmp_path, monkeypatch):
    for name in ("PATH", "ELAN_HOME", "SOUNDPROOF_CACHE"):
        monkeypatch.setenv(name, str(tmp_path / "empty"))
    monkeypatch.setattr(toolchain, "install_lean", lambda: pytest.fail("doctor must not install Lean"))
    return tmp_path / "empty"


@pytest.mark.parametrize("pinned", [False, True])
def test_it_installs_nothing_and_says_how_to(no_lean, tmp_path, pinned):
    (tmp_path / "lakefile.toml").write_text('name = "p"\n')
    (tmp_path / "lean-toolchain").write_text(f"leanprover/lean4:v{MANAGED_VERSION}\n")
    arguments = ["--project", tmp_path] if pinned else []
    report = findings(3, *arguments)
    assert "`soundproof demo` installs it" in report["toolchain"]["detail"]
    assert report["worker"] is report["grading"] is report["known_bugs"] is None
    assert "`soundproof demo` installs it" in doctor(*arguments).stdout
    assert report["cache"]["ok"]
    assert not no_lean.exists()


def test_a_cache_that_cannot_be_written_to(no_lean):
    no_lean.write_text("a file")
    cache = findings(3)["cache"]
    assert not cache["ok"]
    assert "SOUNDPROOF_CACHE" in cache["advice"]


def test_a_bad_project_is_bad_input(tmp_path):
    for folder, cause in ((tmp_path / "nowhere", "is not a folder"), (tmp_path, "is not a Lake project")):
        result = doctor("--project", folder)
        assert result.exit_code == 2
        assert cause in result.stderr
