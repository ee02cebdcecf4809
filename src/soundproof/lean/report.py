"""Asking a child to compile a text, and reading its answer without believing it."""

from collections.abc import Sequence
from typing import Literal

from pydantic import Field, ValidationError

from soundproof.core.task import Limits, Value
from soundproof.core.verdict import Diagnostic
from soundproof.lean.process import Died, Process
from soundproof.text.lean import Reading

EMPTY_HAND_OVER = b"\x15"
_MAX_REPORT_MB = 4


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


def located(diagnostic: Diagnostic, reading: Reading) -> Diagnostic:
    """With its position in what was submitted. In text that we added, only an error gets one."""
    find = reading.nearest if diagnostic.severity == "error" else reading.locate

    def locate(line: int | None, column: int | None) -> tuple[int, int] | tuple[None, None]:
        return (None if line is None or column is None else find(line, column)) or (None, None)

    line, column = locate(diagnostic.line, diagnostic.column)
    end_line, end_column = locate(diagnostic.end_line, diagnostic.end_column)
    place = {"line": line, "column": column, "end_line": end_line, "end_column": end_column}
    return diagnostic.model_copy(update=place | {"file": None})
