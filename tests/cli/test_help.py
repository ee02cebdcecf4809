"""The command line explains itself in full sentences."""

import re

import typer.main
from typer.testing import CliRunner

from soundproof.cli import app

# An instruction, such as "Write the report to this file." A fragment begins with one of these words.
FRAGMENT = re.compile(r"(A|An|The|Of|For|Or|Only|More|Where|What|Which|Until|To|That|With|How|In|One|By)\b")


def texts(command, name):
    yield name, command.help
    yield from ((f"{name} {each.opts[0]}", each.help) for each in command.params)
    for word, below in getattr(command, "commands", {}).items():
        yield from texts(below, f"{name} {word}")


def is_sentence(text):
    return bool(re.fullmatch(r"[A-Z][a-z]+,?( \S+){3,}\.", " ".join(text.split()))) and not FRAGMENT.match(
        text
    )


def test_every_command_option_and_argument_has_a_sentence():
    found = dict(texts(typer.main.get_command(app), "soundproof"))
    assert "soundproof tasks holdout --share" in found
    assert {name: text for name, text in found.items() if not is_sentence(text or "")} == {}


def test_tasks_split_names_both_commands_that_it_could_mean():
    result = CliRunner().invoke(
        app, ["tasks", "split", "tasks.jsonl", "sketches.jsonl", "--out", "gaps.jsonl"]
    )
    assert result.exit_code == 2 and "`tasks gaps`" in result.stderr and "`tasks holdout`" in result.stderr
