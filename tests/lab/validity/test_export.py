"""`validity export`, and `validity selfcheck` on sound and faulty exports."""

import json
import shutil
import subprocess

import pytest
from typer.testing import CliRunner
from validity_serving import TEXTS, listening, python_with_only, send, small_model

from soundproof.cli import app
from soundproof.lab.validity.export import export_model
from soundproof.lab.validity.export.code import served_code
from soundproof.lab.validity.export.provenance import hash_files, write_provenance
from soundproof.lab.validity.selfcheck import scan
from soundproof.lab.validity.selfcheck.texts import distinct_texts
from soundproof.validity.model import load_model

# A server whose `check` a test supplies. It takes the number of the request and a sound answer.
FAULTY = """
import itertools, json, os, time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
health, numbers = [200], itertools.count()
class Handler(BaseHTTPRequestHandler):
    def reply(self, status, body):
        self.send_response(status), self.end_headers(), self.wfile.write(json.dumps(body).encode())
    def do_GET(self):
        self.reply(health[-1], None)
    def do_POST(self):
        sent = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.reply(*check(next(numbers), (200, dict(id=sent["id"], valid=True))))
check = lambda number, sound: {}
server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(f"Serving faults at http://127.0.0.1:{{server.server_port}}", flush=True)
server.serve_forever()
"""


def run(*words):
    return CliRunner().invoke(app, ["validity", *map(str, words)])


def failed_gates(folder, *flags):
    done = run("selfcheck", folder, "--json", "--requests", 4, "--concurrency", 2, *flags)
    report = json.loads(done.stdout)
    assert done.exit_code == 1 and not report["passed"]
    return {gate["name"]: gate["detail"] for gate in report["gates"] if gate["status"] == "fail"}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export") / "it's $HOME: é"
    assert run("export", small_model(), "--out", folder).exit_code == 0
    return folder


@pytest.fixture
def export(original, tmp_path):
    return shutil.copytree(original, tmp_path / "copy")


def test_an_export_serves_with_only_its_requirements(original, tmp_path):
    python = python_with_only(original / "requirements.txt", tmp_path / "venv")
    before = hash_files(original)
    with listening([original / "serve.sh"], PYTHON=python) as port:
        served = [send(port, {"lean": text})[1]["probability"] for text in TEXTS[:5]]
    assert served == load_model(small_model()).probabilities(TEXTS[:5]).tolist()
    assert hash_files(original) == before
    bad = subprocess.run([original / "serve.sh"], env={"PYTHON": python, "PORT": "x"}, capture_output=True)
    assert bad.returncode == 2 and b"PORT must be" in bad.stderr


@pytest.mark.parametrize("kind", ["compact", "lm"])
def test_served_code_holds_neither_lean_nor_training(kind, tmp_path):
    files, requirements = served_code(kind)
    for name, source in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(source)
    assert list(scan.findings(tmp_path, files)) == []
    assert not [name for name in files if "kernel" in name or "train" in name]
    assert any(each.startswith("torch") for each in requirements) == (kind == "lm")


def test_an_export_replaces_nothing(tmp_path):
    (tmp_path / "notes").write_text("mine")
    for out in (tmp_path, tmp_path / "notes"):
        done = run("export", small_model(), "--out", out)
        assert done.exit_code == 2 and "exists already" in done.output
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    export_model(small_model(), tmp_path / "new" / "export")
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["export"]


def test_a_model_folder_passes():
    done = run("selfcheck", small_model(), "--requests", 200)
    assert done.exit_code == 0, done.output
    assert done.output.count("pass    ") == 8
    for words in ("200 of 200 at concurrency 64", "attempts a second", "not the public task's own limits"):
        assert words in done.output


def test_missing_or_false_provenance_fails(export):
    path = export / "provenance.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"data": {}}))
    assert failed_gates(export) == {"provenance": "`data` is empty; `data` is not the card's"}
    path.unlink()
    assert failed_gates(export)["provenance"] == "provenance.json is missing"


def test_changed_files_fail(export):
    weights = next(path for path in (export / "model/weights").iterdir())
    weights.write_bytes(b"other")
    (export / "code/extra.py").touch()
    (export / "requirements.txt").unlink()
    faults = (
        f"requirements.txt is missing; code/extra.py is not listed; model/weights/{weights.name} has changed"
    )
    assert failed_gates(export) == {"hashes": faults}
    write_provenance(export)
    assert "does not match its hash" in failed_gates(export)["hashes"]


def test_code_that_fails_the_scan_is_not_run(export):
    (export / "code/__main__.py").write_text(f"import subprocess\nopen({str(export / 'ran')!r}, 'w')")
    write_provenance(export)
    assert failed_gates(export) == {"no_lean": "code/__main__.py:1 uses subprocess"}
    assert not (export / "ran").exists()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.py", "from os import system"),
        ("a.py", "import os as o\no.execv"),
        ("a.py", "import asyncio\nasyncio.create_subprocess_exec"),
        ("a.py", "__import__('subprocess')"),
        ("a.py", "from soundproof import kernel"),
        ("a.py", "import lean_interact"),
        ("a.py", "def ("),
        ("A.olean", ""),
        ("serve.sh", "bin/lake env repl"),
        ("requirements.txt", "lean-dojo==4"),
    ],
)
def test_the_scan_finds(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert len(list(scan.findings(tmp_path, [name]))) == 1


FAULTS = {
    "exits": ("raise SystemExit('no weights')", (), {"starts": "status 1: no weights"}),
    "hangs": ("import time; time.sleep(60)", ("--start-seconds", 0.1), {"starts": "not within 0.1 s"}),
    "no verdict": (FAULTY.format("sound if number else (200, dict(valid=1))"), (), {"answer": "boolean"}),
    "no id": (FAULTY.format("sound if number else (200, dict(valid=True))"), (), {"answer": "echoed"}),
    "one error": (
        FAULTY.format("(500, 0) if number == 3 else sound"),
        (),
        {"no_failures": "1, first: status"},
    ),
    "unwell": (FAULTY.format("health.append(503) or sound"), (), {"healthy_after": "not 200"}),
    "slow": (
        FAULTY.format("time.sleep(60) if number else sound"),
        ("--load-seconds", 0.1),
        {"load": "0 of 4", "no_failures": "4, first: no answer in time"},
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_server_fails_its_gate(export, fault):
    source, flags, expected = FAULTS[fault]
    (export / "code/__main__.py").write_text(source)
    write_provenance(export)
    failed = failed_gates(export, *flags)
    assert failed.keys() == expected.keys()
    assert all(words in failed[name] for name, words in expected.items()), failed


def test_texts_are_distinct(tmp_path):
    assert len(set(distinct_texts(3540, None))) == 3540
    data = tmp_path / "data.jsonl"
    data.write_text('{"lean": "a"}\n{"lean": "a"}\n{"lean": "∀"}\n', encoding="utf-16")
    assert distinct_texts(3, data) == ["a", "∀", "a\n-- attempt 0\n"]


def test_bad_input_is_not_a_failed_gate(original, tmp_path):
    (tmp_path / "data.jsonl").write_text('{"lean": " "}\n')
    for words, cause in [
        ((tmp_path,), "not a model folder"),
        ((original, "--data", tmp_path / "data.jsonl"), "`lean` must be"),
        ((original, "--load-seconds", "nan"), "--load-seconds must"),
    ]:
        done = run("selfcheck", *words)
        assert done.exit_code == 2 and cause in done.output
