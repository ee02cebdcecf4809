"""The fields of a stored row that statistics need. Texts and diagnostics are passed over."""

from typing import Literal, Self

from pydantic import ConfigDict, Field, model_validator

from soundproof.core.task import Value
from soundproof.core.verdict import Status, Usage, check_reward


class _Brief(Value):
    model_config = ConfigDict(extra="ignore", coerce_numbers_to_str=True)

    format: Literal[1, "1"] = 1
    task_id: str
    usage: Usage | None = None


class BriefReply(_Brief):
    attempt_id: str
    sample: int = 0
    turn: int = 0
    cut_off: bool = False


class BriefVerdict(_Brief):
    attempt_id: str | None = None
    status: Status
    reward: float | None
    reason: str | None = None
    timings: dict[str, float] = Field(default_factory=dict)
    cached: bool = False
    row: int | None = None

    @model_validator(mode="after")
    def _reward_fits_status(self) -> Self:
        check_reward(self.status, self.reward)
        return self
