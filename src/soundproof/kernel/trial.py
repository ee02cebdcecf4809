"""One try at an attempt: its imports, then a prover and a judge for each way of reading it."""

import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import IO

from soundproof.core.submission import BadSubmission
from soundproof.core.task import Limits, Task
from soundproof.core.verdict import Diagnostic, Earned
from soundproof.kernel import imports
from soundproof.kernel.challenge import BrokenTask, Challenge
from soundproof.kernel.episode import Episode
from soundproof.kernel.judge import Accepted, Ruling, decide
from soundproof.kernel.modules import Builder, Built, Cores, Module, library_headers, read_modules
from soundproof.lean import priming
from soundproof.lean.parent import ImportFailed
from soundproof.lean.pool import Pool, Start, Warm
from soundproof.lean.process import Cancelled, Died, Process
from soundproof.lean.project import Project
from soundproof.lean.report import CompileFailed, Report, compile_text, describe, located
from soundproof.lean.usage import OverLimit
from soundproof.text.lean import Header, Reading, read_attempt

# The judge's first walk through a large library is not the attempt's doing.
_JUDGE_GRACE_SECONDS = 10
# Faults that another reading of the same submission might not have.
_MISREAD = ("compile_error", "missing_theorem", "statement_mismatch")


@dataclass(frozen=True)
class Outcome:
    """No `reason` means accepted."""

    reason: str | None
    message: str = ""
    diagnostics: tuple[Diagnostic, ...] = ()
    parsed: bool = True
    text: str = ""
    """The reading that was compiled, without its header."""
    header: Header | None = None
    reward: float = 0
    """What partial credit pays, when there is a `reason`."""
    milestones: tuple[Earned, ...] = ()
    warnings: tuple[str, ...] = ()


@dataclass
class Trial:
    """One attempt at one task."""

    pool: Pool
    project: Project
    task: Task
    proof: str
    limits: Limits
    cancelled: Cancelled
    cores: Cores
    files: Mapping[str, str]
    timings: dict[str, float] = field(default_factory=dict)
    episode: Episode | None = None
    for_reward: bool = True

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        started = time.monotonic()
        try:
            yield
        finally:
            self.timings[stage] = round(self.timings.get(stage, 0) + time.monotonic() - started, 4)

    def run(self, challenge: Challenge) -> Outcome:
        """Raises `Died` if a worker is lost, and may then be called again."""
        try:
            with ExitStack() as leases:
                if self.files and len(modules := read_modules(self.proof, self.files)) > 1:
                    return self._run_modules(leases, challenge, modules)
                return self._run_single(leases, challenge)
        except BadSubmission as error:
            return Outcome(error.reason, error.message)
        except imports.ForbiddenImport as error:
            return Outcome("forbidden_import", str(error))
        except _AttemptImports as error:
            return Outcome("compile_error", f"the attempt's imports do not go with the task: {error}")
        except OverLimit as error:
            return Outcome("resource_limit", f"the attempt {error}")

    def parents(
        self, leases: ExitStack, challenge: Challenge, own: Header | None
    ) -> tuple[Warm, Warm] | None:
        """Those of the provers and the judges for a text with the header `own`, unless that is refused."""
        try:
            header = self._header(challenge, self.task, own)
            judges = self.lease_judges(leases, challenge, header)
            return self.lease(leases, challenge, replace(challenge.start, header=header), header), judges
        except (imports.ForbiddenImport, _AttemptImports, OverLimit):
            return None

    def rule(
        self,
        challenge: Challenge,
        judges: Warm,
        hand_over: bytes | IO[bytes],
        claim: str | None = None,
        accepted: bytes | IO[bytes] = b"",
    ) -> Ruling:
        """The judge's answer on the whole challenge, or on its theorem `claim` alone."""
        limits = self.limits.model_copy(update={"timeout": self.limits.timeout + _JUDGE_GRACE_SECONDS})
        with self.pool.judge(judges, limits, self.cancelled) as judge:
            return decide(judge, challenge, hand_over, claim, accepted)

    def _run_single(self, leases: ExitStack, challenge: Challenge) -> Outcome:
        task = self.task
        submission = read_attempt(self.proof, task.challenge or "", challenge.theorems, task.definition_names)
        with self.timing("imports"):
            header = self._header(challenge, task, submission.header)
            judges = self.lease_judges(leases, challenge, header)
            provers = self._lease_provers(leases, challenge, header, submission.readings[0].text)

        def check(reading: Reading, episode: Episode | None = None) -> Outcome:
            outcome = self._check(challenge, reading, provers, judges, header, episode)
            return replace(outcome, text=reading.text, header=header)

        best = last = check(submission.readings[0], self.episode)
        for reading in submission.readings[1:]:
            if last.reason not in _MISREAD:
                break
            if reading.only_after_parse_error and last.parsed:
                continue
            last = check(reading)
            if last.reason not in _MISREAD or (last.parsed and not best.parsed):
                best = last
        return best

    def _run_modules(self, leases: ExitStack, challenge: Challenge, modules: list[Module]) -> Outcome:
        # Imports come before a context, so only `Submission.lean` continues it.
        bare = self.task.model_copy(update={"context": None})

        def allow(module: Module, own: Header) -> Header:
            try:
                return self._header(challenge, self.task if module.is_root else bare, own)
            except imports.ForbiddenImport as error:
                raise imports.ForbiddenImport(f"{module.path}: {error}") from None

        with self.timing("imports"):
            headers = library_headers(modules, allow)
            # The root's header holds every other's, so this applies the task's rules to them all.
            judges = self.lease_judges(leases, challenge, headers[modules[-1]])
            starts = {
                m: replace(challenge.start, header=h) if m.is_root else Start(h) for m, h in headers.items()
            }
            warm = {each: self.lease(leases, challenge, each, each.header) for each in set(starts.values())}
        parents = {module: warm[start] for module, start in starts.items()}
        wanted = (*challenge.theorems, *self.task.definition_names)
        built = self.episode.modules(self.limits) if self.episode else leases.enter_context(closing(Built()))
        with tempfile.TemporaryFile() as hand_over:
            with self.timing("prover"):
                builder = partial(Builder, self.pool, self.cores, self.limits, self.cancelled)
                report = builder(parents, wanted, challenge.start.context, hand_over, built).build()
            return self._judge_again(challenge, report, hand_over, judges, headers[modules[-1]])

    def _header(self, challenge: Challenge, task: Task, own: Header | None) -> Header:
        return imports.attempt_header(task, challenge.start.header, challenge.modules, own, self.project)

    def lease(self, leases: ExitStack, challenge: Challenge, start: Start, header: Header) -> Warm:
        """A parent that is needed because the attempt has `header`."""
        guest = header != challenge.start.header
        try:
            return leases.enter_context(self.pool.lease(start, challenge.limits, self.cancelled, guest))
        except (ImportFailed, CompileFailed, OverLimit) as error:
            raise (_AttemptImports if guest else BrokenTask)(str(error)) from None

    def _lease_provers(self, leases: ExitStack, challenge: Challenge, header: Header, text: str) -> Warm:
        """Under the task's own header, a parent that has done ahead what it can for `text`."""
        start = replace(challenge.start, header=header)
        primed = replace(start, indexes=priming.indexes(text), preamble=challenge.preamble)
        if start == challenge.start and primed != start and primed not in self.pool.unprimable:
            try:
                return leases.enter_context(self.pool.lease(primed, challenge.limits, self.cancelled))
            except (ImportFailed, CompileFailed, OverLimit, Died):
                if primed.indexes:
                    self.pool.unprimable.add(primed)
        return self.lease(leases, challenge, start, header)

    def lease_judges(self, leases: ExitStack, challenge: Challenge, header: Header) -> Warm:
        """The parent of this attempt's judge, which is its prover's too unless the header has `module`."""
        judges = self.lease(leases, challenge, Start(imports.private_level(header)), header)
        if header != challenge.start.header:
            imports.check_reach(self.task, judges.parent.modules - challenge.modules)
            with self.pool.judge(judges, challenge.limits, self.cancelled) as judge:
                if clashes := challenge.clashes(judge):
                    raise imports.ForbiddenImport(min(clashes))
        return judges

    def _check(
        self,
        challenge: Challenge,
        reading: Reading,
        provers: Warm,
        judges: Warm,
        header: Header,
        episode: Episode | None,
    ) -> Outcome:
        """Theorems go through one kernel, the judge's, unless a tactic may need the prover's to fail."""
        wanted = (*challenge.theorems, *self.task.definition_names)

        def prove_and_judge(episode: Episode | None, *, defer_kernel: bool) -> Outcome:
            def ask(prover: Process) -> tuple[Report, bytes]:
                return compile_text(prover, "prover", reading.text, self.limits, wanted, defer_kernel)

            with self.timing("prover"):
                if episode:
                    report, hand_over = episode.prove(self.pool, provers, self.limits, self.cancelled, ask)
                else:
                    with self.pool.child(provers, self.limits, self.cancelled) as prover:
                        report, hand_over = ask(prover)
            diagnostics = tuple(located(each, reading) for each in report.diagnostics)
            report = report.model_copy(update={"diagnostics": diagnostics})
            return self._judge_again(challenge, report, hand_over, judges, header)

        if any(word in reading.text for word in ("kernel", "native", "#guard_msgs")):
            return prove_and_judge(episode, defer_kernel=False)
        outcome = prove_and_judge(episode, defer_kernel=True)
        # Only a prover that checks can say whether plain Lean would have refused it, and where.
        return prove_and_judge(None, defer_kernel=False) if outcome.reason == "kernel_rejected" else outcome

    def _judge_again(
        self, challenge: Challenge, report: Report, hand_over: bytes | IO[bytes], judges: Warm, header: Header
    ) -> Outcome:
        """As `judge`, but for feedback the kernel is spared what it has accepted in this episode."""
        # The time saved would tell a policy that an earlier answer was the expected one.
        if not self.episode or self.for_reward or self.task.hides_answer:
            return self.judge(challenge, report, hand_over, judges)
        outcome = self.judge(challenge, report, hand_over, judges, self.episode.accepted(header))
        if outcome.reason is None:
            self.episode.accept(header, hand_over)
        return outcome

    def judge(
        self,
        challenge: Challenge,
        report: Report,
        hand_over: bytes | IO[bytes],
        judges: Warm,
        accepted: bytes | IO[bytes] = b"",
    ) -> Outcome:
        diagnostics = report.diagnostics
        if report.failure:
            reason = "kernel_rejected" if report.failure == "hand_over" else "compile_error"
            errors = [each for each in diagnostics if each.severity == "error"]
            return Outcome(reason, describe(errors[:3]), diagnostics, parsed=report.failure != "parse")
        with self.timing("judge"):
            ruling = self.rule(challenge, judges, hand_over, accepted=accepted)
        if isinstance(ruling, Accepted):
            return Outcome(None, "", diagnostics)
        message = ruling.message
        if ruling.reason == "sorry":
            message = "\n".join(
                [message, describe([d for d in diagnostics if "sorry" in d.text][:6])]
            ).strip()
        return Outcome(ruling.reason, message, diagnostics)


class _AttemptImports(Exception):
    """An attempt's added imports clash with each other or with the task."""
