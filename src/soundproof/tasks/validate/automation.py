"""Plain automation under a small budget. It runs as an attempt, so the judge confirms whatever it finds."""

from __future__ import annotations

import re
from collections.abc import Sequence

from soundproof.core.task import Attempt, Task
from soundproof.core.verdict import Verdict
from soundproof.session.grader import Grading
from soundproof.tasks.validate.challenge_text import ChallengeText
from soundproof.text.lean import Header

HEARTBEATS = 1000
"""In Lean's thousands, for one theorem. Lean's default is 200,000."""

_CORE = ("rfl", "omega", "decide", "simp_all", "grind")
_LIBRARY = ("norm_num", "linarith", "positivity", "aesop")
_TOOLCHAIN = {"Init", "Std", "Lean"}
_SMALL_CASES = ("0", "1", "2", "0 0", "0 1", "1 0", "1 1", "[]", "[0]", "[0, 1]")
COUNTEREXAMPLES = tuple(f"(intro claim; exact absurd (@claim {case}) (by decide))" for case in _SMALL_CASES)
"""Tactics for a negation: they try the claim at small values."""

_UNPARSED = re.compile("unknown tactic|unexpected |expected token")
_OUT_OF_BUDGET = re.compile("maximum (?:number of heartbeats|recursion depth)")


class Automation:
    """Tries the tactics that a task's header has. Safe to call from many threads."""

    def __init__(self, engine: Grading, heartbeats: int = HEARTBEATS) -> None:
        self._engine, self._heartbeats = engine, heartbeats
        self._lacking: dict[Header, set[str]] = {}

    def prove(self, task: Task, first: Sequence[str] = ()) -> Verdict | None:
        """The verdict on the best try at all theorems of one of the engine's tasks; `None` if it has holes.

        The tactics in `first` are tried before the usual ones.
        """
        outline = ChallengeText(task)
        if task.definition_names or not outline.theorems:
            return None
        has_libraries = any(each.name[0] not in _TOOLCHAIN for each in outline.header.imports)
        usual = [f"(intros; {name}; done)" for name in _CORE + _LIBRARY * has_libraries]
        lacking = self._lacking.setdefault(outline.header, set())
        tactics = [each for each in (*first, *usual) if each not in lacking]
        verdict = None
        while tactics:
            proof = self._attempt(outline, tactics)
            verdict = self._engine.grade(Attempt(task_id=task.id, proof=proof))
            error = next((each for each in verdict.diagnostics if each.severity == "error"), None)
            if not (error and error.line):
                break
            # `first` recovers neither from a tactic that does not parse nor from one that spends the budget.
            culprit = proof.split("\n")[error.line - 1].strip().removeprefix("| ")
            if culprit not in tactics:
                break
            if _UNPARSED.match(error.text):
                lacking.add(culprit)
                tactics.remove(culprit)
            elif _OUT_OF_BUDGET.search(error.text) and len(outline.theorems) == 1:
                tactics = tactics[tactics.index(culprit) + 1 :]
            else:
                break
        return verdict

    def _attempt(self, outline: ChallengeText, tactics: Sequence[str]) -> str:
        value = "by\n    first" + "".join(f"\n    | {tactic}" for tactic in tactics)
        budget = f"set_option maxHeartbeats {self._heartbeats} in\n"
        return outline.rewrite({each: budget + outline.declare(each, value) for each in outline.theorems})
