"""Submissions of several files, and files with odd line ends, through the commands, on real Lean."""

import json

from fake_engine import read_jsonl, write_jsonl
from serving import Server, write_tasks
from typer.testing import CliRunner

from soundproof import load_tasks
from soundproof.cli import app

GOAL = "theorem goal (n : Nat) : n + 0 = n := "
TASK = {"id": "t", "kind": "lean", "challenge": f"{GOAL}sorry"}


def row(proof):
    return {"task_id": "t", "proof": "import Submission.A", "files": {"Submission/A.lean": GOAL + proof}}


def run(*arguments, status=0):
    result = CliRunner().invoke(app, list(map(str, arguments)))
    assert result.exit_code == status, result.output
    return result.output


def test_the_server_tells_attempts_apart_by_their_files(tmp_path):
    odd = [7, {"../A.lean": ""}, {"Submission/A.lean": "\ud800"}, {"Submission/\ud800.lean": ""}]
    rows = [row("rfl"), row("sorry"), *(row("rfl") | {"files": files} for files in odd)]
    with Server(write_tasks(tmp_path, [TASK]), "--workers", 1) as server:
        reply = server.http.post(
            "/v1/grade", content=json.dumps({"attempts": rows}), headers={"Content-Type": "application/json"}
        )
    found = [(verdict["reward"], verdict.get("reason")) for verdict in reply.json()["verdicts"]]
    assert found == [(1, None), (0, "sorry"), *[(0, "bad_submission")] * len(odd)]


def test_a_resumed_run_notices_a_changed_module(tmp_path):
    tasks, attempts, out = write_tasks(tmp_path, [TASK]), tmp_path / "attempts.jsonl", tmp_path / "out.jsonl"

    def grade(*proofs, status=0):
        write_jsonl(attempts, list(map(row, proofs)))
        return run("grade", tasks, attempts, "--out", out, "--workers", 1, status=status)

    grade("rfl")
    first = read_jsonl(out)
    assert "another attempt" in grade("sorry", status=2)
    grade("rfl", "sorry")
    assert read_jsonl(out)[:1] == first
    assert [verdict["reward"] for verdict in read_jsonl(out)] == [1, 0]


def test_an_imported_proof_of_several_modules_is_validated(tmp_path):
    config = {"challenge_module": "C", "solution_module": "Lib.Main", "theorem_names": ["goal"]}
    files = {"C.lean": TASK["challenge"], "C.json": json.dumps(config), "Lib/Main.lean": "import Lib.A"}
    (tmp_path / "repo/Lib").mkdir(parents=True)
    for name, text in (files | {"Lib/A.lean": f"{GOAL}rfl"}).items():
        (tmp_path / "repo" / name).write_text(text)
    run("tasks", "import", tmp_path / "repo", "--out", tmp_path / "tasks.jsonl")
    run("tasks", "validate", tmp_path / "tasks.jsonl", "--out", tmp_path / "kept.jsonl")
    (task,) = load_tasks(tmp_path / "kept.jsonl")
    assert "verified" in task.metadata["validation"].values()
    assert task.limits.timeout >= 2000 * 10 and task.limits.disk_mb >= 2000 * 5
    assert task.limits.file_count > 2000


def test_lines_may_end_in_a_carriage_return_alone(tmp_path):
    (tmp_path / "work/Submission").mkdir(parents=True)
    files = {
        "Challenge.lean": f"-- A goal.\nimport Init\n{GOAL}by\n  sorry\n",
        "Solution.lean": f"-- A proof.\n{GOAL}by\n  rfl\n",
        "work/Submission.lean": "-- The root.\nimport Submission.A\n",
        "work/Submission/A.lean": f"-- A module.\n{GOAL}by\n  rfl\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text, newline="\r")
    for solution in ("Solution.lean", "work"):
        run("check", tmp_path / "Challenge.lean", tmp_path / solution)
