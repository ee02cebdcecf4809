"""One try at an attempt: its imports, then a prover and a judge for each way of reading it."""

import re
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace

from soundproof.kernel import imports
from soundproof.kernel.challenge import BrokenTask, Challenge
from soundproof.kernel.parent import ImportFailed
from soundproof.kernel.pool import Pool, Start, Warm
from soundproof.kernel.process import Cancelled
from soundproof.kernel.project import Project
from soundproof.kernel.report import CompileFailed, compile_text, describe
from soundproof.kernel.source import Header, Reading, read_attempt
from soundproof.kernel.usage import OverLimit
from soundproof.task import Limits, Task
from soundproof.verdict import Diagnostic

# The judge's first walk through a large library is not the attempt's doing.
_JUDGE_GRACE_SECONDS = 10
# Faults that another reading of the same submission might not have.
_MISREAD = ("compile_error", "missing_theorem", "statement_mismatch")
# The prefix under which the judge keeps a file's names, which the kernel's own messages spell out.
_FILE_ROOT = re.compile(r"\b_file\.\d+\.")


@dataclass(frozen=True)
class Outcome:
    """No `reason` means accepted."""

    reason: str | None
    message: str = ""
    diagnostics: tuple[Diagnostic, ...] = ()
    parsed: bool = True


@dataclass
class Trial:
    """One attempt at one task."""

    pool: Pool
    project: Project
    task: Task
    proof: str
    limits: Limits
    cancelled: Cancelled
    timings: dict[str, float] = field(default_factory=dict)

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        started = time.monotonic()
        try:
            yield
        finally:
            self.timings[stage] = round(self.timings.get(stage, 0) + time.monotonic() - started, 4)

    def run(self, challenge: Challenge) -> Outcome:
        """Raises `Died` if a worker is lost, and may then be called again."""
        task = self.task
        submission = read_attempt(self.proof, task.challenge or "", challenge.theorems, task.definition_names)
        try:
            with ExitStack() as leases:
                with self.timing("imports"):
                    provers, judges = self._parents(leases, challenge, submission.header)
                best = last = self._check(challenge, submission.readings[0], provers, judges)
                for reading in submission.readings[1:]:
                    if last.reason not in _MISREAD:
                        break
                    if reading.only_after_parse_error and last.parsed:
                        continue
                    last = self._check(challenge, reading, provers, judges)
                    if last.reason not in _MISREAD or (last.parsed and not best.parsed):
                        best = last
                return best
        except imports.ForbiddenImport as error:
            return Outcome("forbidden_import", str(error))
        except _AttemptImports as error:
            return Outcome("compile_error", f"the attempt's imports do not go with the task: {error}")
        except OverLimit as error:
            return Outcome("resource_limit", f"the attempt {error}")

    def _parents(self, leases: ExitStack, challenge: Challenge, own: Header | None) -> tuple[Warm, Warm]:
        """The parents of this attempt's prover and judge, which are one unless the header has `module`."""
        header = imports.attempt_header(
            self.task, challenge.start.header, challenge.modules, own, self.project
        )
        guest = header != challenge.start.header

        def lease(start: Start) -> Warm:
            try:
                return leases.enter_context(self.pool.lease(start, challenge.limits, self.cancelled, guest))
            except (ImportFailed, CompileFailed, OverLimit) as error:
                raise (_AttemptImports if guest else BrokenTask)(str(error)) from None

        judges = lease(Start(imports.private_level(header)))
        if guest:
            imports.check_reach(self.task, judges.parent.modules - challenge.modules)
            with self.pool.judge(judges, challenge.limits, self.cancelled) as judge:
                if clashes := challenge.clashes(judge):
                    raise imports.ForbiddenImport(min(clashes))
        return lease(replace(challenge.start, header=header)), judges

    def _check(self, challenge: Challenge, reading: Reading, provers: Warm, judges: Warm) -> Outcome:
        """Theorems go through one kernel, the judge's, unless a tactic may need the prover's to fail."""
        if not any(word in reading.text for word in ("kernel", "native", "#guard_msgs")):
            outcome = self._prove_and_judge(challenge, reading, provers, judges, defer_kernel=True)
            # Only a prover that checks can say whether plain Lean would have refused it, and where.
            if outcome.reason != "kernel_rejected":
                return outcome
        return self._prove_and_judge(challenge, reading, provers, judges, defer_kernel=False)

    def _prove_and_judge(
        self, challenge: Challenge, reading: Reading, provers: Warm, judges: Warm, *, defer_kernel: bool
    ) -> Outcome:
        wanted = (*challenge.theorems, *self.task.definition_names)
        with self.timing("prover"), self.pool.child(provers, self.limits, self.cancelled) as prover:
            report, hand_over = compile_text(
                prover, "prover", reading.text, self.limits, wanted, defer_kernel
            )
        diagnostics = tuple(_located(each, reading) for each in report.diagnostics)
        if report.failure:
            reason = "kernel_rejected" if report.failure == "hand_over" else "compile_error"
            errors = [each for each in diagnostics if each.severity == "error"]
            return Outcome(reason, describe(errors[:3]), diagnostics, parsed=report.failure != "parse")
        limits = self.limits.model_copy(update={"timeout": self.limits.timeout + _JUDGE_GRACE_SECONDS})
        with self.timing("judge"), self.pool.judge(judges, limits, self.cancelled) as judge:
            ruling = challenge.ask(judge, "decide", hand_over)
            if ruling.get("reason") == "kernel_rejected":
                judge.close()  # It has seen forged terms, so it judges no one else.
        if ruling.get("accepted") is True:
            return Outcome(None, "", diagnostics)
        message = _FILE_ROOT.sub("", ruling["message"])
        if ruling["reason"] == "sorry":
            message = "\n".join(
                [message, describe([d for d in diagnostics if "sorry" in d.text][:6])]
            ).strip()
        return Outcome(ruling["reason"], message, diagnostics)


class _AttemptImports(Exception):
    """An attempt's added imports clash with each other or with the task."""


def _located(diagnostic: Diagnostic, reading: Reading) -> Diagnostic:
    """With its position in what was submitted. In text that we added, only an error gets one."""
    find = reading.nearest if diagnostic.severity == "error" else reading.locate

    def locate(line: int | None, column: int | None) -> tuple[int, int] | tuple[None, None]:
        return (None if line is None or column is None else find(line, column)) or (None, None)

    line, column = locate(diagnostic.line, diagnostic.column)
    end_line, end_column = locate(diagnostic.end_line, diagnostic.end_column)
    place = {"line": line, "column": column, "end_line": end_line, "end_column": end_column}
    return diagnostic.model_copy(update=place)
