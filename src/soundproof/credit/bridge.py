"""From what an attempt proves to the challenge's statement, or to its negation. See `docs/equivalent.md`."""

import json
import re
import threading
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

from soundproof.core.task import Limits
from soundproof.kernel.challenge import Challenge
from soundproof.kernel.trial import Outcome, Trial
from soundproof.lean.pool import Warm
from soundproof.lean.report import Report
from soundproof.lean.usage import OverLimit
from soundproof.text.lean import read_attempt, read_file, split_header

# In Lean's thousands: for one tactic, and for each of the two searches. Lean's default is 200,000.
_STEP_HEARTBEATS, _TOTAL_HEARTBEATS = 3_000, 60_000
_CONTROLS_KEPT = 4096
_RESTATED = ("missing_theorem", "statement_mismatch", "definition_mismatch")
_DENIAL = re.compile(r"[¬≠∃]|\b(?:Not|Ne|Exists|False|false)\b")


@dataclass(frozen=True)
class _Control:
    """What the search does with no attempt. It comes from a fork that ran only the task's text."""

    theorems: list[list[int]]
    """For each part of each theorem, how many levels of the search fail to prove it."""
    negations: dict[str, int]
    negations_hand_over: bytes


class Bridge:
    """Safe to call from many threads."""

    def __init__(self, disproof_reward: float) -> None:
        self._disproof_reward = disproof_reward
        self._controls: dict[str, _Control | None] = {}  # Least recently used first.
        self._lock = threading.Lock()

    def __call__(self, trial: Trial, challenge: Challenge, strict: Outcome) -> Outcome | None:
        """The outcome of an equivalent statement or of a disproof, if the attempt proves either."""
        if strict.header is None or strict.reason not in (*_RESTATED, "sorry", "compile_error"):
            return None
        readings = _readings(trial, challenge, strict)
        # A file that states the theorem itself and leaves it as `sorry` has no other version of it.
        restated = strict.reason != "sorry"
        if not readings or not (restated or _DENIAL.search(strict.text)):
            return None
        control = self._control(trial, challenge)
        if control is None:
            return None
        restated &= any(any(parts) for parts in control.theorems)
        goals = {"theorems": control.theorems * restated, "negations": [*control.negations.items()]}
        try:
            with ExitStack() as leases:
                judges = trial.lease_judges(leases, challenge, strict.header)
                start = replace(challenge.start, header=strict.header)
                provers = trial.lease(leases, challenge, start, strict.header)
                found, proof = _search(trial, challenge, provers, trial.limits, readings, goals)
                if found == "equivalent" and restated and _accepts(trial, challenge, judges, proof):
                    message = "the challenge's statement follows from the attempt's own version of it"
                    return Outcome("equivalent", message, reward=1)
                if isinstance(found, str) and found in control.negations:
                    stated = control.negations_hand_over
                    negation = replace(challenge, hand_over=stated, theorems=(found,), holes=())
                    if _accepts(trial, negation, judges, proof):
                        return self._disproved(trial)
        except OverLimit:
            pass
        return None

    def _disproved(self, trial: Trial) -> Outcome:
        warning = f"task {trial.task.id}: its statement is false; an attempt proves the negation"
        message = "the attempt proves that the challenge's statement is false"
        return Outcome("disproved", message, reward=self._disproof_reward, warnings=(warning,))

    def _control(self, trial: Trial, challenge: Challenge) -> _Control | None:
        """`None` if it did not finish, which is not the same as failing to find a proof."""
        key = trial.task.digest()
        with self._lock:
            if key in self._controls:
                self._controls[key] = self._controls.pop(key)
                return self._controls[key]
        control = None
        try:
            with trial.pool.lease(challenge.start, challenge.limits, trial.cancelled) as warm:
                found, stated = _search(trial, challenge, warm, challenge.limits, [], None)
            if found:
                control = _Control(found["theorems"], dict(found["negations"]), stated)
        except OverLimit:
            pass
        with self._lock:
            self._controls[key] = control
            if len(self._controls) > _CONTROLS_KEPT:
                del self._controls[next(iter(self._controls))]
        return control


def _readings(trial: Trial, challenge: Challenge, strict: Outcome) -> list[str]:
    """The texts that may compile. The challenge's definitions, put back, can clash with the attempt's."""
    if strict.reason != "compile_error":
        return [strict.text]
    task = trial.task
    submission = read_attempt(trial.proof, task.challenge or "", challenge.theorems, task.definition_names)
    written = read_file(trial.proof)[1].text
    return [each.text for each in submission.readings if each.text == written != strict.text]


def _search(
    trial: Trial, challenge: Challenge, warm: Warm, limits: Limits, readings: list[str], goals: object
) -> tuple[Any, bytes]:
    """One request of `Tools/Bridge/Serve.lean`: what it claims to have found, and its hand-over."""
    request: dict[str, object] = {
        "challenge": split_header(trial.task.challenge or "")[1],
        "theorems": challenge.theorems,
        "holes": trial.task.definition_names,
        "axioms": challenge.axioms,
        "stepHeartbeats": _STEP_HEARTBEATS,
        "totalHeartbeats": _TOTAL_HEARTBEATS,
        "readings": readings,
        "control": goals,
    }
    with trial.pool.child(warm, limits, trial.cancelled) as child:
        child.send({"role": "bridge"}, request)
        reply, hand_over = child.receive(1), child.receive(limits.handover_mb)
        child.settle()
    try:
        return json.loads(reply), hand_over
    except (ValueError, RecursionError):
        return None, b""


def _accepts(trial: Trial, challenge: Challenge, judges: Warm, hand_over: bytes) -> bool:
    return trial.judge(challenge, Report(diagnostics=()), hand_over, judges).reason is None
