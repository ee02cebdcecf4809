"""The options that say what an unfinished Lean proof is paid."""

import functools
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Literal

import typer
from pydantic import ValidationError

from soundproof.core.errors import InputError
from soundproof.credit import PartialCredit
from soundproof.rows.values import explain

_option = functools.partial(typer.Option, rich_help_panel="Credit")
_FLAGS = {
    "cap": "--credit-cap",
    "disproof_reward": "--disproof-reward",
    "progress_cap": "--progress-cap",
    "show_milestones": "--show-milestones",
}


class CreditMode(StrEnum):
    strict = "strict"
    partial = "partial"


@dataclass(frozen=True)
class Crediting:
    credit: Annotated[
        CreditMode,
        _option(metavar="MODE", help="Pay only 1 or 0 (strict), or also pay for progress (partial)."),
    ] = CreditMode.strict
    cap: Annotated[
        float | None,
        _option(
            _FLAGS["cap"], metavar="R", help="Pay this much for proving every milestone (0.5 unless set)."
        ),
    ] = None
    disproof_reward: Annotated[
        float | None, _option(metavar="R", help="Pay this much for proving the task false (0 unless set).")
    ] = None
    progress_cap: Annotated[
        float | None, _option(metavar="R", help="Let the LLM judge pay up to this for unfinished Lean.")
    ] = None
    show_milestones: Annotated[
        bool, _option(_FLAGS["show_milestones"], help="List the milestones in prompts.")
    ] = False

    def credit_settings(self) -> Literal["strict"] | PartialCredit:
        given = {name: value for name in _FLAGS if (value := getattr(self, name)) is not None}
        if not self.show_milestones:
            del given["show_milestones"]
        if self.credit is CreditMode.strict:
            if given:
                raise InputError(f"{_FLAGS[next(iter(given))]} needs --credit partial")
            return "strict"
        try:
            return PartialCredit(**given)
        except ValidationError as error:
            cause = explain(error)
            for name, flag in _FLAGS.items():
                cause = cause.replace(f"`{name}`:", flag)
            raise InputError(cause) from None
