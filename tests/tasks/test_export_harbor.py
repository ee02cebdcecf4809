"""What an export holds, and what it leaves alone."""

import json
import re
import subprocess
import sys
import tomllib
from importlib.metadata import version as version_of

import lean_rig as rig
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from soundproof import HarborSettings, InputError, Judge, Task, export_harbor, load_tasks, write_values
from soundproof.cli import app
from soundproof.lean.build import SOURCES
from soundproof.lean.install import MANAGED_COMMIT, MANAGED_VERSION
from soundproof.lean.tools import run_tool
from soundproof.tasks.harbor.manifest import safe_name

CHALLENGE = "theorem goal : True := sorry\n"


def lean(task_id="a", **fields):
    return Task(**{"id": task_id, "kind": "lean", "challenge": CHALLENGE} | fields)


def files(root):
    return {str(path.relative_to(root)): path.read_bytes() for path in root.rglob("*") if path.is_file()}


def config(out, name="a"):
    return tomllib.loads((out / "tasks" / name / "task.toml").read_text())


def test_a_submission_within_its_limits_cannot_fill_the_verifiers_disk(tmp_path):
    export_harbor([lean(limits={"disk_mb": 10240, "handover_mb": 4000})], tmp_path)
    assert config(tmp_path)["verifier"]["environment"]["storage_mb"] > 10240 + 4000 + 768
    assert config(tmp_path)["environment"]["storage_mb"] == 10240


def test_the_same_tasks_give_the_same_bytes_and_no_answer_reaches_the_agent(tmp_path):
    tasks = load_tasks("starter") + load_tasks("olympiad")
    export_harbor(tasks, tmp_path / "one")
    export_harbor(reversed(tasks), tmp_path / "two")
    exported = files(tmp_path / "one")
    assert exported == files(tmp_path / "two")
    shown = re.compile(r"image/|README|manifest|tasks/[^/]+/(environment/|instruction|task\.toml)")
    seen = b"".join(data for path, data in exported.items() if shown.match(path)).decode(errors="replace")
    for secret in (text for task in tasks for text in (task.reference, task.rubric) if text):
        assert secret.strip()[-200:] not in seen
    assert not [path for path in exported if re.search("starter/(lean|prose)/", path)]
    assert not [path for path, data in exported.items() if str(tmp_path).encode() in data]


def test_the_package_in_the_image_runs(tmp_path):
    export_harbor([lean()], tmp_path)
    code = "import soundproof.tasks.harbor.verify as v, soundproof.cli; print(v.__file__)"
    ran = subprocess.run(
        [sys.executable, "-Bc", code], cwd=tmp_path / "image/soundproof", capture_output=True
    )
    assert ran.stdout.decode().startswith(str(tmp_path)), ran.stderr


def test_the_image_holds_the_whole_worker_and_pins_its_packages(tmp_path):
    export_harbor([lean()], tmp_path)
    assert files(tmp_path / "image/soundproof/soundproof/lean/Worker") == files(SOURCES)
    pins = dict(
        line.split("==") for line in (tmp_path / "image/soundproof/constraints.txt").read_text().split()
    )
    assert all(pins[name] == version_of(name) for name in ("pydantic", "pydantic-core", "numpy"))
    assert "pytest" not in pins
    assert (
        "--constraint /opt/soundproof/source/constraints.txt" in (tmp_path / "image/Dockerfile").read_text()
    )


def lake_project(root, version, commit=None, packages=()):
    """With `commit`, it has been built by a Lean that writes that in its files."""
    (root / ".lake/build/lib/lean").mkdir(parents=True)
    (root / "lakefile.toml").write_text('name = "p"\n')
    (root / "lake-manifest.json").write_text(json.dumps({"packages": packages}))
    if version:
        (root / "lean-toolchain").write_text(f"leanprover/lean4:v{version}\r\n", encoding="utf-8-sig")
    if commit is not None:
        header = "olean\x02\x01" + (version or "4.34.1").ljust(33, "\0") + commit.ljust(40, "\0")
        (root / ".lake/build/lib/lean/P.olean").write_text(header)
    return root


MATHLIB = {"name": "mathlib", "type": "git"}


@pytest.mark.parametrize(
    ("version", "commit", "packages", "official"),
    [
        (MANAGED_VERSION, MANAGED_COMMIT, [], None),
        (MANAGED_VERSION, "c0" * 20, [], MANAGED_VERSION),
        (MANAGED_VERSION, None, [], MANAGED_VERSION),
        (MANAGED_VERSION, MANAGED_COMMIT, [MATHLIB], MANAGED_VERSION),
        ("4.19.0", MANAGED_COMMIT, [], "4.19.0"),
        (None, "c0" * 20, [], "4.34.1"),
        (None, None, [], None),
    ],
)
def test_the_image_has_the_lean_that_built_the_libraries(tmp_path, version, commit, packages, official):
    export_harbor([lean()], tmp_path / "out", project=lake_project(tmp_path / "p", version, commit, packages))
    steps = (tmp_path / "out/image/Dockerfile").read_text()
    assert re.findall(r"elan default leanprover/lean4:v(\S+)", steps) == ([official] if official else [])
    assert ("install_lean" in steps, "cache get" in steps) == (not official, bool(packages))
    assert 'RUN ["soundproof", "warm", "--project", "/opt/project"]' in steps


def test_what_the_managed_lean_really_built_gets_the_managed_lean(tmp_path):
    toolchain, project = rig.project().toolchain, lake_project(tmp_path / "p", MANAGED_VERSION)
    (project / "P.lean").write_text("def one := 1\n")
    command = [toolchain.lean, "P.lean", "-o", ".lake/build/lib/lean/P.olean"]
    assert run_tool(command, cwd=project, env=toolchain.environment()).returncode == 0
    export_harbor([lean()], tmp_path / "out", project=project)
    from_conda = (toolchain.prefix / "conda-meta").is_dir() and toolchain.version == MANAGED_VERSION
    assert ("install_lean" in (tmp_path / "out/image/Dockerfile").read_text()) is from_conda


def test_a_dependency_beside_the_project_keeps_its_place(tmp_path):
    beside = {"name": "mathlib", "type": "path", "dir": "../mathlib"}
    lake_project(tmp_path / "mathlib", MANAGED_VERSION, MANAGED_COMMIT)
    project = lake_project(tmp_path / "p", MANAGED_VERSION, None, [beside])
    export_harbor([lean()], tmp_path / "out", project=project)
    assert {"mathlib/lakefile.toml", "root/lakefile.toml"} < set(files(tmp_path / "out/image/project"))
    steps = (tmp_path / "out/image/Dockerfile").read_text()
    assert "WORKDIR /opt/project/root\n" in steps and "install_lean" in steps and "cache get" not in steps
    around = lake_project(tmp_path / "q", MANAGED_VERSION, None, [beside | {"dir": ".."}])
    with pytest.raises(InputError, match="cannot go into the image"):
        export_harbor([lean()], tmp_path / "out", project=around)


@pytest.mark.parametrize(
    ("version", "asked", "several"),
    [("4.19.0", None, False), ("4.34.1", None, True), ("4.34.1", False, False)],
)
def test_modules_are_invited_only_where_they_can_be_graded(tmp_path, version, asked, several):
    project, out = lake_project(tmp_path / "p", version), tmp_path / "out"
    (project / "Answer.lean").write_text("import Helper\ntheorem goal : True := helper\n")
    (project / "Helper.lean").write_text("theorem helper : True := trivial\n")
    tasks = [lean(), lean("b", reference_source={"module": "Answer", "checkout": str(project)})]
    result = export_harbor(tasks, out, HarborSettings(several_files=asked), project=project)
    assert ("/workspace/Submission" in config(out)["artifacts"]) is several
    assert ("split into modules" in (out / "tasks/a/instruction.md").read_text()) is several
    assert ("--several-files" in (out / "image/Dockerfile").read_text()) is several
    assert list(result.failed) == ([] if several else ["b"])


def test_secrets_lie_only_where_they_are_needed(tmp_path):
    holes = {"x": {"expected": "SECRET1"}, "y": {"literal": True, "expected": "SECRET1"}}
    metadata = {"answer": "SECRET2", "repository": "https://SECRET2@localhost/r"}
    tasks = [
        lean(definition_names=("x", "y"), hole_constraints=holes, reference="SECRET3", metadata=metadata),
        Task(id="b", kind="informal", problem="Why?", rubric="SECRET1", reference="SECRET3"),
    ]
    export_harbor(tasks, tmp_path)
    exported = files(tmp_path)
    holders = [sorted(p for p, data in exported.items() if b"SECRET%d" % n in data) for n in (1, 2, 3)]
    assert holders == [
        ["tasks/a/tests/task.json", "tasks/b/tests/task.json"],
        [],
        ["tasks/a/solution/Submission.lean", "tasks/b/solution/proof.md"],
    ]
    public = json.loads(exported["tasks/a/environment/task.json"])
    assert public["task"]["hole_constraints"] == {"x": {"anything": True}, "y": {"literal": True}}
    with pytest.raises(ValueError, match="never exported"):
        HarborSettings(judge=Judge(api_key="sk-1"))


def test_sandboxes_networks_and_times(tmp_path):
    tasks = [lean(), lean("big", limits={"memory_mb": 9000}), Task(id="b", kind="informal", problem="Why?")]
    export_harbor(tasks, tmp_path)
    formal, prose = config(tmp_path), config(tmp_path, "b")
    assert formal["artifacts"] == ["/workspace/Submission.lean", "/workspace/Submission"]
    assert prose["artifacts"] == ["/workspace/proof.md"]
    assert [formal["environment"][key] for key in ("cpus", "memory_mb", "storage_mb")] == [4, 8192, 10240]
    assert config(tmp_path, "big")["verifier"]["environment"]["memory_mb"] > 9000
    assert prose["verifier"]["env"]["CHAT_API_KEY"] == "${CHAT_API_KEY:-}"
    for name, each, network in (("a", formal, "no-network"), ("b", prose, "public")):
        assert each["environment"]["network_mode"] == "no-network"
        assert each["verifier"]["environment"]["network_mode"] == network
        assert "docker_image" not in each["verifier"]["environment"]
        grading = json.loads((tmp_path / "tasks" / name / "tests/task.json").read_text())["grading"]
        assert grading["setup_seconds"] + grading["grade_seconds"] < each["verifier"]["timeout_sec"]
        assert "none" not in grading["sandboxes"]


def test_names_are_safe_and_distinct():
    ids = ["a", "A", "a/", "../a", ".", "con", "ℕ", "é", "x" * 300, "x" * 301, "a b", "a-b", safe_name("A")]
    names = [safe_name(each) for each in ids]
    assert len(set(names)) == len(ids)
    assert all(re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,63}", name) for name in names)
    assert names[:2] == ["a", "a-559aead082"] and "con" not in names


def test_odd_text_stays_text(tmp_path):
    odd = 'x"""\n[agent]\n$(touch y) `z` | <script> \\ \x00 {limits}'
    task = lean(odd, challenge=f"/- ```\n{odd} -/\n{CHALLENGE}", metadata={"licence": odd, "subject": odd})
    result = export_harbor([task, lean("broken", challenge="\ud800"), lean()], tmp_path)
    assert list(result.failed) == ["broken"]
    folder = tmp_path / "tasks" / result.names[odd]
    assert config(tmp_path, folder.name)["metadata"]["id"] == odd
    assert f"````lean\n{task.challenge}````" in (folder / "instruction.md").read_text()
    assert (folder / "tests/test.sh").read_text() == (tmp_path / "tasks/a/tests/test.sh").read_text()
    assert "\\| \\<script\\>" in (tmp_path / "README.md").read_text()


def test_exporting_again_removes_stale_tasks_and_nothing_else(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="not an earlier export"):
        export_harbor([lean()], tmp_path)
    out = tmp_path / "out"
    export_harbor([lean(), lean("b")], out)
    (out / "results.txt").write_text("mine")
    export_harbor([lean()], out)
    assert [path.name for path in (out / "tasks").iterdir()] == ["a"]
    before = files(out)
    assert before["results.txt"] == b"mine"
    with pytest.raises(InputError, match="no task to export"):
        export_harbor([lean(reference_source={"module": "Gone"})], out)
    assert files(out) == before
    (out / "tasks/a/notes.txt").write_text("mine")
    with pytest.raises(InputError, match=r"notes\.txt"):
        export_harbor([lean("c")], out)
    assert files(out) == before | {"tasks/a/notes.txt": b"mine"}


def test_the_image_gets_what_tasks_import_and_the_card_admits_the_rest(tmp_path):
    project = tmp_path / "project"
    (project / "src/P").mkdir(parents=True)
    (project / "lakefile.toml").write_text('name = "p"\n[[lean_lib]]\nname = "P"\nsrcDir = "src"\n')
    for name, imported in {"A": "Dep.One", "B": "P.A", "C": "P.B", "Answer": "Dep.Two"}.items():
        (project / f"src/P/{name}.lean").write_text(f"import {imported}\n")
    tasks = [
        lean("in-b", context="import P.A\n", metadata={"module": "P.B"}),
        lean("in-c", context="import P.B\n", metadata={"module": "P.C"}),
        lean("in-std", metadata={"module": "Std.Data.HashMap.Lemmas"}),
        lean("posed", reference_source={"module": "P.Answer", "root": "src", "checkout": str(project)}),
    ]
    out = tmp_path / "out"
    by_default = export_harbor(tasks, out, project=project)
    assert (sorted(by_default.names), sorted(by_default.failed)) == (["in-c", "posed"], ["in-b", "in-std"])
    export_harbor(tasks, out, HarborSettings(keep_exposed=True), project=project)
    assert sorted(files(out / "image/project")) == ["lakefile.toml", "src/P/A.lean", "src/P/B.lean"]
    assert (out / "image/modules.txt").read_text().split() == ["+Dep.One", "+Dep.Two", "+P.A", "+P.B"]
    manifest = pq.read_table(out / "manifest.parquet").to_pydict()
    assert manifest["original_in_image"] == [True, False, True, False]
    assert "can read the original proof of 2 of these tasks" in (out / "README.md").read_text()
    assert any("--project" in warning for warning in export_harbor(tasks, out).warnings)


def test_the_command_publishes_validation_and_sources(tmp_path):
    validation = {"status": "verified", "oracle_result": 1.0, "oracle_grade_seconds": 0.25, "flags": ["easy"]}
    metadata = {"validation": validation, "public_since": "2020-02-03", "citation": "@misc{p}"}
    metadata |= {"licence": "MIT", "licence_text": "Copyright P", "fixed_definitions": ["f"]}
    kept, out = tmp_path / "kept.jsonl", tmp_path / "out"
    write_values(kept, [lean(metadata=metadata)])
    kept.write_text(kept.read_text() + '{"id": "half"}\n')
    (tmp_path / "kept.left-out.jsonl").write_text('{"id": "z", "cause": "memory", "detail": "9 GB"}\n')
    command = ["tasks", "export-harbor", str(kept), "--out", str(out), "--cpus", "2"]
    ran = CliRunner().invoke(app, command)
    assert ran.exit_code == 2 and "row 2" in ran.output
    card, task = (out / "README.md").read_text(), config(out)
    for line in ("| kept: verified | 1 |", "| z | memory | 9 GB |", "| 2020-02-03 | 1 |", "    @misc{p}"):
        assert line in card
    assert (out / "licences/mit.txt").read_text() == "Copyright P"
    wanted = {"oracle_result": 1.0, "oracle_grade_seconds": 0.25, "fixed_definitions": ["f"]}
    assert task["metadata"] | wanted == task["metadata"] and task["environment"]["cpus"] == 2
    [dataset] = json.loads((out / "registry.json").read_text())
    assert (dataset["name"], dataset["tasks"]) == ("kept", [{"name": "a", "path": "tasks/a"}])
    ran = CliRunner().invoke(app, [*command, "--sandbox", "none"])
    assert ran.exit_code == 2 and "sandbox" in ran.output
