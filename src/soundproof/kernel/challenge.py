"""A task's challenge, compiled apart from any attempt and kept for the judge."""

import hashlib
import json
import threading
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import IO, Any

from soundproof.core.task import HoleConstraint, Limits, Task
from soundproof.kernel.imports import private_level
from soundproof.lean.parent import ImportFailed
from soundproof.lean.pool import Pool, Start
from soundproof.lean.priming import preamble
from soundproof.lean.process import Cancelled, Process
from soundproof.lean.report import EMPTY_HAND_OVER, CompileFailed, compile_text
from soundproof.lean.sandbox import MB
from soundproof.lean.stamp import is_built
from soundproof.lean.usage import OverLimit
from soundproof.scheduler import Preparation
from soundproof.text.lean import end_of_declaration, split_header
from soundproof.text.lean.lexer import mask

_CHALLENGE_CACHE = 256 * MB
# The options make a `sorry` in an expected answer an error.
_ANSWER = (
    "\nset_option warningAsError true in set_option linter.deprecated false in private noncomputable def"
)


class BrokenTask(Exception):
    """No attempt at this task can be graded."""


@dataclass(frozen=True)
class Challenge:
    start: Start
    modules: frozenset[str]
    """All that the task's own header loads."""
    limits: Limits
    """For trusted text, which a tight limit on attempts must not break."""
    hand_over: bytes
    context_hand_over: bytes
    theorems: tuple[str, ...]
    holes: tuple[dict[str, object], ...]
    axioms: tuple[str, ...]
    own_clashes: frozenset[str] = frozenset()
    """Under `module`, a target may share its name with something that the task's own header hides."""
    preamble: str = ""

    def clashes(self, judge: Process) -> frozenset[str]:
        """A message for each target that the judge's imports declare, beyond the task's own imports."""
        if "message" not in self.ask(judge, "imports"):
            return frozenset()
        targets = (*self.theorems, *(str(hole["name"]) for hole in self.holes))
        replies = (replace(self, theorems=(name,), holes=()).ask(judge, "imports") for name in targets)
        return frozenset(reply["message"] for reply in replies if "message" in reply) - self.own_clashes

    def ask(
        self,
        judge: Process,
        action: str,
        attempt: bytes | IO[bytes] = EMPTY_HAND_OVER,
        claim: str | None = None,
        accepted: bytes | IO[bytes] = b"",
    ) -> dict[str, Any]:
        """One request of `lean/Worker/Judge/Serve.lean`."""
        rules = {"theorems": self.theorems, "holes": self.holes, "axioms": self.axioms}
        context = hashlib.sha256(self.context_hand_over).hexdigest() if self.start.context else ""
        request: dict[str, object] = {"action": action, "context": context, "rules": rules, "claim": claim}
        judge.send(request, self.context_hand_over, self.hand_over, attempt, accepted)
        reply: dict[str, Any] = json.loads(judge.receive())
        judge.settle()
        return reply


@dataclass
class _Compiled:
    lock: Preparation = field(default_factory=Preparation)
    result: Challenge | str | None = None
    """A string is the reason that the task is broken."""
    size: int = 0


class Challenges:
    """Compiles each challenge once, and keeps those most recently used."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._challenges: dict[str, _Compiled] = {}  # Least recently used first.
        self._cached_bytes = 0
        self._lock = threading.Lock()

    def get(self, task: Task, limits: Limits, cancelled: Cancelled) -> Challenge:
        """Raises `BrokenTask`, or `Died` if a worker was lost."""
        key = task.digest()
        with self._lock:
            entry = self._challenges[key] = self._challenges.pop(key, _Compiled())
        with entry.lock if entry.result is None else nullcontext():
            if entry.result is None:
                try:
                    entry.result = made = _compile(self._pool, task, limits, cancelled)
                    size = len(made.hand_over) + len(made.context_hand_over) + len(made.start.context)
                except BrokenTask as error:
                    entry.result, size = str(error), 0
                self._account(key, entry, size + 4096)
        if isinstance(entry.result, str):
            raise BrokenTask(entry.result)
        return entry.result

    def _account(self, key: str, entry: _Compiled, size: int) -> None:
        with self._lock:
            if self._challenges.get(key) is entry:
                entry.size = size
                self._cached_bytes += size
            while self._cached_bytes > _CHALLENGE_CACHE and len(self._challenges) > 1:
                self._cached_bytes -= self._challenges.pop(next(iter(self._challenges))).size


def _compile(pool: Pool, task: Task, limits: Limits, cancelled: Cancelled) -> Challenge:
    default = Limits()
    limits = Limits(**{name: max(value, getattr(default, name)) for name, value in limits})
    header, body = split_header(task.challenge or "")
    start = Start(header)
    if task.context:
        own_header, context = split_header(task.context)
        # Lean cannot parse comments alone as commands.
        has_code = mask(context).strip()
        start = Start(own_header, context, is_built(task, pool.project)) if has_code else Start(own_header)
        if not set(header.imports) <= set(start.header.imports):
            raise BrokenTask("the challenge has imports that its context lacks; put them in the context")
    holes, answered = _holes(task, body)
    shared = preamble(task, body)
    try:
        with (
            pool.lease(replace(start, preamble=shared), limits, cancelled) as warm,
            pool.child(warm, limits, cancelled) as child,
        ):
            report, hand_over = compile_text(child, "prover", answered, limits)
            context_hand_over = warm.context_hand_over
        if report.failure:
            if answered != body:
                # Lean's words on an expected answer would give it away, so look for a fault without any.
                _compile(pool, task.model_copy(update={"hole_constraints": {}}), limits, cancelled)
                raise BrokenTask("an `expected` answer does not compile at the type of its hole")
            raise CompileFailed("challenge", report)
        with (
            pool.lease(Start(private_level(start.header)), limits, cancelled) as warm,
            pool.judge(warm, limits, cancelled) as judge,
        ):
            challenge = Challenge(
                *(start, warm.parent.modules, limits, hand_over, context_hand_over),
                *(task.theorem_names, holes, task.permitted_axioms),
            )
            found = challenge.ask(judge, "inspect")
            if "reason" in found:
                raise BrokenTask(found["message"])
            challenge = replace(challenge, theorems=tuple(found["theorems"]), axioms=tuple(found["axioms"]))
            clashes = challenge.clashes(judge) if start.header.module else frozenset()
    except ImportFailed as error:
        raise BrokenTask(
            f"the challenge's imports cannot be loaded: {error}\n"
            "Give `--project` a built Lake project that has them."
        ) from None
    except OverLimit as error:
        raise BrokenTask(f"compiling the challenge {error}") from None
    except CompileFailed as error:
        raise BrokenTask(str(error)) from None
    return replace(challenge, own_clashes=clashes, preamble=shared)


def _holes(task: Task, body: str) -> tuple[tuple[dict[str, object], ...], str]:
    """The holes as the judge reads them, and `body` with a definition for each expected value."""
    holes: list[dict[str, object]] = []
    answers: list[tuple[int, str]] = []
    for index, name in enumerate(task.definition_names):
        constraint = task.hole_constraints.get(name) or HoleConstraint.model_construct()
        expected = {f"soundproofAnswer_{index}_{i}": term for i, term in enumerate(constraint.expected or ())}
        for answer, term in expected.items():
            # Right after its hole, where the same namespaces and notation are open.
            definition = f"{_ANSWER} _root_.{answer} : type_of% @{name} := {term}\n"
            answers.append((end_of_declaration(task.challenge or "", name), definition))
        allowed = constraint.allowed_constants
        holes.append(
            {"name": name, "literal": constraint.literal, "allowed": allowed, "expected": [*expected]}
        )
    for offset, definition in sorted(answers, reverse=True):
        body = body[:offset] + definition + body[offset:]
    return tuple(holes), body
