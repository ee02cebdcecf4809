"""What checking a file gives, in the field names of Lean's REPL. See `lean/Worker/Tools/Snippet.lean`."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from soundproof.core.task import Value
from soundproof.lean.usage import Use

# Later versions of Lean write backticks, and clients search for these quotes.
USES_SORRY = "declaration uses 'sorry'"


class Place(Value):
    """Lines count from 1, and columns in characters from 0."""

    line: int
    column: int


TOP = Place(line=1, column=0)


class Message(Value):
    severity: Literal["info", "warning", "error"]
    pos: Place
    endPos: Place | None = None
    data: str

    @classmethod
    def error(cls, data: str, pos: Place = TOP, end: Place | None = None) -> Message:
        return cls(severity="error", pos=pos, endPos=end or pos, data=data)

    def as_the_repl_says(self) -> Message:
        data = self.data.strip()
        if self.severity == "warning" and data.startswith("declaration uses `sorry"):
            data = USES_SORRY
        return self if data == self.data else self.model_copy(update={"data": data})


class Sorry(Value):
    pos: Place
    endPos: Place
    goal: str


class Transcript(Value):
    messages: tuple[Message, ...]
    sorries: tuple[Sorry, ...] = ()

    @property
    def failed(self) -> bool:
        return any(each.severity == "error" for each in self.messages)


@dataclass(frozen=True)
class Checked:
    """A transcript, or an `error` that says why there is none: a timeout, or a fault of ours."""

    transcript: Transcript | None = None
    error: str | None = None
    timed_out: bool = False
    seconds: float = 0
    used: Use = field(default_factory=Use)

    @classmethod
    def refused(cls, why: str, seconds: float = 0) -> Checked:
        return cls(Transcript(messages=(Message.error(why),)), seconds=seconds)

    @classmethod
    def timeout(cls, seconds: float) -> Checked:
        return cls(
            error=f"Lean REPL command timed out in {seconds:g} seconds", timed_out=True, seconds=seconds
        )
