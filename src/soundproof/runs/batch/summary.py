"""The totals of a run."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import get_args

from soundproof.core.reason import Reason
from soundproof.core.verdict import Status, Usage, Verdict
from soundproof.validity.screen import Audit

BAD_INPUT = frozenset(reason for reason in Reason if reason.fault == "input")
"""The reasons for an error that the user can mend in a file."""


@dataclass
class Summary:
    """Totals over the whole out file, verdicts from earlier runs included."""

    counts: Counter[tuple[Status, str | None]] = field(default_factory=Counter)
    reward: float = 0
    warnings: dict[str, None] = field(default_factory=dict)
    usage: Usage = field(default_factory=Usage)
    resumed: int = 0
    copied: int = 0
    """Verdicts that this run copied from identical attempts."""
    checked: int = 0
    """Verdicts that this run had from the engine."""
    seconds: float = 0
    bad_task_rows: int = 0
    audit: Audit | None = None
    """Set when a screen may skip attempts."""

    def add(self, verdict: Verdict) -> None:
        self.counts[verdict.status, verdict.reason] += 1
        self.reward += verdict.reward or 0
        if verdict.usage:
            self.usage += verdict.usage
        if self.audit:
            self.audit.add(verdict)
        self.warnings.update(dict.fromkeys(verdict.warnings))

    @property
    def total(self) -> int:
        return self.counts.total()

    def count(self, status: Status) -> int:
        return sum(n for (found, _), n in self.counts.items() if found == status)

    @property
    def exit_status(self) -> int:
        errors = {reason for status, reason in self.counts if status == "error"}
        return 2 if self.bad_task_rows or errors & BAD_INPUT else 3 if errors else 0

    def lines(self) -> list[str]:
        """The summary as text. Nulls stay out of the mean, and their share is always given."""
        lines = []
        for status in get_args(Status):
            reasons = [
                f"{why} {n:,}" for (found, why), n in self.counts.most_common() if found == status and why
            ]
            if count := self.count(status):
                lines.append(f"{status:<12} {count:,}" + (f" ({', '.join(reasons)})" if reasons else ""))
        if (usage := self.usage).calls:
            cost = "" if usage.cost is None else f", costing {usage.cost:,.4f}"
            lines.append(
                f"judge        {usage.calls:,} replies, {usage.prompt_tokens:,} tokens in "
                f"({usage.cached_tokens:,} cached), {usage.completion_tokens:,} out{cost}"
            )
        nulls = self.count("error")
        graded = self.total - nulls
        mean = f"{self.reward / graded:.4f} over {graded:,} graded" if graded else "none: nothing was graded"
        rate = self.checked / self.seconds if self.seconds else 0
        return [
            *lines,
            f"mean reward  {mean}",
            f"nulls        {nulls / max(self.total, 1):.2%} ({nulls:,} of {self.total:,})",
            f"throughput   {rate:,.1f} attempts/s ({self.checked:,} checked in {self.seconds:,.1f} s, "
            f"{self.copied:,} copied, {self.resumed:,} kept from an earlier run)",
            *(self.audit.lines() if self.audit else ()),
            *(f"warning: {warning}" for warning in self.warnings),
        ]
