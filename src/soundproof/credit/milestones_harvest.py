"""All that an attempt proves, whatever else in it fails."""

from collections.abc import Iterator
from contextlib import contextmanager

from soundproof.core.submission import BadSubmission
from soundproof.kernel.challenge import Challenge
from soundproof.kernel.modules import library_headers, read_modules
from soundproof.kernel.trial import Outcome, Trial
from soundproof.lean.pool import Warm
from soundproof.lean.process import Died
from soundproof.lean.report import EMPTY_HAND_OVER
from soundproof.lean.sandbox import MB
from soundproof.lean.usage import OverLimit
from soundproof.text.lean import Header, read_attempt
from soundproof.text.lean.commands import split_commands
from soundproof.text.lean.lexer import mask, show_name


@contextmanager
def keeping_what_is_done() -> Iterator[None]:
    """An attempt can exhaust or crash a worker, which ends the search and no more. It cannot kill one."""
    try:
        yield
    except OverLimit:
        pass
    except Died as error:
        if error.killed:
            raise


def texts_of(trial: Trial, challenge: Challenge, strict: Outcome) -> tuple[Header | None, list[str]]:
    """The attempt's own header, and each way to read the rest."""
    try:
        modules = read_modules(trial.proof, trial.files) if trial.files else []
    except BadSubmission:
        return None, []
    if len(modules) > 1:
        # One file, since a module with an error could not be imported by the next.
        header = library_headers(modules, lambda _, own: own)[modules[-1]]
        return header, ["\n".join(_enclosed(module.read()[1].text) for module in modules)]
    task = trial.task
    submission = read_attempt(trial.proof, task.challenge or "", challenge.theorems, task.definition_names)
    readings = [
        each.text
        for each in submission.readings
        if not (each.only_after_parse_error and strict.parsed) or each.text == strict.text
    ]
    return submission.header, [text for text in readings if text.strip()]


def _enclosed(text: str) -> str:
    """A module in a section of its own, with the scopes that it leaves open closed."""
    scopes = [""]
    for command in split_commands(text, mask(text)):
        if command.keyword in ("namespace", "section"):
            scopes += [show_name((part,)) for part in command.name] or [""]
        elif command.keyword == "end":
            del scopes[max(1, len(scopes) - max(1, len(command.name))) :]
    return "\n".join(["section", text, *(f"end {name}" for name in reversed(scopes))])


def harvest(trial: Trial, provers: Warm, text: str) -> bytes:
    """A hand-over of the declarations and steps that `text` finishes within the attempt's limits."""
    pieces = bytearray()
    with keeping_what_is_done(), trial.pool.child(provers, trial.limits, trial.cancelled) as prover:
        prover.send({"role": "harvest"}, text)
        while piece := prover.receive(trial.limits.handover_mb):
            prover.settle()
            if len(pieces) + len(piece) > trial.limits.handover_mb * MB:
                break
            pieces += piece
    return bytes(pieces) + EMPTY_HAND_OVER
