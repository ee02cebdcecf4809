"""An evaluation as lines of text."""

from __future__ import annotations

from collections.abc import Mapping

from soundproof.core.plural import plural
from soundproof.lab.judges.show import table
from soundproof.lab.validity.evaluate.report import MODEL, Evaluation, GroupFigures
from soundproof.runs.estimate import Estimate

_TITLES = {
    "macro_f1": "macro F1",
    "model_gain": "model's lead",
    "score": "rescaled score",
    "auc": "AUC",
    "auc_within_theorem": "AUC in a theorem",
    "valid_recall": "valid kept",
    "invalid_recall": "invalid caught",
    "calibration_error": "calibration error",
    "brier": "Brier score",
}


def lines(found: Evaluation) -> list[str]:
    shown = _whole("Tested", found.overall)
    if found.unseen:
        shown += _whole("Unseen theorems alone", found.unseen)
    if found.held_out:
        shown += _whole("Mutation kinds held out of training", found.held_out)
    shown += _parts("source", found.by_source) + _parts("mutation", found.by_mutation)
    return [*shown, "Brackets hold 95% intervals from resampling theorems. A dash needs both classes."]


def _whole(title: str, scores: GroupFigures) -> list[str]:
    rows = [("", *scores.figures)]
    for key, name in _TITLES.items():
        cells = [_cell(each.get(key), 1 if key == "score" else 3) for each in scores.figures.values()]
        rows += [(name, *cells)] if any(cells) else []
    leads = {name: each["model_gain"] for name, each in scores.figures.items() if name != MODEL}
    unbeaten = ", ".join(name for name, lead in leads.items() if not (lead.low or 0) > 0)
    outcome = f"is not shown to beat: {unbeaten}" if unbeaten else "beats every baseline"
    return [
        f"{title}: {plural(scores.rows, 'row')} of {plural(scores.theorems, 'theorem')}, "
        f"{scores.valid / scores.rows:.1%} valid",
        *table(rows),
        *([f"In macro F1, the model {outcome}."] if leads else []),
        "",
    ]


def _parts(title: str, parts: Mapping[str, GroupFigures]) -> list[str]:
    if len(parts) < 2:
        return []
    others = [name for name in next(iter(parts.values())).figures if name not in (MODEL, "majority")]
    columns = {f"{name} F1": (name, "macro_f1") for name in others}
    columns |= {f"{name} accuracy": (name, "accuracy") for name in others[-1:]}
    rows = [(title, "rows", "valid", "accuracy", "AUC", "macro F1", *columns)]
    for label, scores in parts.items():
        ours = scores.figures[MODEL]
        plain = [
            ours["accuracy"],
            ours["auc"],
            *(scores.figures[name][key] for name, key in columns.values()),
        ]
        accuracy, auc, *theirs = (_cell(Estimate(each.value)) for each in plain)
        counts = f"{scores.rows:,}", f"{scores.valid / scores.rows:.0%}"
        rows.append((" ".join(label.split()), *counts, accuracy, auc, _cell(ours["macro_f1"]), *theirs))
    return [*table(rows), ""]


def _cell(found: Estimate | None, digits: int = 3) -> str:
    if found is None or found.value is None:
        return "-" if found else ""
    interval = "" if found.low is None else f" [{found.low:z.{digits}f}, {found.high:z.{digits}f}]"
    return f"{found.value:z.{digits}f}{interval}"
