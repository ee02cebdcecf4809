"""Importing by name, through the real Hub client and a stand-in Hub on loopback."""

import hashlib
import io
import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pyarrow as pa
import pyarrow.parquet as pq

from soundproof import load_tasks

NAME, COMMIT = "lm-provers/FineProofs-RL", "a" * 40


def shard(*problems):
    out = io.BytesIO()
    pq.write_table(pa.Table.from_pylist([{"problem": p, "rubrics": "r"} for p in problems]), out)
    return out.getvalue()


FILES = {
    "data/test-00000-of-00001.parquet": shard("T"),
    "data/train-00000-of-00002.parquet": shard("A", "B"),
    "data/train-00001-of-00002.parquet": shard("C"),
}


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        info = {"id": NAME, "sha": COMMIT, "siblings": [{"rfilename": name} for name in FILES]}
        tree = [{"type": "file", "path": n, "size": len(b), "oid": "b" * 40} for n, b in FILES.items()]
        pages = {f"/datasets/{NAME}/resolve/{COMMIT}/{name}": body for name, body in FILES.items()}
        pages[f"/api/datasets/{NAME}/revision/v2"] = json.dumps(info).encode()
        pages[f"/api/datasets/{NAME}/tree/{COMMIT}"] = json.dumps(tree).encode()
        body = pages.get(self.path.partition("?")[0], b"")
        self.send_response(200 if body else 404)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET


def test_a_revision_is_downloaded_and_its_shards_are_numbered_as_one(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        env = {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
            "HF_HOME": str(tmp_path / "hub"),
            "HF_HUB_DISABLE_TELEMETRY": "1",
        }
        command = [sys.executable, "-m", "soundproof", "tasks", "import", NAME, "--out=t.jsonl", "--revision"]
        good, bad = (
            subprocess.run([*command, revision], cwd=tmp_path, env=env, capture_output=True, text=True)
            for revision in ("v2", "absent")
        )
        hub.shutdown()
    assert COMMIT in good.stdout, good.stderr
    assert {task.id: task.problem for task in load_tasks(tmp_path / "t.jsonl")} == {
        "0": "A",
        "1": "B",
        "2": "C",
    }
    assert (bad.returncode, "could not be downloaded" in bad.stderr) == (2, True)
