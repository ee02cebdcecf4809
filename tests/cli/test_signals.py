"""SIGTERM unwinds a command as Ctrl-C does, wherever it arrives."""

import asyncio
import signal

import pytest
import typer

from soundproof.cli.command import guarded


def status_of(command):
    with pytest.raises(typer.Exit) as stopped:
        guarded(command)()
    return stopped.value.exit_code


def test_sigterm_stops_plain_code():
    assert status_of(lambda: signal.raise_signal(signal.SIGTERM)) == 143


def test_sigterm_inside_a_task_cancels_it():
    tasks = []

    async def work():
        signal.raise_signal(signal.SIGTERM)
        await asyncio.sleep(600)

    async def main():
        tasks.append(asyncio.create_task(work()))
        await tasks[0]

    assert status_of(lambda: asyncio.run(main())) == 143
    assert tasks[0].cancelled()
