"""The journal's own promises. `grade` and `rollout` test what they build on it."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from soundproof import Attempt, InputError
from soundproof.rows.journal import Journal


def row(text):
    return Attempt(task_id="t", proof=text)


def test_threads_append_whole_rows_that_can_be_read_back(tmp_path):
    rows = [row(f"{n} \ud800" * n) for n in range(200)]
    with Journal(tmp_path / "rows", Attempt) as journal, ThreadPoolExecutor(8) as threads:
        assert [journal.read(offset) for offset in threads.map(journal.append, rows)] == rows
    assert [file.name for file in tmp_path.iterdir()] == ["rows"]
    with pytest.raises(ValueError, match="closed"):
        journal.append(rows[0])


def test_a_foreign_line_is_named_or_skipped_and_never_dropped(tmp_path):
    (path := tmp_path / "rows").write_text("my notes")
    with Journal(path, Attempt) as journal:
        journal.append(row("a"))
        assert list(journal.rows(skip_bad=True)) == [(9, row("a"))]
        with pytest.raises(InputError, match="line 1: not valid JSON"):
            list(journal.rows())
    assert path.read_text().startswith("my notes\n")
