"""Turns a function into a command: it expands groups of options, and gives failures their exit statuses."""

import dataclasses
import functools
import inspect
import signal
import sys
import traceback
import typing
from collections.abc import Callable
from typing import Any, ParamSpec

import typer

from soundproof.cli.output import say
from soundproof.core.errors import InputError, SoundproofError

P = ParamSpec("P")


def command_group(summary: str, *commands: Callable[..., None]) -> typer.Typer:
    """A command with a subcommand for each function, named after it."""
    app = typer.Typer(
        help=summary, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
    )
    for command in commands:
        app.command(command.__name__.strip("_").replace("_", "-"))(guarded(expand_groups(command)))
    return app


def expand_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Shows typer each field of a dataclass parameter as an option, and hands the command the dataclass."""
    hints = typing.get_type_hints(command, include_extras=True)
    groups = {
        name: hint
        for name, hint in hints.items()
        if isinstance(hint, type) and dataclasses.is_dataclass(hint)
    }
    keyword = inspect.Parameter.KEYWORD_ONLY
    parameters = []
    for name, parameter in inspect.signature(command).parameters.items():
        if name not in groups:
            parameters.append(parameter.replace(kind=keyword, annotation=hints[name]))
            continue
        types = typing.get_type_hints(groups[name], include_extras=True)
        parameters += [
            inspect.Parameter(field.name, keyword, default=field.default, annotation=types[field.name])
            for field in dataclasses.fields(groups[name])
        ]

    @functools.wraps(command)
    def run(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{field.name: given.pop(field.name) for field in dataclasses.fields(group)})
        command(**given)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


class Terminated(KeyboardInterrupt):
    """SIGTERM, raised so that it unwinds as Ctrl-C does."""


def _terminate() -> None:
    raise Terminated


def _on_sigterm(*_: object) -> None:
    """Inside a task the exception would skip the task's cancellation, and be logged as a fault."""
    try:
        loop = sys.modules["asyncio"].get_running_loop()
    except (KeyError, AttributeError, RuntimeError):
        raise Terminated from None
    loop.call_soon_threadsafe(_terminate)


def guarded(command: Callable[P, None]) -> Callable[P, None]:
    """Give a command's failures their exit statuses. None is 1, which means that a proof was not accepted."""

    @functools.wraps(command)
    def run(*args: P.args, **kwargs: P.kwargs) -> None:
        before = signal.signal(signal.SIGTERM, _on_sigterm)
        try:
            command(*args, **kwargs)
        except (typer.Exit, typer.BadParameter):
            raise
        except KeyboardInterrupt as stop:
            raise typer.Exit(
                128 + (signal.SIGTERM if isinstance(stop, Terminated) else signal.SIGINT)
            ) from None
        except SoundproofError as error:
            say(f"error: {error}", err=True)
            raise typer.Exit(2 if isinstance(error, InputError) else 3) from None
        except Exception:
            say(f"{traceback.format_exc()}error: Soundproof itself failed, as shown above.", err=True)
            raise typer.Exit(3) from None
        finally:
            signal.signal(signal.SIGTERM, before)

    return run
