"""Validity servers on loopback, and a Python that holds only an export's requirements."""

import functools
import json
import os
import subprocess
import sysconfig
import tempfile
import venv
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from soundproof import starter
from soundproof.lab.validity.train.run import train

ROWS = [{"lean": each.proof, "valid": True} for each in starter.valid_attempts()[::3]]
ROWS += [{"lean": each.proof, "valid": False} for each in starter.wrong_attempts()]
TEXTS = [row["lean"] for row in ROWS]


@functools.cache
def _trained():
    scratch = tempfile.TemporaryDirectory()
    data = Path(scratch.name, "data.jsonl")
    data.write_text("".join(f"{json.dumps(row)}\n" for row in ROWS))
    train(data, Path(scratch.name, "model"))
    return scratch


def small_model():
    return Path(_trained().name, "model")


@contextmanager
def listening(command, **variables):
    """The port of the server that `command` starts."""
    kept = {name: value for name, value in os.environ.items() if name not in ("HOST", "PORT", "PYTHONPATH")}
    environment = kept | {"PORT": "0"} | variables
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True, cwd="/") as process:
        try:
            banner = process.stdout.readline()
            assert " at http://127.0.0.1:" in banner
            yield int(banner.rpartition(":")[2])
        finally:
            process.terminate()


def send(port, body, method="POST", path="/check", **headers):
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request(method, path, json.dumps(body) if isinstance(body, dict) else body, headers)
        response = connection.getresponse()
        return response.status, json.loads(response.read())


def python_with_only(requirements, folder):
    """A new environment, into which the requirements and what they need are linked from this one."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
    pending, seen = [Requirement(line) for line in requirements.read_text().splitlines()], set()
    while pending:
        if (wanted := pending.pop()) in seen:
            continue
        seen.add(wanted)
        found = metadata.distribution(wanted.name)
        assert found.version in wanted.specifier
        for top in {line.split(",")[0].split("/")[0] for line in found.read_text("RECORD").splitlines()}:
            if top not in ("..", "__pycache__") and not (packages / top).exists():
                (packages / top).symlink_to(found.locate_file(top))
        for each in map(Requirement, found.requires or ()):
            if not each.marker or any(each.marker.evaluate({"extra": name}) for name in ("", *wanted.extras)):
                pending.append(each)
    python = folder / "bin" / "python"
    absent = subprocess.run([python, "-I", "-c", "import soundproof"], capture_output=True, text=True)
    assert "No module named 'soundproof'" in absent.stderr
    return str(python)
