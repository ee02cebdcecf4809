"""What partial credit pays."""

from typing import Self

from pydantic import Field, model_validator

from soundproof.core.task import Value


class PartialCredit(Value):
    """`Engine(credit="partial")` uses the defaults."""

    cap: float = Field(default=0.5, gt=0, lt=1)
    """The reward for every milestone without a whole proof."""
    disproof_reward: float = Field(default=0, ge=0, le=1)
    progress_cap: float = Field(default=0, ge=0)
    """The most that an LLM judge may pay for an unfinished attempt. At 0 no judge is asked."""
    show_milestones: bool = False
    """Whether prompts list the milestones, and feedback names those earned."""

    @model_validator(mode="after")
    def _kernel_pays_more(self) -> Self:
        if self.progress_cap >= self.cap:
            raise ValueError("the progress cap must be lower than the cap")
        return self
