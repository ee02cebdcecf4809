"""The options of every command that calls a judge."""

import functools
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import ValidationError

from soundproof.core.errors import InputError
from soundproof.rows.values import explain
from soundproof.rubric import Judge, Panel

_option = functools.partial(typer.Option, rich_help_panel="Judging prose")
_DEFAULT = Judge()


@dataclass(frozen=True)
class Judging:
    """The model, base URL and key variable can each be given once, or once for each judge of a panel."""

    judge_model: Annotated[
        list[str] | None,
        _option(metavar="NAME", help=f"Name the judge, {_DEFAULT.model} unless set. Repeat it for a panel."),
    ] = None
    judge_base_url: Annotated[
        list[str] | None, _option(metavar="URL", help="Reach the judge at this OpenAI-compatible endpoint.")
    ] = None
    judge_key_env: Annotated[
        list[str] | None, _option(metavar="NAME", help="Read the judge's key from this variable.")
    ] = None
    judge_no_key: Annotated[bool, _option("--judge-no-key", help="Send the judge no key.")] = False
    judge_samples: Annotated[int, _option(metavar="N", help="Ask each judge for this many scores.")] = 1
    judge_combine: Annotated[
        str, _option(metavar="HOW", help="Combine the scores by mean, median or min.")
    ] = "mean"
    judge_effort: Annotated[str, _option(metavar="LEVEL", help="Ask for this reasoning effort, or none.")] = (
        str(_DEFAULT.effort)
    )
    judge_tier: Annotated[str, _option(metavar="TIER", help="Ask for this service tier, or none.")] = str(
        _DEFAULT.service_tier
    )
    judge_temperature: Annotated[str, _option(metavar="T", help="Sample the judge at this temperature.")] = (
        "none"
    )
    judge_max_tokens: Annotated[
        str, _option(metavar="N", help="Limit the judge's reply to this many tokens, or none.")
    ] = str(_DEFAULT.max_tokens)
    judge_extra_body: Annotated[str, _option(metavar="JSON", help="Add these fields to each request.")] = "{}"
    judge_attempts: Annotated[
        int, _option(metavar="N", help="Ask this often in all when a reply has no score.")
    ] = _DEFAULT.attempts
    judge_retries: Annotated[
        int,
        _option(
            metavar="N",
            help="Repeat a failed request this often. Unless this is 0, a busy judge is waited for.",
        ),
    ] = _DEFAULT.retries
    judge_deadline: Annotated[
        float, _option(metavar="SECONDS", help="Give up on a score after this long.")
    ] = _DEFAULT.deadline
    judge_concurrency: Annotated[int, _option(metavar="N", help="Send this many requests at once.")] = (
        _DEFAULT.concurrency
    )
    judge_max_chars: Annotated[int, _option(metavar="N", help="Give 0 to a proof with more characters.")] = (
        _DEFAULT.max_proof_chars
    )
    judge_keep_appeals: Annotated[
        bool,
        _option("--judge-keep-appeals", help="Do not grade a proof again without its appeals to the grader."),
    ] = False
    judge_blame_scoreless: Annotated[bool, _option(help="Give 0 to a proof if it alone gets no score.")] = (
        _DEFAULT.blame_scoreless
    )
    judge_prices: Annotated[
        str | None,
        _option(metavar="IN,OUT[,CACHED]", help="Count the cost by these prices of a million tokens."),
    ] = None
    judge_log: Annotated[
        Path | None, _option(metavar="FILE", help="Append the judge's analyses to this file.")
    ] = None

    def settings(self) -> Judge | Panel:
        """The judge or panel that these options describe. Raises `InputError`."""
        try:
            judges = [Judge(**self._shared(), **own) for own in self._per_judge()]
            panel = Panel.model_validate(
                {"judges": judges, "samples": self.judge_samples, "combine": self.judge_combine}
            )
        except ValidationError as error:
            raise InputError(f"the judge's {explain(error)}") from None
        return panel if len(judges) * panel.samples > 1 else judges[0]

    def _per_judge(self) -> list[dict[str, Any]]:
        if self.judge_no_key and self.judge_key_env:
            raise InputError("--judge-no-key contradicts --judge-key-env")
        if not all(os.environ.get(name) for name in self.judge_key_env or ()):
            raise InputError("--judge-key-env takes the name of a variable that is set, not the key itself")
        keys = [""] if self.judge_no_key else [os.environ[name] for name in self.judge_key_env or ()]
        columns = {"model": self.judge_model or [], "base_url": self.judge_base_url or [], "api_key": keys}
        size = max(1, *map(len, columns.values()))
        if any(len(column) not in (0, 1, size) for column in columns.values()):
            raise InputError("give --judge-model, --judge-base-url and --judge-key-env once, or once a judge")
        if len(set(columns["base_url"])) > 1 and len(keys) < size and not self.judge_no_key:
            raise InputError("judges at several URLs need a --judge-key-env each, so that no key goes astray")
        return [{name: c[i % len(c)] for name, c in columns.items() if c} for i in range(size)]

    def _shared(self) -> dict[str, Any]:
        prices = self.judge_prices.split(",") if self.judge_prices else []
        if len(prices) not in (0, 2, 3):
            raise InputError("--judge-prices takes IN,OUT or IN,OUT,CACHED, such as 1.25,10")
        try:
            extra_body = json.loads(self.judge_extra_body)
        except ValueError as error:
            raise InputError(f"--judge-extra-body is not JSON: {error}") from None
        optional = {
            "effort": self.judge_effort,
            "service_tier": self.judge_tier,
            "temperature": self.judge_temperature,
            "max_tokens": self.judge_max_tokens,
        }
        return {
            **{name: None if text.lower() in ("none", "") else text for name, text in optional.items()},
            **dict(zip(("input_price", "output_price", "cached_price"), prices, strict=False)),
            "extra_body": extra_body,
            "attempts": self.judge_attempts,
            "retries": self.judge_retries,
            "deadline": self.judge_deadline,
            "concurrency": self.judge_concurrency,
            "max_proof_chars": self.judge_max_chars,
            "remove_appeals": not self.judge_keep_appeals,
            "blame_scoreless": self.judge_blame_scoreless,
            "log": self.judge_log,
        }
