"""`soundproof validity`: the commands that make, measure and serve a validity model."""

from collections.abc import Callable

import typer

from soundproof.cli.groups import expand_groups
from soundproof.cli.options import guarded
from soundproof.cli.validity_data import data
from soundproof.cli.validity_eval import eval_
from soundproof.cli.validity_serve import export, selfcheck, serve
from soundproof.cli.validity_train import train

validity = typer.Typer(
    name="validity", no_args_is_help=True, help="Predict whether a Lean file compiles, without Lean."
)

_COMMANDS: tuple[Callable[..., None], ...] = (data, train, eval_, serve, export, selfcheck)
for _command in _COMMANDS:
    validity.command(_command.__name__.strip("_"))(guarded(expand_groups(_command)))
