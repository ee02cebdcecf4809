"""How an export fared."""

from __future__ import annotations

from typing import Literal

from pydantic import BaseModel, computed_field

from soundproof.validity.serve.settings import Demands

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


class Gate(BaseModel, frozen=True):
    name: str
    status: Literal["pass", "fail", "not run"]
    detail: str = ""


class Load(BaseModel, frozen=True):
    answered: int
    failed: int
    seconds: float
    attempts_per_second: float
    mean_characters: float


class Report(BaseModel, frozen=True):
    demands: Demands
    gates: tuple[Gate, ...]
    load: Load | None = None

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
        if self.demands != Demands():
            lines.append("These are not the public task's own limits.")
        return [*lines, "Selfcheck passed." if self.passed else "Selfcheck failed."]
