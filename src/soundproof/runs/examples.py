"""A run's accepted proofs, as chat messages to fine-tune on."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator

from soundproof.core.errors import InputError
from soundproof.core.task import Attempt, Task, Value
from soundproof.core.verdict import Verdict
from soundproof.rows import is_text
from soundproof.runs.rollout.folder import Reply, Sampling
from soundproof.runs.rollout.prompts import Prompts
from soundproof.runs.run import GradedTurn, Run
from soundproof.session.prompt import fenced, task_prompt
from soundproof.text.lean.lexer import mask, normalise
from soundproof.text.reply import extract_code


class Example(Value):
    task_id: str
    attempt_id: str | None
    kind: str
    messages: list[dict[str, str]]


def examples(run: Run, left_out: Counter[str]) -> Iterator[Example]:
    """One for each distinct proof of a task. `left_out` counts the other accepted attempts, by cause."""
    chat = run.info is None or run.info.settings.sampling.api == "chat"
    sampling = run.info.settings.sampling if run.info and chat else Sampling()
    prompts = Prompts(sampling, (), lambda name: task_prompt(run.tasks[name]))
    seen = Seen()
    for task, attempt, verdict in whole(run, (each for each in run.entries() if each.status == "accepted")):
        if cause := _unfit(task, attempt, verdict):
            left_out[cause] += 1
            continue
        answer = proof = attempt.proof
        if task.kind == "lean":
            code = extract_code(normalise(answer)).text
            proof = mask(code, keep_literals=True)
            # A repair's words answer feedback that the example lacks, and a completion's fence is open.
            broken = isinstance(attempt, Reply) and (attempt.turn or attempt.cut_off or not chat)
            answer = fenced(code) if broken or "```" not in answer else answer
        if not seen.add(task.digest() + " ".join(proof.split())):
            left_out["duplicate"] += 1
            continue
        messages = [*prompts.question(task).fields["messages"], {"role": "assistant", "content": answer}]
        yield Example(task_id=task.id, attempt_id=attempt.attempt_id, kind=task.kind, messages=messages)


def whole(run: Run, entries: Iterable[GradedTurn]) -> Iterator[tuple[Task, Attempt, Verdict]]:
    """Each entry's task, attempt and verdict. Raises `InputError` if the run lacks one of them."""
    for verdict, attempt in run.fetch(list(entries)):
        if (task := run.tasks.get(verdict.task_id)) is None or attempt is None:
            lacks = f"{run.name} lacks {'the text of an attempt at ' * bool(task)}task {verdict.task_id!r}"
            raise InputError(lacks if run.info else f"{lacks}: give the --tasks and --attempts of `grade`")
        yield task, attempt, verdict


class Seen:
    """A set of long texts, in a few bytes each."""

    def __init__(self) -> None:
        self._hashes: set[bytes] = set()

    def add(self, text: str) -> bool:
        """Whether `text` is new."""
        before = len(self._hashes)
        self._hashes.add(hashlib.sha256(text.encode(errors="surrogatepass")).digest())
        return len(self._hashes) > before


def _unfit(task: Task, attempt: Attempt, verdict: Verdict) -> str | None:
    causes = {
        verdict.reason: bool(verdict.reason),
        "not checked by the kernel": verdict.kernel_checked is False,
        "several files": bool(attempt.files),
        "cut off": task.kind != "lean" and isinstance(attempt, Reply) and attempt.cut_off,
        "not valid text": not is_text(attempt.proof),
    }
    return next((cause for cause, holds in causes.items() if holds), None)
