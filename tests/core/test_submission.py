"""Submissions of several files on their way in: folders, rows and the engine's keys."""

import json
import os

import pytest

from soundproof import Attempt, Engine, Limits, Task
from soundproof.core.submission import BadSubmission, read_submission
from soundproof.rows import read_values

TASK = Task(id="t", kind="lean", challenge="theorem t : 1 < 2 := sorry")
ROOT, PATH = "import Submission.A", "Submission/A.lean"
GOOD = {PATH: "theorem t : 1 < 2 := by omega"}
BAD_FILES = [
    *(7, True, "{", ["a"], [[1, 2, 3]], [[[], "x"]], {PATH: 1}, {PATH: {"a": "b"}}, {PATH: "\udcff"}),
    *({path: ""} for path in ("", "/Submission/A.lean", "Submission/../A.lean", "Submission.lean")),
    *({path: ""} for path in ("Submission/A.olean", "Submission/a\nb.lean", "Submission/\udcff.lean")),
]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "Submission").mkdir()
    (tmp_path / "Submission.lean").write_text(ROOT)
    (tmp_path / PATH).write_text(GOOD[PATH], encoding="utf-8-sig")
    (tmp_path / "Submission/notes.bin").write_bytes(b"\xff")
    return tmp_path


def test_a_folder_reads_as_an_attempt(folder):
    assert read_submission(folder, "t", Limits()) == Attempt(task_id="t", proof=ROOT, files=GOOD)


@pytest.mark.parametrize(
    ("spoil", "reason", "words"),
    [
        (lambda f: (f / "Submission.lean").unlink(), "bad_submission", "no Submission.lean"),
        (lambda f: (f / "Submission/B.lean").symlink_to(f / PATH), "bad_submission", "B.lean is a link"),
        (lambda f: (f / "Submission/Up").symlink_to(f), "bad_submission", "Up is a link"),
        (lambda f: os.mkfifo(f / "Submission/B.lean"), "bad_submission", "not a regular file"),
        (lambda f: (f / "Submission/a\nb.lean").touch(), "bad_submission", "not a plain path"),
        (lambda f: (f / PATH).write_bytes(b"\xff"), "bad_submission", "A.lean is not UTF-8"),
        (lambda f: os.truncate(f / PATH, 2**20 + 1), "resource_limit", "larger than 1 MB"),
        (lambda f: os.truncate(f / PATH, 2**20), "resource_limit", "1 MB in all"),
        (lambda f: (f / "Submission/B.lean").touch(), "resource_limit", "more than 2 files"),
    ],
)
def test_a_bad_folder(folder, spoil, reason, words):
    spoil(folder)
    with pytest.raises(BadSubmission, match=words) as caught:
        read_submission(folder, "t", Limits(file_count=2, file_mb=1, files_mb=1))
    assert caught.value.reason == reason


def test_rows_are_told_apart_by_their_files_and_bad_files_score_zero(tmp_path):
    values = [GOOD, {PATH: TASK.challenge}, json.dumps(GOOD), *BAD_FILES]
    rows = tmp_path / "attempts.jsonl"
    rows.write_text("".join(json.dumps({"task_id": "t", "proof": ROOT, "files": v}) + "\n" for v in values))
    with Engine([TASK]) as engine:
        good, cheat, twin, *bad = engine.grade_many(row.value for row in read_values(rows, Attempt))
    assert (good.reward, cheat.reason, twin.reward, twin.cached) == (1, "sorry", 1, True)
    assert good.digest == twin.digest != cheat.digest
    assert [(each.reward, each.reason) for each in bad] == [(0, "bad_submission")] * len(BAD_FILES)
