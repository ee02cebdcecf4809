"""The `soundproof` command."""

from collections.abc import Callable
from typing import Annotated

import typer

from soundproof.cli import harbor_verify, rubric
from soundproof.cli.check import check
from soundproof.cli.demo import demo
from soundproof.cli.doctor import doctor
from soundproof.cli.grade import grade
from soundproof.cli.groups import expand_groups
from soundproof.cli.options import guarded, say
from soundproof.cli.report import report
from soundproof.cli.rollout import rollout
from soundproof.cli.run_tools import runs
from soundproof.cli.serve import serve
from soundproof.cli.tasks import tasks
from soundproof.cli.validity import validity

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

_COMMANDS: tuple[Callable[..., None], ...] = (demo, doctor, check, grade, rollout, report, serve)
for _command in _COMMANDS:
    app.command()(guarded(expand_groups(_command)))
app.add_typer(tasks)
app.add_typer(runs)
app.add_typer(validity)
app.add_typer(harbor_verify.app, hidden=True)
app.add_typer(rubric.app, name="rubric")


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        say(f"soundproof {version('soundproof')}")
        raise typer.Exit


@app.callback()
def _soundproof(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    """Rewards for mathematical proofs that a policy cannot cheat."""


def main() -> None:
    """Run the command line."""
    app(prog_name="soundproof")
