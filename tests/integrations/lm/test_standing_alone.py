"""An `lm` export needs nothing but its own requirements."""

import pytest
from validity_serving import listening, python_with_only, send

from soundproof.lab.validity.export import export_model
from soundproof.lab.validity.train.run import train
from soundproof.validity.model import load_model


def test_an_export_serves_without_soundproof(tiny, write_rows, tmp_path):
    model, export, text = tmp_path / "model", tmp_path / "export", "example : 1 = 1 := by rfl"
    train(write_rows(), model, "lm", options={"base": str(tiny)})
    export_model(model, export)
    python = python_with_only(export / "requirements.txt", tmp_path / "venv")
    with listening([export / "serve.sh"], PYTHON=python) as port:
        status, answer = send(port, {"lean": text})
    assert status == 200
    assert answer["probability"] == pytest.approx(load_model(model).probabilities([text])[0], abs=1e-4)
