"""Regrading and labelling, by real Lean."""

import json

from fake_engine import read_jsonl
from reported import graded, lean, run_folder

from soundproof.lab.validity.rows import read_labelled
from soundproof.runs import Run

STEP = "theorem step (f : Nat → Nat) (h : ∀ n, f (n + 1) = f n) : ∀ n, f n = f 0 := "
GOAL = "theorem far (f : Nat → Nat) (h : ∀ n, f (n + 1) = f n) (a b : Nat) : f a = f b := by\n  sorry\n"
HALF = STEP + "by\n  intro n\n  induction n with\n  | zero => rfl\n  | succ n ih => rw [h, ih]\n"


def test_regrading_shows_what_changed_and_resumes(runs, tmp_path):
    task = lean("far", challenge=GOAL, milestones=[{"statement": STEP + "sorry"}])
    pairs = [graded("far", HALF, "rejected", "sorry", {"cut_off": cut}) for cut in (False, False, True)]
    old, new = run_folder(tmp_path / "old", [task], pairs), tmp_path / "new"
    before = {file: file.read_bytes() for file in old.iterdir()}
    command = "regrade", old, "--out", new, "--credit", "partial", "--json"
    found = json.loads(runs(*command).stdout)
    assert found["changes"][0] == {"from": "sorry (0)", "to": "partial (0.5)", "attempts": 2}
    assert found["settings"][0].startswith("credit was 'strict'") and found["runs"][1]["reused"] == 1
    *kept, last = (new / "verdicts.jsonl").read_bytes().splitlines(keepends=True)
    (new / "verdicts.jsonl").write_bytes(b"".join(kept) + last[:30])
    runs(*command)
    assert (new / "verdicts.jsonl").read_bytes().startswith(b"".join(kept))
    assert len(read_jsonl(new / "verdicts.jsonl")) == 3
    assert Run(new).rewards == {"far": [0.5, 0.5, 0]}
    assert {file: file.read_bytes() for file in old.iterdir()} == before
    assert "Settings: the same" in runs("regrade", new, "--out", tmp_path / "newer").stdout
    other = run_folder(tmp_path / "other", [task], [graded("far", "simp")])
    assert "another run" in runs("regrade", other, *command[2:], status=2).stderr


def test_a_label_is_true_of_the_whole_file(runs, tmp_path):
    task = lean("t", context="def two := 2\n", challenge="theorem goal : two = 2 := by\n  sorry\n")
    cheat = "axiom cheat : two = 2\ntheorem goal : two = 2 := cheat"
    pairs = [
        graded("t", "decide"),
        graded("t", "Here it is:\n```lean\ndecide\n```"),
        graded("t", "exact oops", "rejected", "compile_error"),
        graded("t", "sorry", "partial"),
        graded("t", cheat, "rejected", "forbidden_axiom"),
        graded("t", "I cannot prove this.", "rejected", "missing_theorem"),
        graded("t", "rfl", "error", "grader_fault"),
    ]
    out = tmp_path / "labelled.jsonl"
    said = runs(
        "export", run_folder(tmp_path / "run", [task], pairs), "--as", "validity", "--out", out
    ).stdout
    rows = list(read_labelled(out))
    assert [row.valid for row in rows] == [True, False, False, True]
    assert " ".join(rows[0].lean.split()) == "def two := 2 theorem goal : two = 2 := by decide"
    assert len({(row.theorem, row.split) for row in rows}) == 1
    assert all(cause in said for cause in ("1 null", "1 duplicate", "1 no Lean"))
