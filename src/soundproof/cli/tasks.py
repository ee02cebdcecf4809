"""`soundproof tasks`: the commands that make and convert task files."""

from collections.abc import Callable

import typer

from soundproof.cli.groups import expand_groups
from soundproof.cli.options import guarded
from soundproof.cli.tasks_export import export_harbor
from soundproof.cli.tasks_export_verl import export_verl
from soundproof.cli.tasks_gaps import assemble, split
from soundproof.cli.tasks_import import import_
from soundproof.cli.tasks_ladder import holdout, ladder
from soundproof.cli.tasks_milestones import milestones
from soundproof.cli.tasks_mine import mine
from soundproof.cli.tasks_validate import validate

tasks = typer.Typer(name="tasks", no_args_is_help=True, help="Make and convert task files.")

_COMMANDS: tuple[Callable[..., None], ...] = (import_, mine, export_harbor, export_verl, validate)
_COMMANDS += (milestones, ladder, holdout, split, assemble)
for _command in _COMMANDS:
    tasks.command(_command.__name__.strip("_").replace("_", "-"))(guarded(expand_groups(_command)))
