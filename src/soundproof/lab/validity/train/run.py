"""Training either kind of model: the split, the checkpoint, the calibration and the card."""

import hashlib
import json
import shutil
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from soundproof.core.errors import InputError, SetupError
from soundproof.core.plural import plural
from soundproof.lab.validity.rows import LabelledFile, library_beside, read_labelled, read_library
from soundproof.lab.validity.train.calibrate import calibrate
from soundproof.lab.validity.train.job import TrainingJob
from soundproof.rows import read_text
from soundproof.rows.write import replacing
from soundproof.validity.folder import (
    CARD,
    CHECKPOINT,
    WEIGHTS,
    Card,
    Kind,
    file_hash,
    hash_weights,
    theorem_hash,
)
from soundproof.validity.lm import require_packages
from soundproof.validity.model import calibrated, load_scorer

# Theorems, and rows of each class.
_FEWEST = {"train": (8, 5), "calibration": (2, 2)}
_BATCH = 64


def train(
    data: str | Path,
    out: str | Path,
    kind: Kind = "compact",
    *,
    target: str | Path | None = None,
    without_mutations: Collection[str] = (),
    seed: int = 0,
    options: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    progress: Callable[[str, int, int], None] = lambda stage, done, total: None,
) -> Card:
    """Fit on the `train` rows and calibrate on the `calibration` rows. An interrupted run resumes.

    With `target`, its `train` rows make a second stage, and its `calibration` rows set the threshold.
    """
    data, out = Path(data), Path(out)
    _check_out(out, overwrite)
    if kind != "lm" and (options or target):
        raise InputError(f"--{next(iter(options or ['target'])).replace('_', '-')} is for --model lm")
    try:
        rows = list(read_labelled(data))
        fitting, held = _split(data, rows, without_mutations)
        described = _describe(data, rows, fitting)
        second: list[LabelledFile] = []
        if target:
            aimed = list(read_labelled(target))
            second, held = _split(Path(target), aimed, ())
            _check_splits(f"{data} and {target}", rows + aimed)
            described["target"] = _describe(Path(target), aimed, second)
        library = []
        if kind == "compact" and (beside := library_beside(data)).exists():
            library = [(each.name, each.statement) for each in read_library(beside)]
            described["library"] = {"file": beside.name, "sha256": file_hash(beside), "rows": len(library)}
        job = TrainingJob(out / CHECKPOINT / "state", progress, seed, options or {}, second, library)
        facts = {
            "data": described,
            "without_mutations": sorted(set(without_mutations)),
            "train_theorems": sorted({theorem_hash(row.theorem) for row in fitting + second}),
            "calibration_theorems": sorted({theorem_hash(row.theorem) for row in held}),
        }
        job.checkpoint.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(out / CHECKPOINT / "lock", timeout=0):
            _claim_checkpoint(job, kind, fitting, overwrite)
            return _fit(kind, fitting, held, out, job, facts)
    except Timeout:
        raise InputError(f"another run is training into {out}") from None
    except MemoryError:
        raise SetupError(
            f"ran out of memory while training on {data}; free some and run the same command to resume, "
            "or train on fewer rows"
        ) from None
    except OSError as error:
        raise InputError(f"cannot train into {out}: {error}") from None


def _fit(
    kind: Kind,
    fitting: list[LabelledFile],
    held: list[LabelledFile],
    out: Path,
    job: TrainingJob,
    facts: dict[str, Any],
) -> Card:
    # A model that is being replaced stays whole until the new one is.
    draft = out / CHECKPOINT / "draft"
    shutil.rmtree(draft, ignore_errors=True)
    (draft / WEIGHTS).mkdir(parents=True)
    if kind == "lm":
        require_packages("torch", "transformers", "peft")
        from soundproof.lab.validity.train.lm.fit import fit
    else:
        from soundproof.lab.validity.train.compact.fit import fit
    architecture = fit(fitting, draft / WEIGHTS, job)
    scorer = load_scorer(kind, draft / WEIGHTS)
    found: list[float] = []
    for start in range(0, len(held), _BATCH):
        found.extend(scorer.scores([row.lean for row in held[start : start + _BATCH]]))
        job.progress("calibrating", len(found), len(held))
    scores, valid = np.array(found, np.float64), np.array([row.valid for row in held])
    if not np.isfinite(scores).all():
        raise InputError("training diverged: the model's scores are not finite numbers")
    calibration, threshold = calibrate(scores, valid)
    card = Card(
        kind=kind,
        architecture={"seed": job.seed, **architecture},
        threshold=threshold,
        calibration=calibration,
        weights=hash_weights(draft),
        valid_probabilities=tuple(sorted(calibrated(scores[valid], calibration).tolist())),
        **facts,
    )
    (out / CARD).unlink(missing_ok=True)
    shutil.rmtree(out / WEIGHTS, ignore_errors=True)
    (draft / WEIGHTS).rename(out / WEIGHTS)
    with replacing(out / CARD) as stream:
        stream.write(card.model_dump_json(indent=1).encode() + b"\n")
    shutil.rmtree(out / CHECKPOINT)
    return card


def _check_out(out: Path, overwrite: bool) -> None:
    if out.exists() and not out.is_dir():
        raise InputError(f"--out names a folder, and {out} is a file")
    if (out / CARD).exists():
        if not overwrite:
            raise InputError(f"{out} already holds a model; give --overwrite to replace it")
    elif out.is_dir() and any(out.iterdir()) and not (out / CHECKPOINT / "run").exists():
        raise InputError(f"{out} holds other files; name a new or empty folder")


def _claim_checkpoint(job: TrainingJob, kind: Kind, rows: Sequence[LabelledFile], overwrite: bool) -> None:
    digest = hashlib.sha256(
        json.dumps([kind, job.seed, job.options, len(rows)], sort_keys=True, default=str).encode()
    )
    digest.update(json.dumps(job.library).encode() if job.library else b"")
    for row in (*rows, *job.target):
        digest.update(json.dumps([row.lean, row.valid, row.theorem]).encode())
    mark = job.checkpoint.parent / "run"
    if not mark.exists() or mark.read_bytes() != digest.hexdigest().encode():
        if job.checkpoint.is_dir() and any(job.checkpoint.iterdir()) and not overwrite:
            raise InputError(
                f"{mark.parent} is from a run with other data or options; "
                "repeat that command to resume, or give --overwrite to start again"
            )
        shutil.rmtree(job.checkpoint, ignore_errors=True)
        mark.write_text(digest.hexdigest())
    job.checkpoint.mkdir(exist_ok=True)


def _split(
    data: Path, rows: Sequence[LabelledFile], without: Collection[str]
) -> tuple[list[LabelledFile], list[LabelledFile]]:
    kinds = {kind for row in rows for kind in (row.mutation, *row.edits) if kind}
    if unknown := sorted(set(without) - kinds):
        raise InputError(f"{data} has no mutation {unknown[0]}; it has {', '.join(sorted(kinds)) or 'none'}")
    if not rows:
        raise InputError(f"{data} has no rows")
    if len({row.valid for row in rows}) == 1:
        label = "valid" if rows[0].valid else "invalid"
        raise InputError(f"every row of {data} is {label}; training needs both valid and invalid rows")
    _check_splits(str(data), rows)
    kept = [row for row in rows if {row.mutation, *row.edits}.isdisjoint(without)]
    parts = {name: [row for row in kept if row.split == name] for name in _FEWEST}
    for name, (fewest_theorems, fewest_rows) in _FEWEST.items():
        theorems = len({row.theorem for row in parts[name]})
        valid = sum(row.valid for row in parts[name])
        invalid = len(parts[name]) - valid
        if theorems < fewest_theorems or min(valid, invalid) < fewest_rows:
            raise InputError(
                f"{data} is too small: its {name} split has {valid} valid and {invalid} invalid rows on "
                f"{plural(theorems, 'theorem')}, and needs {fewest_rows} of each "
                f"on {fewest_theorems} theorems"
            )
    return parts["train"], parts["calibration"]


def _check_splits(data: str, rows: Sequence[LabelledFile]) -> None:
    splits: dict[str, str] = {}
    for row in rows:
        if splits.setdefault(row.theorem, row.split) != row.split:
            raise InputError(
                f"{data}: theorem {row.theorem} is in both {splits[row.theorem]} and {row.split}; "
                "give each theorem one split, or leave the `split` column out"
            )


def _describe(data: Path, rows: Sequence[LabelledFile], fitting: Sequence[LabelledFile]) -> dict[str, Any]:
    beside = data.with_name(f"{data.name}.manifest.json")
    try:
        manifest = json.loads(read_text(beside)) if beside.exists() else None
    except ValueError as error:
        raise InputError(f"{beside} is not JSON: {error}") from None
    return {
        "file": data.name,
        "sha256": file_hash(data) if data.is_file() else None,
        "rows": len(rows),
        "splits": dict(Counter(row.split for row in rows)),
        "trained_rows": len(fitting),
        "trained_valid": sum(row.valid for row in fitting),
        "sources": dict(Counter(row.source for row in fitting)),
        "manifest": manifest,
    }
