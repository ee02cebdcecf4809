import pytest
from fake_engine import write_jsonl

from soundproof import Attempt, InputError, starter
from soundproof.tasks import load_attempts, load_tasks, load_verdicts, read_tasks


def task(id, **fields):
    return {"id": id, "kind": "lean", "challenge": "theorem goal : True := sorry", **fields}


def test_tasks_keep_their_order_and_other_columns(tmp_path):
    tasks = load_tasks(
        write_jsonl(tmp_path / "t.jsonl", [task("b", kind="Lean ", level=3), task(1, Theorem_Names=["goal"])])
    )
    assert [(t.id, t.metadata, t.theorem_names) for t in tasks] == [
        ("b", {"level": 3}, ()),
        ("1", {}, ("goal",)),
    ]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (task("a"), "duplicate task id 'a', first used in row 1 with the same content"),
        (task("a", source="x"), "duplicate task id 'a', first used in row 1 with other content"),
        (task("b", challenge=" "), "a task of kind 'lean' needs a `challenge`"),
        (task("b", permited_axioms=[]), "unknown field 'permited_axioms'; did you mean 'permitted_axioms'?"),
        (task("b", limits={"timeout": -1}), "`limits.timeout`: should be greater than 0"),
        ({"challenge": "c"}, "`id` is missing; `kind` is missing"),
    ],
)
def test_errors_name_the_file_row_and_cause(tmp_path, row, cause):
    path = write_jsonl(tmp_path / "t.jsonl", [task("a"), row])
    with pytest.raises(InputError) as error:
        load_tasks(path)
    assert str(error.value) == f"{path}, row 2: {cause}"


def test_a_bad_row_costs_only_its_own_task(tmp_path):
    rows = [task("same"), task("same"), task("differs"), task("differs", source="x"), task("differs")]
    rows += ['{"id": "cut", "kind": "le', task("cut"), '{"metadata": {"id": "good"}, ', task("good")]
    found = read_tasks(write_jsonl(tmp_path / "t.jsonl", rows))
    assert list(found.tasks) == ["same", "good"]
    assert {id: bad.place.row for id, bad in found.unusable.items()} == {"differs": 4, "cut": 6}
    assert [bad.place.row for bad in found.bad_rows] == [2, 4, 5, 6, 7, 8]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.jsonl", '{"id": "t", "kind": "lean", "reference": "SECRET'),
        ("t.jsonl", '{"id": "t", "kind": "lean", "reference": "SECRET"}'),
        ("t.jsonl", '{"id": "t", "kind": "informal", "problem": "p", "rubric": {"SECRET": ["SECRET"]}}'),
        ("t.csv", "t,lean,theorem goal : True := sorry,SECRET"),
        ("t.csv", "id,kind,challenge,reference\nt,lean,c,by\nSECRET,SECRET,SECRET,SECRET"),
        ("t.csv", "id,kind,challenge,format,limits\nt,lean,c,SECRET,\nu,lean,c,,SECRET"),
    ],
)
def test_errors_never_quote_a_secret(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError) as error:
        load_tasks(tmp_path / name)
    assert "SECRET" not in str(error.value)


def test_starter_names_the_built_in_tasks_unless_a_file_has_that_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert load_tasks("starter") == list(starter.tasks())
    write_jsonl(tmp_path / "starter", [task("mine")])
    assert [t.id for t in load_tasks("starter")] == ["mine"]


def test_a_missing_or_empty_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"empty\.jsonl holds no tasks"):
        load_tasks(write_jsonl(tmp_path / "empty.jsonl", []))
    with pytest.raises(InputError, match=r"cannot read .*t\.jsonl: No such file"):
        load_tasks(tmp_path / "t.jsonl")


def test_attempts_and_verdicts_stream_up_to_a_bad_row(tmp_path):
    attempts = load_attempts(write_jsonl(tmp_path / "a.jsonl", [{"task_id": "t", "proof": "rfl"}, "{"]))
    assert next(attempts) == Attempt(task_id="t", proof="rfl")
    with pytest.raises(InputError, match="row 2: not valid JSON"):
        next(attempts)
    (tmp_path / "v.csv").write_text("task_id,status,reward\nt,error,\nt,error,0\n")
    verdicts = load_verdicts(tmp_path / "v.csv")
    assert next(verdicts).reward is None
    with pytest.raises(InputError, match=r"row 2 \(line 3\): status 'error' cannot have reward 0"):
        next(verdicts)
