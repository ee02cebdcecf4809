"""`soundproof rollout`: sample a policy, and grade what it writes."""

import functools
import json
import os
from contextlib import closing
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from pydantic import ValidationError

from soundproof.cli import options
from soundproof.cli.judging import Judging
from soundproof.cli.options import say
from soundproof.cli.predicting import Predicting
from soundproof.core.errors import InputError
from soundproof.core.plural import plural
from soundproof.rows import is_text, read_text
from soundproof.rows.text import NOT_TEXT
from soundproof.rows.values import explain
from soundproof.tasks import read_tasks

if TYPE_CHECKING:
    from soundproof.runs.rollout.sampler import Tally

_asking = functools.partial(typer.Option, rich_help_panel="Asking the policy")
_reaching = functools.partial(typer.Option, rich_help_panel="Endpoint and budget")
_FLAGS = {"deadline": "--deadline", "tokens": "--budget-tokens", "cost": "--budget-cost"}


class Api(StrEnum):
    chat = "chat"
    completion = "completion"


class Prefill(StrEnum):
    none = "none"
    block = "block"
    statement = "statement"


@dataclass(frozen=True)
class Asking:
    api: Annotated[Api, _asking(metavar="KIND", help="chat, or completion for raw text.")] = Api.chat
    prefill: Annotated[
        Prefill, _asking(metavar="WHAT", help="Continue an open Lean `block`, or the `statement`.")
    ] = Prefill.none
    template: Annotated[
        Path | None, _asking(metavar="FILE", help="A prompt with {{statement}} or {{prompt}} in it.")
    ] = None
    system: Annotated[str | None, _asking(metavar="TEXT", help="A system message.")] = None
    temperature: Annotated[float | None, _asking(metavar="T")] = None
    top_p: Annotated[float | None, _asking(metavar="P")] = None
    max_tokens: Annotated[int | None, _asking(metavar="N", help="Of one reply.")] = None
    seed: Annotated[int | None, _asking(metavar="N")] = None
    extra_body: Annotated[str, _asking(metavar="JSON", help="More fields for the request.")] = "{}"

    def fields(self) -> dict[str, Any]:
        try:
            extra_body = json.loads(self.extra_body)
        except ValueError as error:
            raise InputError(f"--extra-body is not JSON: {error}") from None
        template = self.template and read_text(self.template).replace("\r\n", "\n").replace("\r", "\n")
        if template and not is_text(template):
            raise InputError(f"{self.template} {NOT_TEXT}")
        plain = {"api": self.api.value, "prefill": self.prefill.value}
        return vars(self) | plain | {"template": template, "extra_body": extra_body}


@dataclass(frozen=True)
class Reaching:
    key_env: Annotated[str | None, _reaching(metavar="NAME", help="The variable that holds the key.")] = None
    concurrency: Annotated[int, _reaching(metavar="N", help="Requests at once.")] = 32
    retries: Annotated[int, _reaching(metavar="N", help="Of a failed request.")] = 2
    deadline: Annotated[float, _reaching(metavar="SECONDS", help="For one reply.")] = 1800
    prices: Annotated[str | None, _reaching(metavar="IN,OUT[,CACHED]", help="Of a million tokens.")] = None
    budget_tokens: Annotated[int | None, _reaching(metavar="N", help="The policy's, in all.")] = None
    budget_cost: Annotated[float | None, _reaching(metavar="COST", help="Policy and judge, in all.")] = None

    def fields(self) -> dict[str, Any]:
        if self.key_env is not None and not os.environ.get(self.key_env):
            raise InputError("--key-env takes the name of a variable that is set, not the key itself")
        prices = self.prices.split(",") if self.prices else []
        if len(prices) not in (0, 2, 3):
            raise InputError("--prices takes IN,OUT or IN,OUT,CACHED, such as 1.25,10")
        return {
            **dict(zip(("input_price", "output_price", "cached_price"), prices, strict=False)),
            **{name: getattr(self, name) for name in ("concurrency", "retries", "deadline")},
            "api_key": self.key_env and os.environ[self.key_env],
        }


def rollout(
    tasks: Annotated[
        str, typer.Argument(metavar="TASKS", help="A task file, or a built-in set: `starter`, `olympiad`.")
    ],
    model: Annotated[str, typer.Option(metavar="NAME", help="The policy, as its server names it.")],
    base_url: Annotated[str, typer.Option(metavar="URL", help="An OpenAI-compatible endpoint.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The run folder.")],
    n: Annotated[int, typer.Option("-n", metavar="N", min=1, help="Samples for each task.")] = 1,
    repair_turns: Annotated[
        int, typer.Option(metavar="N", min=0, help="Further tries at a Lean task, given Lean's errors.")
    ] = 0,
    stop_at_success: Annotated[
        bool, typer.Option("--stop-at-success", help="Leave a task once it is solved.")
    ] = False,
    credit_cut_off: Annotated[
        bool, typer.Option("--credit-cut-off", help="Let a cut-off reply earn partial credit.")
    ] = False,
    *,
    asking: Asking,
    reaching: Reaching,
    lean: options.LeanAnywhere,
    judging: Judging,
    predicting: Predicting,
) -> None:
    """Sample a model on tasks and grade it. Run it again to resume."""
    from soundproof.cli.rollout_display import RolloutDisplay
    from soundproof.runs.rollout.budget import Budget
    from soundproof.runs.rollout.folder import Sampling
    from soundproof.runs.rollout.run import roll_out
    from soundproof.runs.rollout.server import Server

    try:
        sampling = Sampling(**asking.fields())
        server = Server(base_url=base_url, **reaching.fields())
        budget = Budget(tokens=reaching.budget_tokens, cost=reaching.budget_cost)
    except ValidationError as error:
        name = str(error.errors()[0]["loc"][0])
        flag = "--prices" if name.endswith("_price") else _FLAGS.get(name, f"--{name.replace('_', '-')}")
        raise InputError(explain(error).replace(f"`{name}`:", flag)) from None
    found = read_tasks(tasks)
    for bad in found.bad_rows:
        say(str(bad), err=True)
    display = RolloutDisplay()
    try:
        with options.make_engine(found.tasks.values(), lean, judging, predicting) as engine, closing(display):
            tally = roll_out(
                engine,
                out,
                model=model,
                server=server,
                n=n,
                sampling=sampling,
                repair_turns=repair_turns,
                stop_at_success=stop_at_success,
                credit_cut_off=credit_cut_off,
                budget=budget,
                progress=display.show,
            )
    except KeyboardInterrupt:
        say("Stopped. Run the same command to resume.", err=True)
        raise
    _summarise(out, tally)
    if predicting.screen_miss_rate:
        _show_audit(out, predicting.screen_miss_rate)
    raise typer.Exit(2 if found.bad_rows else 3 if tally.nulls else 0)


def _show_audit(out: Path, miss_rate: float) -> None:
    from soundproof.runs.rollout.folder import Folder
    from soundproof.validity.screen import Audit

    audit = Audit(miss_rate)
    for verdict in Folder(out).verdicts():
        audit.add(verdict)
    say("\n".join(audit.lines()))


def _summarise(out: Path, tally: "Tally") -> None:
    from soundproof.runs import Run
    from soundproof.runs.summary import summary_lines

    say("\n".join(summary_lines([Run(out)])))
    nulls = plural(tally.nulls, "null")
    say(f"{tally.passed:,} of {tally.graded:,} graded samples passed, with {nulls}, in {out}")
    if tally.failures:
        say(f"{plural(tally.failures, 'sample')} failed; the last time, {tally.last_failure}.", err=True)
    if tally.failures or tally.nulls:
        say("Run the same command to retry the failed samples and the nulls.", err=True)
    if tally.over_budget:
        left = plural(tally.over_budget, "sample")
        say(f"The budget ran out with {left} to go. Raise it to resume.", err=True)
