"""The kernel grader: tries an attempt, tries again if a worker is lost, and decides whose fault that was."""

import logging
import subprocess
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from dataclasses import replace

from soundproof.core.submission import BadSubmission, check_files
from soundproof.core.task import Attempt, Limits, Task
from soundproof.core.verdict import Verdict
from soundproof.kernel.challenge import BrokenTask, Challenge, Challenges
from soundproof.kernel.episode import Episodes
from soundproof.kernel.modules import Cores
from soundproof.kernel.second_opinion import SecondOpinion
from soundproof.kernel.snippet.checker import SnippetChecker
from soundproof.kernel.snippet.transcript import Checked
from soundproof.kernel.trial import Outcome, Trial
from soundproof.kernel.whole_file import Compiled, compile_file
from soundproof.lean import disk
from soundproof.lean.build import worker_program
from soundproof.lean.parent import spell_header
from soundproof.lean.pool import Pool
from soundproof.lean.process import Cancelled, Died
from soundproof.lean.project import Project
from soundproof.lean.runner import JobCrashed, LeanRunner, WorkerLost
from soundproof.lean.sandbox import MB, Mode
from soundproof.lean.selftest import choose_mode

# A term can hold its own position, as `panic!` does, and a command that is taken over may have moved.
_MOVED = ("statement_mismatch", "definition_mismatch")
_KNOWN_GOOD = "theorem soundproofKnownGood : True := "

Appraise = Callable[[Trial, Challenge, Outcome], Outcome]

_log = logging.getLogger("soundproof")


class KernelGrader:
    """Safe to call from many threads. Raises `SetupError` rather than run without the sandbox asked for."""

    def __init__(
        self,
        project: Project,
        limits: Limits,
        sandbox: Mode | None,
        workers: int = 1,
        second_opinion: SecondOpinion | None = None,
    ) -> None:
        self._second_opinion = second_opinion
        disk.require_room()
        program = worker_program(project.toolchain)
        self.project, self._limits = project, limits
        self.pool = Pool(program, project, choose_mode(program, project, sandbox))
        self._cores = Cores(workers)
        self._challenges = Challenges(self.pool)
        self._episodes = Episodes(self.pool.budget // 2)
        self.pool.caches.append(self._episodes.clear)
        self.runner = LeanRunner(self.pool)

    def grade(
        self,
        task: Task,
        attempt: Attempt,
        cancelled: Cancelled = lambda: False,
        appraise: Appraise | None = None,
        episode: str | None = None,
        for_reward: bool = True,
        observe: Callable[[Outcome], object] = lambda _: None,
    ) -> Verdict:
        """`appraise` is given an attempt that strict grading rejects, and may pay for it. `observe` is
        given the final outcome, which holds the text that was compiled.

        Attempts of one `episode` share a prover. If that succeeds, a fresh one must too, `for_reward`.
        """
        # Feedback is made without the hidden answers, so nothing that a policy sees can depend on them.
        task = task if for_reward else task.without_hidden_answers()
        trial = Trial(
            self.pool,
            self.project,
            task,
            attempt.proof,
            (task.limits or Limits()).over(self._limits),
            cancelled,
            self._cores,
            attempt.files,
            for_reward=for_reward,
        )
        kept = nullcontext() if episode is None else self._episodes.use(_key(episode, task))
        with trial.timing("total"), self._cores.own(), kept as trial.episode:
            outcome = self._with_room(trial, appraise)
        observe(outcome)
        if outcome.reason is None:
            verdict = Verdict.accepted(attempt)
        elif outcome.reason in ("broken_task", "grader_fault", "disputed", "disk_full"):
            verdict = Verdict.error(attempt, outcome.reason, outcome.message)
        else:
            verdict = Verdict.rejected(attempt, outcome.reason, outcome.message)
            if outcome.reward:
                status = "accepted" if outcome.reward == 1 else "partial"
                paid = {"status": status, "reward": float(outcome.reward), "milestones": outcome.milestones}
                verdict = verdict.model_copy(update=paid)
        evidence = {
            "diagnostics": outcome.diagnostics,
            "warnings": outcome.warnings,
            "timings": trial.timings,
        }
        return verdict.model_copy(update=evidence | {"toolchain": f"lean {self.project.toolchain.version}"})

    def versions(self) -> dict[str, str]:
        return {"lean": self.project.toolchain.version, "build": self.project.fingerprint()}

    def compile(self, source: str, cancelled: Cancelled) -> Compiled:
        with self._cores.own():
            return compile_file(self.runner, source, self._limits, cancelled)

    def check_snippet(
        self, source: str, timeout: float, strict: bool, cancelled: Cancelled, *, guest: bool
    ) -> Checked:
        with self._cores.own():
            return SnippetChecker(self.pool, self._limits, guest=guest).check(
                source, timeout, strict, cancelled
            )

    def can_grade(self, task: Task, cancelled: Cancelled) -> bool:
        """Whether the task's challenge compiles. If not, `grade` says why."""
        limits = (task.limits or Limits()).over(self._limits)
        try:
            self.runner.retry(lambda: self._challenges.get(task, limits, cancelled), cancelled)
        except (BrokenTask, JobCrashed, WorkerLost):
            return False
        return True

    def end_episode(self, episode: str, task: Task) -> None:
        self._episodes.end(_key(episode, task))

    def close(self) -> None:
        self._episodes.clear()
        self.pool.close()

    def _with_room(self, trial: Trial, appraise: Appraise | None) -> Outcome:
        """On a full disk no attempt gets a reward, since nulls for the failures alone would raise a mean."""
        try:
            disk.require_room()
            outcome = self._with_retries(trial, appraise)
            if outcome.reason:
                said = " ".join([outcome.message, *(each.text for each in outcome.diagnostics)])
                if trial.episode and disk.is_blamed(said):
                    trial.episode.start_afresh()  # Its prover holds both files and the failure.
                disk.excuse_failure(said, trial.limits.disk_mb)
        except disk.DiskFull as error:
            if trial.episode:
                trial.episode.start_afresh()
            return Outcome("disk_full", str(error))
        return outcome

    def _with_retries(self, trial: Trial, appraise: Appraise | None) -> Outcome:
        if len(trial.proof.encode(errors="replace")) > trial.limits.attempt_mb * MB:
            return Outcome("resource_limit", f"the attempt is longer than {trial.limits.attempt_mb} MB")
        if trial.files:
            try:
                check_files(trial.proof, trial.files, trial.limits)
            except BadSubmission as error:
                return Outcome(error.reason, error.message)
        challenge: Challenge | None = None

        def work() -> Outcome:
            nonlocal challenge
            challenge = None
            with trial.timing("challenge"):
                challenge = self._challenges.get(trial.task, trial.limits, trial.cancelled)
            try:
                return self._try(trial, challenge, appraise)
            except (Died, OSError):
                if trial.episode:
                    trial.episode.start_afresh()
                raise

        try:
            return self.runner.retry(
                work, trial.cancelled, lambda: bool(challenge and self._known_good_passes(trial, challenge))
            )
        except BrokenTask as error:
            return Outcome("broken_task", str(error))
        except JobCrashed as death:
            return Outcome("aborted", f"the process checking this attempt {death}")
        except WorkerLost as error:
            return Outcome("grader_fault", str(error))

    def _try(self, trial: Trial, challenge: Challenge, appraise: Appraise | None) -> Outcome:
        with ExitStack() as held:
            outcome = trial.run(challenge, held if appraise else None)
            doubtful = outcome.reason in _MOVED if outcome.reason else trial.for_reward
            if doubtful and trial.episode and trial.episode.reused:
                trial.episode.start_afresh()
                outcome = trial.run(challenge)
            if outcome.reason and appraise:
                with trial.timing("credit"):
                    return appraise(trial, challenge, outcome)
        return self._confirmed(trial, challenge, outcome)

    def _confirmed(self, trial: Trial, challenge: Challenge, outcome: Outcome) -> Outcome:
        """When two checkers differ, one has a bug, so the proof gets no reward either way."""
        if outcome.reason or not self._second_opinion:
            return outcome
        root = trial.proof
        if outcome.header:
            root = f"{spell_header(outcome.header)}\n{challenge.start.context}\n{outcome.text}"
        files = {**trial.files, "Submission.lean": root}
        try:
            with trial.timing("second_opinion"):
                objection = self._second_opinion.objection(trial.task, challenge.theorems, files)
        except subprocess.TimeoutExpired:
            return replace(outcome, warnings=(f"task {trial.task.id}: Comparator gave no opinion in time",))
        if objection is None:
            return outcome
        # Its words may quote a task's hidden parts, so only the operator reads them.
        _log.error(
            "DISAGREEMENT on task %r: Comparator refuses what we accept.\n%s", trial.task.id, objection
        )
        return Outcome("disputed", "the kernel grader accepts this proof and Comparator refuses it")

    def _known_good_passes(self, trial: Trial, challenge: Challenge) -> bool:
        source = f"{spell_header(challenge.start.header)}\n{_KNOWN_GOOD}sorry"
        task = Task(id="known-good", kind="lean", challenge=source)
        good = replace(
            trial, task=task, proof=f"{_KNOWN_GOOD}True.intro", files={}, limits=challenge.limits, timings={}
        )
        good.episode = None

        def work() -> bool:
            return good.run(self._challenges.get(task, good.limits, good.cancelled)).reason is None

        try:
            return self.runner.retry(work, good.cancelled)
        except (BrokenTask, JobCrashed, WorkerLost):
            return False


def _key(episode: str, task: Task) -> tuple[str, ...]:
    return episode, task.id, task.without_hidden_answers().digest()
