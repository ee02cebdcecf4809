import json
from pathlib import Path

import pytest
from fake_engine import make_fake_engine
from typer.testing import CliRunner

from soundproof.cli import app, options
from soundproof.tasks.comparator_config import read_task

CHALLENGE = "def answer : Nat := sorry\ntheorem goal : answer * answer = 144 := sorry\n"
SOLUTION = "def answer : Nat := 12\ntheorem goal : answer * answer = 144 := by decide\n"
CONFIG = {
    "challenge_module": "Challenge",
    "solution_module": "Solution",
    "theorem_names": ["goal"],
    "definition_names": ["answer"],
    "permitted_axioms": ["propext"],
    "enable_nanoda": False,
}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def fake(monkeypatch):
    monkeypatch.setattr(options, "make_engine", make_fake_engine)


def save(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    content = json.dumps(content) if isinstance(content, dict) else content
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def check(*flags, challenge=CHALLENGE, solution=SOLUTION, config=CONFIG):
    for name, content in {"C.lean": challenge, "S.lean": solution, "c.json": config}.items():
        if content is not None:
            save(name, content)
    return CliRunner().invoke(app, ["check", "C.lean", "S.lean", "--config", "c.json", *flags])


def test_a_config_is_comparators_plus_task_fields():
    more = {
        "hole_constraints": {"answer": {"literal": True}},
        "forbidden_imports": ["Key"],
        "enable_nanoda": True,
    }
    config = save("c.json", json.dumps(CONFIG | more).encode("utf-16"))
    task, warnings = read_task(save("C.lean", "\ufeff" + CHALLENGE), Path("S.lean"), config, None)
    assert (task.id, task.challenge) == ("C", CHALLENGE)
    assert (task.theorem_names, task.permitted_axioms) == (("goal",), ("propext",))
    assert task.hole_constraints["answer"].literal
    assert task.forbidden_imports == ("Key", "Challenge", "Solution")
    assert "no second kernel" in warnings[0]


@pytest.mark.parametrize(
    ("solution", "modules"),
    [
        ("project/Lib/Proofs/One.lean", ("Lib.Goal", "Lib.Proofs.One")),
        ("project/src/Built/One.lean", ("Lib.Goal", "Built.One")),
        ("project/Lib/2024-a.lean", ("Lib.Goal", "Lib.«2024-a»")),
        ("link.lean", ("Lib.Goal", "Lib.Linked")),
        ("elsewhere/One.lean", ("Lib.Goal",)),
    ],
)
def test_files_inside_the_project_cannot_be_imported(solution, modules):
    save("project/.lake/build/lib/lean/Built/One.olean", "")
    Path("link.lean").symlink_to(save("project/Lib/Linked.lean", ""))
    task, _ = read_task(save("project/Lib/Goal.lean", CHALLENGE), Path(solution), None, Path("project"))
    assert task.forbidden_imports == modules


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"challenge": None}, "cannot read C.lean"),
        ({"solution": None}, "cannot read S.lean"),
        ({"config": None}, "cannot read c.json"),
        ({"challenge": "\n"}, "C.lean is empty"),
        ({"challenge": b"-- caf\xe9"}, "C.lean holds bytes that are not valid text"),
        ({"config": "{,}"}, "c.json is not valid JSON"),
        ({"config": "[]"}, "c.json must hold a JSON object"),
        ({"config": '{"theorem_names": ["a"], "theorem_names": []}'}, "`theorem_names` is given twice"),
        ({"config": {"allowed_axioms": []}}, "unknown key `allowed_axioms`"),
        ({"config": {"theorem_name": ["a"]}}, "did you mean `theorem_names`?"),
        ({"config": {"theorem_names": "goal"}}, "c.json: `theorem_names`: should be a list"),
        ({"config": {"permitted_axioms": ["sorryAx"]}}, "`sorryAx` cannot be a permitted axiom"),
        ({"config": {"solution_module": 1}}, "`solution_module` must be a module name"),
        ({"config": {"enable_nanoda": "no"}}, "must be true or false"),
    ],
)
def test_bad_input_exits_2(fake, files, cause):
    result = check(**files)
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr


@pytest.mark.parametrize(
    ("solution", "status", "reason"),
    [
        ("ok", 0, None),
        ("ok".encode("utf-16"), 0, None),
        ("no", 1, "compile_error"),
        (b"ok \xff", 1, "compile_error"),
        pytest.param("ok" + " " * 2**20, 1, "resource_limit", id="too-long"),
        ("fault", 3, "grader_fault"),
    ],
)
def test_exit_status_follows_the_verdict(fake, solution, status, reason):
    result = check("--json", solution=solution, config={"limits": {"attempt_mb": 1}, "enable_nanoda": True})
    assert (result.exit_code, json.loads(result.stdout)["reason"]) == (status, reason)
    assert result.stderr.startswith("warning: `enable_nanoda`")


def test_a_message_is_printed_as_plain_text(fake):
    assert check(solution="[/x]\x1b[2J").stdout == "rejected: compile_error\ncannot read [/x]\\x1b[2J\n"


@pytest.mark.parametrize(
    ("files", "status", "first_line"),
    [
        ({}, 0, "accepted"),
        ({"solution": CHALLENGE}, 1, "rejected: sorry"),
        ({"challenge": CHALLENGE + "#check Nope.x\n"}, 3, "error: broken_task"),
    ],
)
def test_with_lean(files, status, first_line):
    result = check(**files)
    assert (result.exit_code, result.stdout.partition("\n")[0]) == (status, first_line), result.output
