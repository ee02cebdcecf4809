"""`validity train` and the compact model, on made-up proofs whose faults follow a pattern."""

import json
import shutil
from pathlib import Path
from random import Random

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import f1_score
from typer.testing import CliRunner

from soundproof import InputError
from soundproof.cli import app
from soundproof.lab.validity.train.calibrate import best_threshold, calibrate
from soundproof.lab.validity.train.compact import fit as training
from soundproof.lab.validity.train.run import train
from soundproof.validity.compact.scorer import forest_score
from soundproof.validity.folder import theorem_hash
from soundproof.validity.model import calibrated, load_model


def made_up(theorems=60):
    random = Random(0)
    for number in range(theorems):
        bound, stray = random.sample("abcdkmn", 2)
        lemma = random.choice(("Nat.add_comm", "Nat.le_refl", "Nat.mul_one"))
        start = f"theorem t ({bound} : Nat) : {bound} + {number} = {number} + {bound} := by\n  "
        about = {"theorem": f"t{number}", "split": ("train", "train", "calibration", "test")[number % 4]}
        for proof, valid, mutation in (
            (f"exact {lemma} {bound}", True, None),
            (f"rw [{lemma} {bound}]", True, None),
            (f"exact {lemma} {stray}", False, "variable"),
            (f"rw [{lemma} {bound}", False, "bracket"),
        ):
            yield {"lean": start + proof, "valid": valid, "mutation": mutation} | about


ROWS = list(made_up())


def save(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def run(*arguments):
    return CliRunner().invoke(app, ["validity", "train", *map(str, arguments)])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("trained")
    (root / "rows.jsonl.manifest.json").write_text('{"sources": ["made up"]}')
    result = run(save(root / "rows.jsonl", ROWS), "--out", root / "model")
    assert result.exit_code == 0, result.output
    assert "network 5 of 5" in result.stderr
    return root / "model"


def test_it_learns_what_holds_on_unseen_theorems(folder):
    model, unseen = load_model(folder), [row for row in ROWS if row["split"] == "test"]
    said = model.probabilities([row["lean"] for row in unseen]) >= model.threshold
    assert f1_score([row["valid"] for row in unseen], said, average="macro") > 0.9


def test_the_card_says_what_the_model_saw(folder):
    card = load_model(folder).card
    for split, listed in (("train", card.train_theorems), ("calibration", card.calibration_theorems)):
        assert set(listed) == {theorem_hash(row["theorem"]) for row in ROWS if row["split"] == split}
    assert card.data["manifest"] == {"sources": ["made up"]}
    assert len(card.valid_probabilities) == 30
    assert sorted(each.name for each in folder.rglob("*")) == ["card.json", "compact.npz", "weights"]


def test_a_score_depends_on_its_own_text_alone(folder):
    model, lean = load_model(folder), ROWS[0]["lean"]
    texts = [lean, "", "\ud800\0", "/-" * 50_000, "(" * 10**6, "\n" * 9999 + "|", "a" * 10**6, lean * 500]
    together = model.scores(texts)
    assert np.isfinite(together).all()
    assert together.tolist() == [model.scores([text])[0] for text in texts]
    assert model.scores(["\ufeff" + lean.replace("\n", " -- sorry\r\n") + "\r\n"])[0] == together[0]


class Stop(Exception):
    pass


def test_a_stopped_run_resumes_to_weights_that_owe_nothing_to_other_splits(folder, tmp_path):
    flipped = [row | {"valid": row["valid"] == (row["split"] == "train")} for row in ROWS]
    data, out = save(tmp_path / "rows.jsonl", flipped), tmp_path / "model"

    def stop(stage, *_):
        if stage == "network 4 of 5":
            raise Stop

    with pytest.raises(Stop):
        train(data, out, progress=stop)
    with pytest.raises(InputError, match="did not finish"):
        load_model(out)
    assert "other data or options" in run(data, "--out", out, "--seed", 1).stderr
    next(out.rglob("*fold1.npz")).write_bytes(b"PK\3\4 cut off")
    stages = set()
    card = train(data, out, progress=lambda stage, *_: stages.add(stage))
    assert {stage[8] for stage in stages if stage.startswith("network")} == {"2", "4", "5"}
    assert card.weights == load_model(folder).card.weights


def test_a_mutation_kind_is_left_out_and_memory_can_run_out(tmp_path, monkeypatch):
    given = []

    def fit(rows, *_):
        given.extend(rows)
        raise MemoryError

    monkeypatch.setattr(training, "fit", fit)
    result = run(
        save(tmp_path / "rows.jsonl", ROWS), "--out", tmp_path / "m", "--without-mutation", "bracket"
    )
    assert {row.mutation for row in given} == {None, "variable"}
    assert result.exit_code == 3
    assert "ran out of memory" in result.stderr


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([row for row in ROWS if row["valid"]], [], "needs both valid and invalid"),
        (ROWS[:12], [], "too small"),
        ([*ROWS, ROWS[0] | {"split": "test"}], [], "in both train and test"),
        (ROWS, ["--without-mutation", "brackets"], "it has bracket, variable"),
        (ROWS, ["--rank", "4"], "--rank is for --model lm"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(tmp_path, rows, options, message):
    result = run(save(tmp_path / "rows.jsonl", rows), "--out", tmp_path / "model", *options)
    assert result.exit_code == 2
    assert message in result.stderr
    assert not (tmp_path / "model").exists()


def test_nothing_is_overwritten(folder):
    data = folder.parent / "rows.jsonl"
    assert "already holds a model" in run(data, "--out", folder).stderr
    assert "holds other files" in run(data, "--out", folder.parent, "--overwrite").stderr


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("card.json", None, "has no card.json"),
        ("card.json", b'{"kind": "comp', "damaged: card.json"),
        ("weights/compact.npz", None, "compact.npz is missing"),
        ("weights/compact.npz", b"PK", "does not match its hash"),
        ("weights/more.npz", b"PK", "does not list weights/more.npz"),
    ],
)
def test_a_damaged_folder_is_refused(folder, tmp_path, name, content, message):
    copy = Path(shutil.copytree(folder, tmp_path / "model"))
    (copy / name).unlink(missing_ok=True)
    if content:
        (copy / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        load_model(copy)


def test_exported_trees_agree_with_scikit_learn():
    inputs = np.random.default_rng(0).normal(size=(300, 5)).astype(np.float32)
    model = HistGradientBoostingClassifier(max_iter=8).fit(inputs, inputs[:, 0] * inputs[:, 1] > 0)
    forest = training.export_forest(model)
    assert np.allclose([forest_score(forest, row) for row in inputs], model.decision_function(inputs))


def test_calibration_recovers_a_sigmoid_and_the_best_cut():
    random = np.random.default_rng(0)
    scores = random.normal(40, 10, 4000)
    truth = 1 / (1 + np.exp(9 - scores / 5))
    valid = random.random(4000) < truth
    calibration, threshold = calibrate(scores, valid)
    probabilities = calibrated(scores, calibration)
    assert np.abs(probabilities - truth).max() < 0.04
    assert calibration.macro_f1 == pytest.approx(f1_score(valid, probabilities >= threshold, average="macro"))
    assert best_threshold(np.array([0.1, 0.2, 0.6, 0.9]), np.array([False, False, True, True])) == (0.4, 1)


def test_a_library_teaches_names_that_no_training_row_uses(tmp_path):
    random = Random(0)
    real, invented = ([f"lemma_{random.getrandbits(32):x}" for _ in range(201)] for _ in range(2))

    def citing(name):
        return f"theorem t (n : Nat) : n = n := by\n  exact Nat.{name} n"

    rows = [
        {"lean": citing(names[number]), "valid": names is real, "theorem": f"t{number}"}
        for number in range(200)
        for names in (real, invented)
    ]
    library = [{"name": f"Nat.{name}", "statement": "theorem (n : Nat) : n = n"} for name in real]
    save(tmp_path / "rows.jsonl.library.jsonl", library)
    card = train(save(tmp_path / "rows.jsonl", rows), tmp_path / "model")
    assert card.data["library"]["rows"] == 201
    model = load_model(tmp_path / "model")
    known, unknown, nameless = model.probabilities([citing(real[-1]), citing(invented[-1]), "("])
    assert known >= model.threshold > unknown
    assert 0 <= nameless <= 1

    save(tmp_path / "rows.jsonl.library.jsonl", [*library, {"name": ""}])
    with pytest.raises(InputError, match=r"library\.jsonl.*202.*name"):
        train(tmp_path / "rows.jsonl", tmp_path / "other")
