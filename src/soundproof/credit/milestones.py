"""Pays for the milestones that an attempt proves. Lean finds them, and the judge decides each one."""

import json
import math
import threading
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

from soundproof.core.verdict import Earned
from soundproof.credit.milestones_harvest import harvest, keeping_what_is_done, texts_of
from soundproof.credit.milestones_stated import Goal, Stated, state_milestones
from soundproof.kernel.challenge import Challenge, Challenges
from soundproof.kernel.judge import Accepted
from soundproof.kernel.trial import Outcome, Trial
from soundproof.lean.pool import Warm
from soundproof.lean.process import Process
from soundproof.lean.report import EMPTY_HAND_OVER

# The faults that may lie beside a full proof. With any other the targets themselves were judged.
_ELSEWHERE = ("compile_error", "resource_limit", "kernel_rejected")
_CLAIMS_PER_GOAL = 4
_MAX_BY = 200


class Milestones:
    """One for each engine. Safe to call from many threads."""

    def __init__(self, cap: float) -> None:
        self._cap = cap
        self._challenges: Challenges | None = None
        self._lock = threading.Lock()

    def state(self, trial: Trial, challenge: Challenge) -> Stated:
        """Raises `BrokenTask`. Call it for every attempt, so that none can choose between 0 and null."""
        with self._lock:
            self._challenges = challenges = self._challenges or Challenges(trial.pool)
        return state_milestones(challenges, trial, challenge)

    def pay(self, trial: Trial, stated: Stated, strict: Outcome) -> Outcome:
        """`strict` with what the attempt has earned."""
        if not any(goal.weight for goal in stated.goals) and strict.reason not in _ELSEWHERE:
            return strict
        header, texts = texts_of(trial, stated.challenge, strict)
        best = strict
        with ExitStack() as leases:
            if not (texts and (parents := trial.parents(leases, stated.challenge, header))):
                return strict
            provers, judges = parents
            for text in texts:
                search = _Search(trial, stated, judges, harvest(trial, provers, text))
                share, earned = _shares(stated, search.run())
                if self._cap * share > best.reward:
                    best = replace(strict, reward=self._cap * share, milestones=earned)
                if share == 1:
                    break
        return best


def _shares(stated: Stated, proved: dict[Goal, str]) -> tuple[float, tuple[Earned, ...]]:
    weights = {goal: goal.weight for goal in stated.goals}
    if stated.targets and all(goal in proved for goal in stated.targets):
        weights = dict.fromkeys(stated.targets, 1)
    # Scaled first, so that huge weights cannot overflow.
    largest = max(weights.values(), default=0)
    weights = {goal: weight / largest for goal, weight in weights.items() if weight}
    total = math.fsum(weights.values())
    paid = [goal for goal in weights if goal in proved]
    earned = tuple(Earned(name=goal.name, share=weights[goal] / total, by=proved[goal]) for goal in paid)
    return math.fsum(weights[goal] for goal in paid) / total if paid else 0, earned


@dataclass
class _Search:
    trial: Trial
    stated: Stated
    judges: Warm
    facts: bytes
    proved: dict[Goal, str] = field(default_factory=dict)

    def run(self) -> dict[Goal, str]:
        """What is proved, and by what."""
        if self.facts == EMPTY_HAND_OVER:
            return {}
        trial, challenge = self.trial, self.stated.challenge
        job: dict[str, object] = {"holes": trial.task.definition_names, "axioms": challenge.axioms}
        with keeping_what_is_done(), trial.pool.child(self.judges, trial.limits, trial.cancelled) as matcher:
            matcher.send({"role": "match"}, job, challenge.context_hand_over, challenge.hand_over, self.facts)
            for goal in self.stated.targets:
                self._find(matcher, goal)
            if not self.proved or len(self.proved) < len(self.stated.targets):
                for goal in self.stated.milestones:
                    self._find(matcher, goal)
        return self.proved

    def _find(self, matcher: Process, goal: Goal) -> None:
        """A claim that the judge refuses must not hide a sound one behind it."""
        refused: list[str] = []
        for _ in range(_CLAIMS_PER_GOAL):
            matcher.send({"goal": goal.theorem, "avoid": refused})
            used: dict[str, str] = dict(json.loads(matcher.receive()))
            claim = matcher.receive(self.trial.limits.handover_mb)
            if not (used and claim):
                return
            with keeping_what_is_done():
                ruling = self.trial.rule(self.stated.challenge, self.judges, claim, goal.theorem)
                if isinstance(ruling, Accepted):
                    self.proved[goal] = ", ".join(dict.fromkeys(used.values()))[:_MAX_BY]
                    return
            refused += used
