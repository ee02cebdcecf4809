"""The limits that the self-check holds an export to, and its report."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, computed_field

TITLES = {
    "provenance": "provenance present",
    "hashes": "hashes match",
    "no_lean": "no Lean or subprocess in the served code",
    "starts": "healthy in time",
    "answer": "a well-formed answer",
    "load": "every request in time",
    "no_failures": "no request failed",
    "healthy_after": "healthy afterwards",
}


@dataclass(frozen=True)
class LoadTarget:
    """What the public task asks of a server."""

    requests: int = 3540
    concurrency: int = 64
    start_seconds: float = 300
    load_seconds: float = 600


class Gate(BaseModel, frozen=True):
    """The result of one of the self-check's tests, all of which must pass."""

    name: str
    status: Literal["pass", "fail", "not run"]
    detail: str = ""


class LoadResult(BaseModel, frozen=True):
    answered: int
    failed: int
    seconds: float
    attempts_per_second: float
    mean_characters: float


class SelfcheckReport(BaseModel, frozen=True):
    demands: LoadTarget
    gates: tuple[Gate, ...]
    load: LoadResult | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        return all(gate.status == "pass" for gate in self.gates)

    def lines(self) -> list[str]:
        lines = [
            f"{gate.status:<8}{TITLES[gate.name]}{': ' if gate.detail else ''}{gate.detail}"
            for gate in self.gates
        ]
        if self.load:
            rate, size = self.load.attempts_per_second, self.load.mean_characters
            lines.append(f"{rate:,.1f} attempts a second, of {size:,.0f} characters on average")
        if self.demands != LoadTarget():
            lines.append("These are not the public task's own limits.")
        return [*lines, "Selfcheck passed." if self.passed else "Selfcheck failed."]
