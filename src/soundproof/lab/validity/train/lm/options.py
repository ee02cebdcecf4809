"""The settings of a training run."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from soundproof.core.errors import InputError

BASE = "Goedel-LM/Goedel-Prover-V2-8B"
REVISION = "dfd02e6271a58375dfbf3ece0175277cf6b6a89a"


class LoraOptions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    base: str = Field(default=BASE, min_length=1)
    revision: str | None = None
    epochs: int = Field(default=1, ge=1)
    target_epochs: int = Field(default=1, ge=1)
    learning_rate: float = Field(default=1e-4, gt=0)
    rank: int = Field(default=16, ge=1)
    max_tokens: int = Field(default=1536, ge=1)
    batch_tokens: int = Field(default=4096, ge=1)

    @classmethod
    def read(cls, given: Mapping[str, Any]) -> Self:
        try:
            options = cls.model_validate(dict(given))
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(f"--{str(first['loc'][0]).replace('_', '-')}: {first['msg']}") from None
        if options.base == BASE and not options.revision:
            return options.model_copy(update={"revision": REVISION})
        return options
