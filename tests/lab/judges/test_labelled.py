import json
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from soundproof import InputError, Task
from soundproof.lab.judges.labelled import GENERIC_RUBRIC, load_labelled

DEEPSEEK = Path(__file__).parents[4] / "shared/data/deepseekmath_v2"
GRADING_BENCH = (
    "Grading ID,Problem ID,Problem,Solution,Grading guidelines,Response,Points\n"
    'G1,P1,Show that 2 ≤ 3.,Add one.,Step one.,"First, add.\nDone.",6\n'
    "G2,P1,Show that 2 ≤ 3.,Add one.,Step one.,,0\n"
)
PLAIN = {"problem": "Show it.", "rubric": "Step one.", "proof": "So.", "score": 3}


@pytest.fixture
def load(tmp_path):
    def load(*rows, **options):
        (path := tmp_path / "graded.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        return load_labelled([str(path)], **options)

    return load


def contents(found):
    tasks = [found.tasks[proof.attempt.task_id] for proof in found.proofs]
    return [(t.id, t.rubric, p.attempt.proof, p.label) for t, p in zip(tasks, found.proofs, strict=True)]


@pytest.mark.parametrize(
    "saved",
    [
        GRADING_BENCH.encode(),
        GRADING_BENCH.replace(",6", ",6.0E+00").encode("utf-16"),
        ("Our grades\n\n" + GRADING_BENCH.replace("Points", " POINTS")).encode("utf-8-sig"),
        GRADING_BENCH.replace(",", ";").replace("First;", "First,").replace(";6", ";6,0").encode(),
    ],
    ids=["clean", "utf-16", "title", "semicolons"],
)
def test_imo_grading_bench(tmp_path, saved):
    (path := tmp_path / "bench.csv").write_bytes(saved)
    found = load_labelled([str(path)])
    assert contents(found) == [("P1", "Step one.", "First, add.\nDone.", 6), ("P1", "Step one.", "", 0)]
    assert (found.tasks["P1"].problem, found.tasks["P1"].reference) == ("Show that 2 ≤ 3.", "Add one.")
    assert not found.model_labelled


def test_proof_bench(tmp_path):
    row = {"problem_id": 4, "problem": "Q", "reference_solution": "S", "marking_scheme": "M"}
    rows = [row | {"model_solution": "So.", "expert_rating": 2.5}]
    pq.write_table(pa.Table.from_pylist(rows), path := tmp_path / "bench.parquet")
    assert contents(load_labelled([str(path)])) == [("4", "M", "So.", 2.5)]


@pytest.mark.skipif(not DEEPSEEK.is_dir(), reason="the public data is absent")
@pytest.mark.parametrize(
    ("name", "labels", "has_rubrics"),
    [
        ("IMO-ProofBench-Basic", {7: 28, 6: 2}, True),
        ("IMO-ProofBench-Advanced", {7: 17, 6: 1, 2: 2, 1: 1, 0: 9}, True),
        ("IMO2025", {7: 5, 0: 1}, False),
        ("CMO2024", {7: 4, 3: 1, 0: 1}, False),
        ("Putnam2024", {7: 11, 5.6: 1}, False),
    ],
)
def test_deepseek_math(name, labels, has_rubrics):
    found = load_labelled([str(DEEPSEEK / f"{name}.jsonl")], generic_rubric=True)
    assert Counter(proof.label for proof in found.proofs) == labels
    assert {task.rubric != GENERIC_RUBRIC for task in found.tasks.values()} == {has_rubrics}


def test_a_scale_is_published_or_given(load):
    def row(problem_id):
        return {
            "question": "Q",
            "problem_idx": problem_id,
            "model_prediction": {"proof": "", "human_rating": 6},
        }

    known = load(row("CMO2024-1"), generic_rubric=True)
    assert known.proofs[0].label == 2
    assert "graded 0 to 21, rescaled to 0 to 7" in known.notes[0]
    for unknown in (row("CMO2031-1"), PLAIN):
        with pytest.raises(InputError, match=r"row 1: the scale of .* is unknown; give its top as --scale"):
            load(unknown, generic_rubric=True)
    assert load(PLAIN, scale=6).proofs[0].label == 3.5


def test_a_missing_rubric_is_given_or_waived(load):
    rows = [PLAIN | {"problem_id": name, "problem": f"Show {name}.", "rubric": " "} for name in "abc"]
    with pytest.raises(InputError, match=r"row 1 and 2 more: no rubric; give --rubrics"):
        load(*rows, scale=7)
    rubrics = [
        Task(id="other", kind="informal", problem="Show\na.", rubric="by text"),
        Task(id="b", kind="informal", problem="Prove b.", rubric="by id"),
    ]
    found = load(*rows, scale=7, rubrics=rubrics, generic_rubric=True)
    assert [task.rubric for task in found.tasks.values()] == ["by text", "by id", GENERIC_RUBRIC]
    assert any("same id but other wording" in note for note in found.notes)


def test_bare_milestones_are_explained_as_on_import(load):
    (task,) = load(PLAIN | {"rubric": "(Partial)\n 1. A start."}, scale=7).tasks.values()
    assert task.rubric.startswith("Give 7, 6, 1 or 0")
    assert task.rubric.endswith("\n\n(Partial)\n 1. A start.")


def test_rows_that_share_an_id_keep_their_own_rubrics(load):
    found = load(*(PLAIN | {"problem_id": 1, "rubric": rubric} for rubric in "xyxy"), scale=7)
    assert [row[1] for row in contents(found)] == list("xyxy")
    assert len(found.tasks) == 2


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (PLAIN | {"score": 8}, "`score` is outside 0 to 7"),
        (PLAIN | {"score": -1}, "`score` is outside 0 to 7"),
        (PLAIN | {"score": None}, "`score` is empty"),
        (PLAIN | {"score": "nan"}, "`score` is not a number"),
        (PLAIN | {"score": True}, "`score` is not a number"),
        (PLAIN | {"problem": ""}, "`problem` is empty"),
        (PLAIN | {"proof": ["So."]}, "`proof` must be text"),
        ({"text": "So."}, "its columns fit no known layout"),
        ([], "not a JSON object"),
    ],
)
def test_a_bad_row_is_named(load, row, cause):
    with pytest.raises(InputError, match=f"graded.jsonl, row 2: {cause}"):
        load(PLAIN, row, scale=7)


def test_an_empty_file_is_refused(load):
    with pytest.raises(InputError, match="holds no graded proofs"):
        load()
