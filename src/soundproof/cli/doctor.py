"""`soundproof doctor`: whether this machine can grade Lean proofs, and what to do if it cannot."""

from __future__ import annotations

import json
import os
from collections.abc import Container
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from soundproof.cli import options
from soundproof.cli.output import say
from soundproof.core.errors import SetupError
from soundproof.core.task import Attempt, Task

if TYPE_CHECKING:
    from soundproof.lean.project import Project
    from soundproof.lean.sandbox import Mode
    from soundproof.lean.toolchain import Toolchain

_TO_ENABLE: dict[Mode, str] = {
    "landlock": "Use Linux 5.13 or later with `landlock` in the kernel's `lsm=` list, and let a container "
    "make the landlock_* system calls.",
    "namespaces": "Allow unprivileged user namespaces (the sysctls user.max_user_namespaces and "
    "kernel.apparmor_restrict_unprivileged_userns), and let a container call unshare.",
    "user": "Run as root, in a throwaway container. This mode is used only with `--sandbox user`.",
}
_TASK = Task(id="doctor", kind="lean", challenge="theorem goal (n : Nat) : 0 + n = n := sorry")
_EXPECTED = {"by omega": None, "by sorry": "sorry"}


@dataclass(frozen=True)
class Check:
    """One thing that was tried. `advice` says what to do when it is not `ok`."""

    ok: bool
    detail: str
    advice: str = ""


def doctor(
    project: options.Project = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the findings as JSON.")] = False,
    full: Annotated[
        bool, typer.Option("--full", help="Also grade the conformance cases: proofs and known cheats.")
    ] = False,
) -> None:
    """Test the toolchain and the sandbox. Exits 0 if proofs can be graded here and 3 if not."""
    report = examine(project, full=full)
    say(json.dumps(report, indent=2) if as_json else _describe(report))
    raise typer.Exit(0 if report["ok"] else 3)


def examine(directory: Path | None, *, full: bool = False) -> dict[str, Any]:
    """The findings as JSON data. A step that an earlier failure kept from being tried is `None`."""
    report: dict[str, Any] = {"ok": False}
    report |= dict.fromkeys(("toolchain", "cache", "worker", "sandbox", "mode", "grading", "known_bugs"))
    report |= dict.fromkeys(("native", "tools", *["conformance"] * full))
    try:
        project = _load_without_installing(directory)
    except SetupError as error:
        advice = "Put Lean 4.15 or later on PATH, or give `--project` a built Lake project."
        report["toolchain"] = asdict(Check(False, str(error), advice))
    else:
        report |= _examine_toolchain(project.toolchain)
        report["native"] = _examine_native(project)
        report |= _examine_worker(project)
        if full and report["ok"]:
            report["conformance"] = _examine_conformance(project, report["mode"], report["tools"]["missing"])
            report["ok"] = report["conformance"]["ok"]
    report["cache"] = _examine_cache()
    return report


def _load_without_installing(directory: Path | None) -> Project:
    from soundproof.lean.project import load_project
    from soundproof.lean.toolchain import find_toolchain

    root = directory and directory.expanduser()
    # A path that is no folder is bad input, which `load_project` says before it looks for Lean.
    if root is None or os.path.isdir(root):  # noqa: PTH112 (never raises)
        find_toolchain(root, install=False)
    return load_project(root)


def _examine_toolchain(toolchain: Toolchain) -> dict[str, Any]:
    from soundproof.lean.advisories import known_bugs

    found = Check(True, f"Lean {toolchain.version} ({toolchain.origin}) at {toolchain.prefix}")
    facts = {"version": toolchain.version, "origin": toolchain.origin, "prefix": str(toolchain.prefix)}
    bugs = known_bugs(toolchain.version_tuple, prerelease=toolchain.prerelease)
    return {
        "toolchain": asdict(found) | facts,
        "known_bugs": [{"title": b.title, "reference": b.reference, "advice": b.advice} for b in bugs],
    }


def _examine_native(project: Project) -> dict[str, Any]:
    """Grading works without native tactics, so this has no bearing on the exit status."""
    from soundproof.lean.native import c_files
    from soundproof.lean.starter import setting

    chosen, files = setting("NATIVE"), c_files(project).values()
    modules, with_c = len(files), sum(file.is_file() for file in files)
    if not project.root:
        check = Check(True, "Lean's own tactics are native already")
    elif chosen == "0":
        check = Check(True, "the project's tactics are interpreted, since SOUNDPROOF_NATIVE is 0")
    else:
        detail = (
            f"{with_c} of {modules} modules have C files\n"
            "Tactics are compiled once, by `soundproof warm` or before the first attempt."
        )
        advice = "Tactics without C files stay interpreted, which is slower. `lake build` makes them."
        check = Check(True, detail) if with_c == modules else Check(False, detail, advice)
    return asdict(check) | {"setting": chosen, "modules": modules, "c_files": with_c}


def _examine_cache() -> dict[str, Any]:
    from soundproof.lean.cache import cache_location

    cache = cache_location()
    nearest = next(each for each in (cache, *cache.parents) if os.path.lexists(each))
    if os.access(f"{nearest}/.", os.W_OK):
        check = Check(True, str(cache))
    else:
        advice = "To build or install anything, set SOUNDPROOF_CACHE to a folder that you can write to."
        check = Check(False, f"{cache} cannot be written to", advice)
    return asdict(check) | {"path": str(cache)}


def _examine_worker(project: Project) -> dict[str, Any]:
    from soundproof.lean.build import worker_program
    from soundproof.lean.selftest import ADVICE, SAFE_MODES, try_modes

    try:
        program = worker_program(project.toolchain)
        faults = try_modes(program, project, list(_TO_ENABLE))
    except (SetupError, OSError) as error:
        advice = "It needs the toolchain's `leanc`, a C compiler for it, and a cache that may hold programs."
        return {"worker": asdict(Check(False, str(error), advice))}
    sandbox = {
        mode: asdict(Check(False, fault, _TO_ENABLE[mode]) if fault else Check(True, "confines an attempt"))
        for mode, fault in faults.items()
    }
    mode = next((each for each in SAFE_MODES if not faults[each]), None)
    grading = _try_grading(project, mode) if mode else Check(False, "no sandbox works by default", ADVICE)
    worker = asdict(Check(True, str(program)))
    found = {"worker": worker, "tools": _examine_tools(program), "sandbox": sandbox, "mode": mode}
    return found | {"ok": grading.ok, "grading": asdict(grading)}


def _examine_tools(program: Path) -> dict[str, Any]:
    """Single files are graded without the optional tools, so this has no bearing on the exit status."""
    from soundproof.lean.build import unavailable_roles
    from soundproof.lean.install import MANAGED_VERSION

    missing = unavailable_roles(program)
    causes = [f"`{role}` is off: {' '.join(cause.splitlines()[:2])}" for role, cause in missing.items()]
    advice = f"Features that need these tools are refused. All of them work with Lean {MANAGED_VERSION}."
    check = (
        Check(False, "\n".join(causes), advice) if missing else Check(True, "every optional tool compiles")
    )
    return asdict(check) | {"missing": missing}


def _examine_conformance(project: Project, mode: Mode, missing_tools: Container[str]) -> dict[str, Any]:
    from soundproof.engine import Engine
    from soundproof.kernel.conformance import conformance_cases

    cases = conformance_cases(project)
    skipped = [case.task.id for case in cases if case.attempt.files and "module" in missing_tools]
    tried, failed = [case for case in cases if case.task.id not in skipped], {}
    say(f"Grading {len(tried)} conformance cases...", err=True)
    with Engine([case.task for case in tried], project=project.root, sandbox=mode) as engine:
        for case, future in [(case, engine.submit(case.attempt)) for case in tried]:
            if mismatch := case.mismatch(verdict := future.result()):
                if case.is_excused(verdict, project):
                    skipped.append(case.task.id)
                else:
                    failed[case.task.id] = mismatch
    passed = len(cases) - len(skipped) - len(failed)
    lines = [f"{passed} cases pass, {len(failed)} fail, and {len(skipped)} do not apply to this Lean"]
    lines += [f"{name}: {mismatch.splitlines()[0]}" for name, mismatch in failed.items()]
    advice = "Do not train on this toolchain's verdicts. Report the output of `doctor --full --json`."
    check = Check(not failed, "\n".join(lines), advice if failed else "")
    return asdict(check) | {"passed": passed, "failed": failed, "skipped": skipped}


def _try_grading(project: Project, mode: Mode) -> Check:
    from contextlib import closing

    from soundproof.core.task import Limits
    from soundproof.kernel.grader import KernelGrader

    advice = "Check that memory, processes and the temporary folder are not used up, and run this again."
    try:
        with closing(KernelGrader(project, Limits(), mode)) as grader:
            for proof, reason in _EXPECTED.items():
                verdict = grader.grade(_TASK, Attempt(task_id=_TASK.id, proof=proof))
                if verdict.reason != reason:
                    got = f"{verdict.status} ({verdict.reason}): {verdict.message}"
                    return Check(False, f"the test proof `{proof}` got {got}", advice)
    except (SetupError, OSError) as error:
        return Check(False, str(error), advice)
    return Check(True, f"a proof is accepted and a `sorry` rejected, in the {mode} sandbox")


def _describe(report: dict[str, Any]) -> str:
    checks = {name: report[name] for name in ("toolchain", "cache", "worker", "tools", "native")}
    checks |= {f"sandbox {mode}": check for mode, check in (report["sandbox"] or {}).items()}
    checks |= {name: report[name] for name in ("grading", "conformance") if name in report}
    lines = []
    for name, check in checks.items():
        if check is None:
            lines.append(f"{'--':4}{name:20}not tried")
            continue
        text = f"{check['detail']}\n{check['advice']}".strip().replace("\n", "\n" + " " * 24)
        lines.append(f"{'ok' if check['ok'] else 'NO':4}{name:20}{text}")
    if (bugs := report["known_bugs"]) is not None:
        lines += ["", f"Known kernel bugs in Lean {report['toolchain']['version']}: {len(bugs) or 'none'}"]
        lines += [f"- {bug['title']} ({bug['reference']}).\n  {bug['advice']}" for bug in bugs]
    return "\n".join([*lines, "", f"Lean proofs {'can' if report['ok'] else 'cannot'} be graded here."])
