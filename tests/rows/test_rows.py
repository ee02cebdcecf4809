import csv
import gzip
import io
import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from soundproof import Attempt, Diagnostic, InputError, Task, Verdict
from soundproof.rows import BadRow, Row, read_rows, read_values, write_values

ROWS = [{"task_id": "t1", "proof": 'by\n  simp [a, "é"]; rfl'}, {"task_id": "t2", "proof": "fun _ ↦ 𝔽"}]
JSONL = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


def table(rows=ROWS, header=("task_id", "proof"), **dialect):
    out = io.StringIO()
    csv.writer(out, **dialect).writerows([header, *(row.values() for row in rows)])
    return out.getvalue()


def saved(tmp_path, name, content):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def outline(path, model=Attempt):
    """Each row as its first id, or as the message that refuses it."""
    return [
        str(row).removeprefix(f"{path}, ") if isinstance(row, BadRow) else row.value.task_id
        for row in read_values(path, model)
    ]


SAVED_FORMS = {
    "plain.jsonl": JSONL,
    "bom-crlf.jsonl": "\ufeff" + JSONL.replace("\n", "\r\n"),
    "cr.jsonl": JSONL.replace("\n", "\r"),
    "joined.jsonl": "".join("\ufeff" + line + "\n" for line in JSONL.splitlines()),
    "blank-lines.jsonl": "\n" + JSONL.replace("\n", "\n \n"),
    "no-last-newline.jsonl": JSONL.rstrip(),
    "utf16.jsonl": JSONL.encode("utf-16"),
    "utf16be-no-bom.jsonl": JSONL.encode("utf-16-be"),
    "key-case.jsonl": JSONL.replace("task_id", "taskId").replace("proof", "Proof"),
    "zipped.jsonl.gz": gzip.compress(JSONL.encode(), mtime=0),
    "no-suffix": JSONL,
    "array.json": json.dumps(ROWS),
    "indented-array.json": json.dumps(ROWS, indent=2),
    "indented-objects.jsonl": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "plain.csv": table(),
    "bom.csv": "\ufeff" + table(),
    "cr.csv": table(lineterminator="\r", quoting=csv.QUOTE_ALL),
    "semicolons.csv": table(delimiter=";"),
    "sep-line.csv": "sep=;\r\n" + table(delimiter=";"),
    "title.csv": "Attempts, run 3\r\n\r\n" + table(),
    "header-case.csv": table(header=(" Task ID", "PROOF ")),
    "padded.csv": table().replace("task_id,", "task_id, ").replace("t1,", "t1 , ").replace("t2,", "t2, "),
    "empty-rows.csv": table() + ",\r\n\r\n",
    "empty-columns.csv": table().replace("\r\n", ",,\r\n"),
    "plain.tsv": table(delimiter="\t"),
    "excel-unicode.txt": table(delimiter="\t").encode("utf-16"),
}


@pytest.mark.parametrize("name", SAVED_FORMS)
def test_files_as_people_save_them_read_like_clean_ones(tmp_path, name):
    rows = list(read_values(saved(tmp_path, name, SAVED_FORMS[name]), Attempt))
    assert [(row.place.row, row.value) for row in rows] == [(1, Attempt(**ROWS[0])), (2, Attempt(**ROWS[1]))]


def test_any_table_can_be_read_without_naming_its_columns(tmp_path):
    rows = list(read_rows(saved(tmp_path, "a.csv", 'A b;c;c\n\n"1\n2";3;4\n5;6;7\n')))
    assert [row.data for row in rows] == [
        {"A b": "1\n2", "c": "3", "c.3": "4"},
        {"A b": "5", "c": "6", "c.3": "7"},
    ]
    assert [row.place.within_file for row in rows] == ["row 1 (line 3)", "row 2 (line 5)"]


def test_bad_json_rows_cost_only_themselves(tmp_path):
    good = '{"task_id": 7, "proof": ""}'
    lines = ['{"task_id": "t", "proof": "by', "[1]", "", '{"task_id": "t"}', "[" * 100_000, good]
    lines += ['{"task_id": "t", "proof": 5}', '{"format": 2, "task_id": "t", "proof": ""}', good]
    path = saved(tmp_path, "a.jsonl", "\n".join(lines))
    assert outline(path) == [
        "row 1: not valid JSON: Unterminated string starting at character 27",
        "row 2: not a JSON object",
        "row 3 (line 4): `proof` is missing",
        "row 4 (line 5): the JSON is nested too deeply or has too long a number",
        "7",
        "row 6 (line 7): `proof`: should be a valid string",
        "row 7 (line 8): `format` must be 1, the only version that this Soundproof reads",
        "7",
    ]
    assert next(read_rows(path)).id("task_id") == "t"


def test_a_bad_element_of_an_array_costs_only_itself(tmp_path):
    text = '[\n{"task_id": "a", "proof": "]},\\\\"},\n{"task_id": oops},\n3,\n'
    text += '{"task_id": "b", "proof": ""},\n{"ta'
    assert [row.split(":")[0] for row in outline(saved(tmp_path, "a.json", text))] == [
        *("a", "row 2 (line 3)", "row 3 (line 4)", "b", "row 5 (line 6)")
    ]


def test_an_open_quote_does_not_swallow_the_rows_below(tmp_path):
    text = 'task_id,proof\na,"by\n  simp\nb,rfl\nc,"x\ny"\nd\ne,1,2\nf,rfl\n'
    assert outline(saved(tmp_path, "a.csv", text)) == [
        'row 1 (line 2): a quote is not closed, or one inside a quoted cell is not doubled ("")',
        "b",
        "c",
        "row 4 (line 7): expected 2 cells, found 1",
        "row 5 (line 8): expected 2 cells, found 3",
        "f",
    ]


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.jsonl", b'{"a": "x"}\n{"a": "\xe9"}\n{"a": "y"}\n'), ("a.csv", b"a\nx\n\xe9\ny\n")],
)
def test_a_bad_byte_costs_one_row(tmp_path, name, content):
    rows = list(read_rows(saved(tmp_path, name, content)))
    assert [type(row) for row in rows] == [Row, BadRow, Row]
    assert "save the file as UTF-8" in rows[1].cause


def hostile_proofs():
    pieces = [
        '"',
        "'",
        "\\",
        ",",
        ";",
        "\t",
        "\n",
        "\r",
        "\r\n",
        "\0",
        " ",
        "x",
        "{",
        "]",
        "\u2028",
        "\x1a",
        "\ufeff",
    ]
    draw = random.Random(0)
    mixed = ["".join(draw.choices(pieces, k=draw.randrange(1, 9))) + "." for _ in range(500)]
    return [
        "",
        " ",
        "null",
        "NaN",
        "12",
        "[1]",
        "task_id,proof",
        "x\\" * 200_000,
        '"\n' * 100_000,
        *pieces[:7],
        *mixed,
    ]


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.parquet", "crlf.csv", "lf.csv", "a.tsv"])
def test_no_proof_can_spoil_its_row(tmp_path, name):
    rows = [{"task_id": "t", "proof": proof, "attempt_id": "a"} for proof in hostile_proofs()]
    attempts, path = [Attempt(**row) for row in rows], tmp_path / name
    if name.endswith("sv"):
        ending, delimiter = "\n" if name == "lf.csv" else "\r\n", "\t" if name == "a.tsv" else ","
        saved(tmp_path, name, table(rows, rows[0], lineterminator=ending, delimiter=delimiter))
    elif name == "a.json":
        saved(tmp_path, name, json.dumps(rows))
    else:
        write_values(path, attempts)
    assert [row.value for row in read_values(path, Attempt)] == attempts


def test_a_proof_that_is_not_text_or_is_null_is_still_an_attempt(tmp_path):
    values = [b'"\\ud800"', b'"\xff"', b'"\0\t"', b"null", b"NaN", b'"", "thought": "\xff"']
    path = saved(
        tmp_path, "a.jsonl", b"".join(b'{"task_id": "t", "proof": %s}\n' % value for value in values)
    )
    rows = list(read_values(path, Attempt))
    assert [row.value.proof for row in rows] == ["\ud800", "\udcff", "\0\t", "", "", ""]
    assert "not valid text" in rows[1].note
    assert "is null" in rows[3].note


@pytest.mark.parametrize("as_text", [False, True])
def test_bad_bytes_in_a_parquet_proof(tmp_path, as_text):
    proofs = pa.array([b"rfl", b"\xff", None])
    columns = {"Task ID": [1.0, 2.0, 3.0], "proof": proofs.view(pa.string()) if as_text else proofs}
    pq.write_table(pa.table(columns | {"attempt_id": [float("nan"), 1.0, None]}), tmp_path / "a.parquet")
    assert [row.value for row in read_values(tmp_path / "a.parquet", Attempt)] == [
        Attempt(task_id="1", proof="rfl"),
        Attempt(task_id="2", attempt_id="1", proof="\udcff"),
        Attempt(task_id="3", proof=""),
    ]


def test_a_damaged_row_group_costs_only_its_rows(tmp_path):
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"task_id": list("abcdef"), "proof": list("abcdef")}), path, row_group_size=2)
    start = pq.read_metadata(path).row_group(1).column(0).dictionary_page_offset
    content = path.read_bytes()
    path.write_bytes(content[:start] + b"\xff" * 20 + content[start + 20 :])
    assert [row.split(":")[0] for row in outline(path)] == ["a", "b", "row 3", "row 4", "e", "f"]


@pytest.mark.parametrize(
    ("cell", "names"),
    [
        ('["a", "b"]', ("a", "b")),
        ("['a', \"b'\"]", ("a", "b'")),
        ("a, b'", ("a", "b'")),
        ("a", ("a",)),
        ("", ()),
    ],
)
def test_lists_in_cells(tmp_path, cell, names):
    row = {"id": "t", "kind": "lean", "challenge": "c", "theorem_names": cell, "limits": '{"timeout": 5}'}
    [found] = read_values(saved(tmp_path, "t.csv", table([row], row)), Task)
    assert (found.value.theorem_names, found.value.limits.timeout) == (names, 5)


@pytest.mark.parametrize("cell", ["['a' 'b']", "a b"])
def test_a_list_without_commas_is_refused_not_misread(tmp_path, cell):
    [found] = read_values(saved(tmp_path, "t.csv", f"id,kind,challenge,theorem_names\nt,lean,c,{cell}"), Task)
    assert found.cause == '`theorem_names` is not valid JSON, such as ["a", "b"]'


def test_parquet_structs_read_like_the_json_they_came_from(tmp_path):
    base = {"kind": "lean", "challenge": "c", "definition_names": ["x", "y"]}
    rows = [
        {"id": "a", **base, "hole_constraints": {"x": {"literal": True}}, "limits": {"timeout": 5}},
        {"id": "b", **base, "hole_constraints": {"y": {"expected": ["1"]}}, "limits": None},
    ]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "t.parquet")
    assert [row.value for row in read_values(tmp_path / "t.parquet", Task)] == [Task(**row) for row in rows]


TASKS = [
    Task(id="1", kind="informal", problem="p", rubric="r", metadata={"level": None, "tags": ["é"]}),
    Task(
        id="2",
        kind="lean",
        challenge="c",
        context="",
        definition_names=["x"],
        hole_constraints={"x": {"expected": "12"}},
        permitted_axioms=[],
        allowed_imports=[],
        limits={"timeout": 60},
        milestones=[{"statement": "s", "weight": 2}],
        reference="rfl",
    ),
]
VERDICTS = [
    Verdict(task_id="", status="error", reward=None, reason="malformed_row", row=1),
    Verdict(
        task_id="t",
        attempt_id="a",
        status="partial",
        reward=0.25,
        diagnostics=[Diagnostic(severity="error", text="⊢ False", line=1)],
        warnings=["w"],
        timings={"judge": 0.5},
        cached=True,
    ),
]


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
@pytest.mark.parametrize(("model", "values"), [(Task, TASKS), (Verdict, VERDICTS), (Attempt, [])])
def test_round_trip(tmp_path, suffix, model, values):
    path = tmp_path / "new" / f"values.{suffix}"
    write_values(path, iter(values), model)
    assert [row.value for row in read_values(path, model)] == values


@pytest.mark.parametrize(("suffix", "proof"), [("jsonl", "a\ud800"), ("parquet", "a\ufffd")])
def test_writing_a_lone_surrogate(tmp_path, suffix, proof):
    write_values(tmp_path / f"a.{suffix}", [Attempt(task_id="t", proof="a\ud800")])
    assert [row.value.proof for row in read_values(tmp_path / f"a.{suffix}", Attempt)] == [proof]


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def values():
        yield TASKS[0]
        raise OSError(28, "No space left on device")

    path = saved(tmp_path, "t.jsonl", "old")
    with pytest.raises(InputError, match="No space left"):
        write_values(path, values())
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(path, "old")]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "task,answer\n1,2\n", "no column `task_id` or `proof`; its columns are task, answer"),
        ("a.csv", "task_id,proof,proof\n1,2,3\n", "two `proof` columns"),
        ("a.xlsx", b"PK\x03\x04", "is a spreadsheet"),
        ("a.parquet", b"PAR1 cut short", "not a whole Parquet file"),
        ("a.jsonl.gz", gzip.compress(JSONL.encode(), mtime=0)[:-9], "ended before"),
    ],
)
def test_an_unusable_file_is_refused_once(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        outline(saved(tmp_path, name, content))
