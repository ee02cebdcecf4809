"""Runs the self-check's tests in order. An export whose files fail their tests is not started."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from soundproof.core.errors import InputError
from soundproof.lab.validity.export import export_model
from soundproof.lab.validity.export.provenance import (
    MODEL,
    PROVENANCE,
    SCRIPT,
    hash_files,
    read_provenance,
)
from soundproof.lab.validity.selfcheck import client, scan
from soundproof.lab.validity.selfcheck.process import ExportProcess, serving
from soundproof.lab.validity.selfcheck.report import TITLES, Gate, LoadResult, LoadTarget, SelfcheckReport
from soundproof.lab.validity.selfcheck.texts import distinct_texts
from soundproof.validity.folder import check_weights, read_card

_FIRST = "theorem first (a b : ℕ) : a + b = b + a := by\n  omega\n"
_ANSWER_SECONDS = 60
_SHOWN = 5


def run_gates(folder: Path, demands: LoadTarget, data: Path | None = None) -> SelfcheckReport:
    """Check an export, or the export of a model folder."""
    if not ((folder / SCRIPT).exists() or (folder / PROVENANCE).exists()):
        with tempfile.TemporaryDirectory(prefix="soundproof-selfcheck-") as scratch:
            export_model(folder, Path(scratch) / "export")
            return run_gates(Path(scratch) / "export", demands, data)
    texts = distinct_texts(demands.requests, data)
    try:
        files = hash_files(folder)
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror}") from None
    gates = [
        _examine("provenance", lambda: _gaps(folder)),
        _examine("hashes", lambda: _changes(folder, files)),
        _examine("no_lean", lambda: list(scan.findings(folder, files))),
    ]
    load = None
    if all(gate.status == "pass" for gate in gates):
        with serving(folder) as server:
            more, load = _try(server, texts, demands)
        gates += more
    gates += [Gate(name=name, status="not run") for name in list(TITLES)[len(gates) :]]
    return SelfcheckReport(demands=demands, gates=tuple(gates), load=load)


def _gate(name: str, passed: bool, detail: str = "") -> Gate:
    return Gate(name=name, status="pass" if passed else "fail", detail=detail)


def _examine(name: str, find_faults: Callable[[], list[str]]) -> Gate:
    try:
        faults = find_faults()
    except InputError as error:
        faults = [str(error)]
    more = [f"and {len(faults) - _SHOWN:,} more"] if len(faults) > _SHOWN else []
    return _gate(name, not faults, "; ".join(faults[:_SHOWN] + more))


def _gaps(folder: Path) -> list[str]:
    declared, card = read_provenance(folder), read_card(folder / MODEL)
    empty = [name for name in ("architecture", "data") if not getattr(declared, name)]
    shared = ("kind", "architecture", "data", "threshold")
    differing = [name for name in shared if getattr(declared, name) != getattr(card, name)]
    return [f"`{name}` is empty" for name in empty] + [f"`{name}` is not the card's" for name in differing]


def _changes(folder: Path, found: dict[str, str]) -> list[str]:
    listed = read_provenance(folder).files
    changes = [
        *(f"{name} is missing" for name in sorted((listed.keys() | {SCRIPT}) - found.keys())),
        *(f"{name} is not listed" for name in found if name not in listed),
        *(f"{name} has changed" for name in found if listed.get(name, found[name]) != found[name]),
    ]
    if not changes:
        check_weights(folder / MODEL, read_card(folder / MODEL))
    return changes


def _try(
    server: ExportProcess, texts: Sequence[str], demands: LoadTarget
) -> tuple[list[Gate], LoadResult | None]:
    began = time.monotonic()
    if (port := server.port_once_healthy(demands.start_seconds)) is None:
        return [_gate("starts", False, server.ending() or f"not within {demands.start_seconds:g} s")], None
    gates = [_gate("starts", True, f"{time.monotonic() - began:.1f} s of {demands.start_seconds:g}")]
    [first] = client.ask(port, [_FIRST], 1, _ANSWER_SECONDS)
    gates.append(_gate("answer", not first.fault, first.fault or ""))

    began = time.monotonic()
    answers = client.ask(port, texts, demands.concurrency, demands.load_seconds)
    seconds = time.monotonic() - began
    late = sum(answer.late for answer in answers)
    faults = [answer.fault for answer in answers if answer.fault]
    done = f"{len(texts) - late:,} of {len(texts):,} at concurrency {demands.concurrency}"
    in_time = not late and seconds <= demands.load_seconds
    gates.append(_gate("load", in_time, f"{done} in {seconds:.1f} s of {demands.load_seconds:g}"))
    gates.append(_gate("no_failures", not faults, f"{len(faults):,}, first: {faults[0]}" if faults else ""))
    # Only a process that still runs is known to hold the port.
    well = not server.ending() and client.healthy(port, _ANSWER_SECONDS)
    gates.append(_gate("healthy_after", well, "" if well else server.ending() or "/health is not 200"))
    answered = len(texts) - len(faults)
    return gates, LoadResult(
        answered=answered,
        failed=len(faults),
        seconds=seconds,
        attempts_per_second=answered / seconds,
        mean_characters=sum(map(len, texts)) / len(texts),
    )
