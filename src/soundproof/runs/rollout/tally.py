"""How far a run has come."""

from dataclasses import dataclass


@dataclass
class Tally:
    """Counts of samples, those of earlier runs in the folder included."""

    total: int
    graded: int = 0
    passed: int = 0
    nulls: int = 0
    failures: int = 0
    """Samples, or repair turns of them, that the endpoint lost."""
    skipped: int = 0
    """Not asked for, since their task was solved or is broken."""
    over_budget: int = 0
    resumed: int = 0
    """Those that an earlier run had finished."""
    tokens: int = 0
    cost: float = 0
    last_failure: str | None = None

    @property
    def done(self) -> int:
        return self.graded + self.nulls + self.failures + self.skipped + self.over_budget
