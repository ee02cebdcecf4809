"""Asking a child to compile a text, and reading its answer without believing it."""

from collections.abc import Sequence
from typing import Literal

from pydantic import Field, TypeAdapter, ValidationError

from soundproof.core.task import Limits, Value
from soundproof.core.verdict import Diagnostic
from soundproof.lean.process import Died, Process
from soundproof.text.lean.outline import Outline
from soundproof.text.positions import Code

EMPTY_HAND_OVER = b"\x15"
_MAX_REPORT_MB = 4
# For each MB that an attempt may have: a few readings, which indentation and JSON's escapes lengthen.
_READINGS_MB = 64
_READINGS = TypeAdapter(tuple[str, ...])


class Report(Value):
    """`Report` of `lean/Worker/Prover/Elaborate.lean`."""

    failure: Literal["parse", "elaborate", "hand_over"] | None = None
    diagnostics: tuple[Diagnostic, ...] = Field(max_length=256)

    def errors(self) -> list[Diagnostic]:
        return [each for each in self.diagnostics if each.severity == "error"]


class CompileFailed(Exception):
    """A task's own text does not compile."""

    def __init__(self, what: str, report: Report) -> None:
        super().__init__(f"the {what} does not compile: {describe(report.errors()[:3])}")


def compile_text(
    process: Process,
    role: str,
    text: str,
    limits: Limits,
    wanted: Sequence[str] | None = None,
    defer_kernel: bool = False,
) -> tuple[Report, bytes]:
    """The report and the hand-over of the declarations named `wanted`, or of all."""
    process.send({"role": role, "wanted": wanted, "deferKernel": defer_kernel}, text)
    return read_result(process, limits)


def compile_outlined(process: Process, text: str, limits: Limits) -> tuple[Outline, Report, bytes]:
    """As `compile_text` for a task's own text, with the outline of the commands that compile."""
    process.send({"role": "outline"}, text)
    try:
        outline = Outline.read(text, process.receive(limits.handover_mb))
    except ValueError:
        raise Died("sent an outline that cannot be read") from None
    return outline, *read_result(process, limits)


def send_attempt(
    process: Process,
    text: str,
    challenge: Outline,
    context: str,
    limits: Limits,
    *,
    targets: Sequence[str],
    has_header: bool,
    defer_kernel: bool,
) -> tuple[str, ...]:
    """Has a prover start on an attempt, and gives the files that it makes of it, the likeliest first.

    They arrive before any of the attempt's code runs. `read_choice` and then `read_result` give the rest.
    """
    job = {"role": "attempt", "wanted": targets, "deferKernel": defer_kernel, "hasHeader": has_header}
    process.send(job, text, challenge.text, challenge.described, context)
    try:
        return _READINGS.validate_json(process.receive(_READINGS_MB * limits.attempt_mb))
    except ValidationError:
        raise Died("sent readings that cannot be read") from None


def read_choice(process: Process, readings: Sequence[str]) -> str:
    """The reading that a prover reports on."""
    by_index = {str(index).encode(): reading for index, reading in enumerate(readings)}
    if (chosen := by_index.get(process.receive(1))) is None:
        raise Died("chose a reading that it does not have")
    return chosen


def read_result(process: Process, limits: Limits) -> tuple[Report, bytes]:
    """The report and the hand-over that end every request to compile."""
    report = read_report(process)
    hand_over = process.receive(limits.handover_mb)
    process.settle()
    return report, hand_over


def read_report(process: Process) -> Report:
    try:
        return Report.model_validate_json(process.receive(_MAX_REPORT_MB))
    except ValidationError:
        raise Died("sent a report that cannot be read") from None


def describe(diagnostics: Sequence[Diagnostic]) -> str:
    def place(each: Diagnostic) -> str:
        parts = [each.file, None if each.line is None else f"line {each.line}, column {each.column}"]
        return ", ".join(filter(None, parts))

    return "\n".join(f"{place(each)}: {each.text}" if place(each) else each.text for each in diagnostics)


def located(diagnostic: Diagnostic, code: Code) -> Diagnostic:
    """A message about `code`, with its position in the submission that the code was cut from."""

    def locate(line: int | None, column: int | None) -> tuple[int, int] | tuple[None, None]:
        return (None, None) if line is None or column is None else code.locate(line, column)

    line, column = locate(diagnostic.line, diagnostic.column)
    end_line, end_column = locate(diagnostic.end_line, diagnostic.end_column)
    place = {"line": line, "column": column, "end_line": end_line, "end_column": end_column}
    return diagnostic.model_copy(update=place | {"file": None})
