"""Kimina's routes on real Lean. Its own client is tested in `tests/integrations/kimina`."""

import json

import pytest
from fastapi.testclient import TestClient

from soundproof import Attempt, Engine, Task
from soundproof.lean.parent import Parent
from soundproof.lean.pool import Pool
from soundproof.lean.process import Died
from soundproof.serve import ServerLimits
from soundproof.serve.app import create_app

TASK = Task(id="t", kind="lean", challenge="theorem goal : 1 = 1 := sorry")
GOOD = "theorem good (a b : Nat) : a + b = b + a := by omega"


@pytest.fixture(scope="module")
def engine():
    with Engine([TASK], workers=1) as engine:
        yield engine


@pytest.fixture(scope="module")
def plain(engine):
    with TestClient(create_app(engine, limits=ServerLimits(max_queue=4), kimina_strict=False)) as client:
        yield client


@pytest.fixture(scope="module")
def strict(engine):
    with TestClient(create_app(engine)) as client:
        yield client


def check(client, code, **options):
    answer = client.post("/api/check", json={"snippets": [{"id": "s", "code": code}], **options})
    [result] = answer.json()["results"]
    assert result["id"] == "s" and ("error" in result) != ("response" in result)
    return result


def place(entry, end="pos"):
    return entry[end]["line"], entry[end]["column"]


def errors(result):
    messages = result["response"].get("messages", [])
    return [(place(each), each["data"]) for each in messages if each["severity"] == "error"]


def test_every_message_is_reported_with_its_place(plain):
    code = "import Init\n#check Nat\ndef α : Nat := true\nexample : 1 = 1 := sorry\n)\n#eval 1 + 1"
    messages = check(plain, code)["response"]["messages"]
    assert [(each["severity"], place(each), place(each, "endPos")) for each in messages] == [
        ("info", (2, 0), (2, 6)),
        ("error", (3, 15), (3, 19)),
        ("warning", (4, 0), (4, 7)),
        ("error", (5, 0), (5, 1)),
        ("info", (6, 0), (6, 5)),
    ]
    assert [messages[i]["data"] for i in (0, 2, 4)] == ["Nat : Type", "declaration uses 'sorry'", "2"]


@pytest.mark.parametrize("prefix", ["", "set_option Elab.async true"])
def test_each_sorry_has_its_goal(plain, prefix):
    code = f"{prefix}\ntheorem t (n : Nat) : n = n ∧ 0 < 1 := by\n  constructor\n  · admit\n  · exact sorry"
    sorries = check(plain, code)["response"]["sorries"]
    assert [(place(each), place(each, "endPos"), each["goal"]) for each in sorries] == [
        ((4, 4), (4, 9), "case left\nn : Nat\n⊢ n = n"),
        ((5, 10), (5, 15), "n : Nat\n⊢ 0 < 1"),
    ]


def test_strict_is_the_default_and_an_admitted_goal_is_never_valid(plain, strict):
    axiom, admitted = "axiom cheat : False", "example (f : Nat → Nat) : f 0 ≤ f 1 := sorryAx _ false"
    assert check(plain, axiom)["response"] == {"env": 0}
    assert [place(each) for each in check(plain, admitted)["response"]["sorries"]] == [(1, 0)]
    assert errors(check(strict, axiom)) and errors(check(strict, admitted))


def test_strict_leaves_a_sorry_a_sorry(strict):
    result = check(strict, "set_option warn.sorry false\ntheorem t : 1 = 2 := by sorry")["response"]
    assert [each["goal"] for each in result["sorries"]] == ["⊢ 1 = 2"]
    assert [each["data"] for each in result["messages"]] == ["declaration uses 'sorry'"]


def test_a_statement_may_be_unfinished(strict):
    code = "theorem a : True := by simp\nabbrev answer : Nat := sorry\ntheorem t : answer = sorry := by sorry"
    result = check(strict, code)
    assert not errors(result) and len(result["response"]["sorries"]) == 3


def test_tasks_and_snippets_share_a_judge(engine, strict):
    for _ in range(2):
        assert check(strict, GOOD)["response"] == {"env": 0}
        assert engine.grade(Attempt(task_id="t", proof="rfl")).reward == 1


@pytest.mark.parametrize("route", ["/verify", "/one_pass_verify_batch"])
def test_the_older_routes(plain, route):
    codes = [{"custom_id": 7, "proof": GOOD}, {"custom_id": "b", "code": "#check \ud800"}, {"custom_id": "c"}]
    body = json.dumps({"codes": codes})
    results = plain.post(route, content=body, headers={"Content-Type": "application/json"}).json()["results"]
    assert [(each["custom_id"], bool(errors(each))) for each in results] == [
        ("7", False),
        ("b", True),
        ("c", True),
    ]
    assert results[0]["response"]["time"] > 0
    [refused] = plain.post(route, json={"codes": codes[:1], "infotree_type": "full"}).json()["results"]
    assert "infotree" in refused["error"] and "response" not in refused


def test_a_snippet_runs_in_the_sandbox(plain, tmp_path):
    (tmp_path / "secret").write_text("vole")
    result = check(
        plain, f'#eval IO.FS.readFile "{tmp_path}/secret"\n#eval IO.FS.writeFile "{tmp_path}/new" ""'
    )
    assert len(errors(result)) == 2 and "vole" not in str(result) and not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    "code", ["partial def f (n : Nat) : Nat := f (n + 1)\n#eval f 0", "#eval IO.sleep 60000"]
)
def test_a_timeout_says_so(plain, code):
    assert "timed out" in check(plain, code, timeout=0.3)["error"]


@pytest.mark.parametrize(
    ("code", "words"), [("#eval (IO.Process.exit 0 : IO Unit)", "exited"), ("import Absent", "`Absent`")]
)
def test_a_snippet_at_fault_gets_a_lean_error(plain, code, words):
    [(_, text)] = errors(check(plain, code))
    assert words in text


@pytest.mark.parametrize("fault", [Died("timed out"), OSError("no memory"), KeyError("bug")], ids=repr)
def test_our_own_fault_is_an_error_and_no_timeout(plain, monkeypatch, fault):
    def fork(*_):
        raise fault

    monkeypatch.setattr(Parent, "fork", fork)
    assert "timed out" not in check(plain, GOOD)["error"]


def test_a_lost_judge_is_an_error(strict, monkeypatch):
    def judge(*_):
        raise Died("disappeared", killed=True)

    monkeypatch.setattr(Pool, "judge", judge)
    assert check(strict, GOOD)["error"] == "a worker disappeared"


def test_bad_requests(plain):
    def status(ids, **options):
        snippets = [{"id": each, "code": ""} for each in ids]
        return plain.post("/api/check", json={"snippets": snippets, **options}).status_code

    assert [status("aa"), status(""), status("a", timeout=-1), status("abcdef")] == [422, 422, 422, 413]


def test_a_server_of_prose_starts_no_lean():
    with Engine([Task(id="p", kind="informal", problem="Prove it.")]) as engine:
        assert "snippets need Lean" in check(TestClient(create_app(engine)), GOOD)["error"]
