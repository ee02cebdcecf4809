"""Writing an export."""

from __future__ import annotations

import shutil
import tempfile
from pathlib import Path

from soundproof.core.errors import InputError
from soundproof.lab.validity.export.code import ENTRY, served_code
from soundproof.lab.validity.export.provenance import CODE, MODEL, REQUIREMENTS, SCRIPT, write_provenance
from soundproof.validity.folder import CARD, Card, check_weights, read_card

_SCRIPT = f"""\
#!/bin/sh
# Answers POST /check and GET /health on HOST and PORT. It needs Python 3.11 or later, after
#   python3 -m pip install -r {REQUIREMENTS}
# PYTHON names another interpreter.
set -eu
here=$(dirname -- "$0")
exec "${{PYTHON:-python3}}" -B "$here/{CODE}" "$here/{MODEL}" "$@"
"""
# Python puts the folder that it runs first on its path, ahead of any installed Soundproof.
_MAIN = f"from {ENTRY} import main\n\nmain()\n"


def export_model(model: str | Path, out: str | Path) -> None:
    """Write the export of a model folder to `out`, which is new or empty. It appears whole or not at all."""
    model, out = Path(model), Path(out)
    card = read_card(model)
    check_weights(model, card)
    try:
        if out.exists() and (not out.is_dir() or any(out.iterdir())):
            raise InputError(f"{out} exists already; name a new or empty folder")
        target = out.resolve()
        if target == Path.cwd():
            raise InputError(f"{out} is the working directory; name a new folder")
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".export-") as scratch:
            draft = Path(scratch) / "draft"
            _fill(draft, model, card)
            draft.replace(target)
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror or error}") from None


def _fill(folder: Path, model: Path, card: Card) -> None:
    sources, requirements = served_code(card.kind)
    files = {f"{CODE}/{name}": source for name, source in (sources | {"__main__.py": _MAIN.encode()}).items()}
    files |= {SCRIPT: _SCRIPT.encode(), REQUIREMENTS: "".join(f"{each}\n" for each in requirements).encode()}
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    (folder / SCRIPT).chmod(0o755)
    for name in (CARD, *card.weights):
        (folder / MODEL / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(model / name, folder / MODEL / name)
    write_provenance(folder)
