"""What the page shows of one task and of one attempt. Every field is picked by name, so none leaks."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from soundproof.core.task import Attempt, Task
from soundproof.core.verdict import Diagnostic, Verdict
from soundproof.lean.report import describe
from soundproof.runs.numbers import Json
from soundproof.runs.outcomes import outcome, tone
from soundproof.runs.report.analyses import Analysis
from soundproof.runs.report.prose import prose
from soundproof.runs.rollout.folder import Reply
from soundproof.text.excerpt import excerpt
from soundproof.text.lean.lexer import mask, normalise
from soundproof.text.lean.scanner import split_commands

_CHARACTERS, _CONTEXT, _FILES = 100_000, 2000, 20
_MAIN = "Submission.lean"


def statements(task: Task) -> list[Json]:
    context = task.context and excerpt(task.context, _CONTEXT)
    return [
        *_titled({"Problem": task.problem}, typeset=True),
        *_titled({"Challenge": "\n".join(filter(None, (context, task.challenge)))}, typeset=False),
    ]


def hidden(task: Task) -> list[Json]:
    """What a policy must not see."""
    answers = [
        f"{name} := {each}" for name, hole in task.hole_constraints.items() for each in hole.expected or ()
    ]
    return [
        *_titled({"Rubric": task.rubric}, typeset=True),
        *_titled({"Reference": task.reference}, typeset=task.kind == "informal"),
        *_titled({"Expected answers": "\n".join(answers)}, typeset=False),
    ]


def attempt_details(
    verdict: Verdict, attempt: Attempt | None, task: Task | None, number: int, analyses: Iterable[Analysis]
) -> Json:
    """`number` is the attempt's place among those of its task, for a run that has no sample numbers."""
    reply = attempt if isinstance(attempt, Reply) else None
    sample, turn = (reply.sample, reply.turn) if reply else (number, 0)
    label = f"Sample {sample}" + (f", repair turn {turn}" if turn else "")
    informal = task.kind == "informal" if task else verdict.score is not None
    texts = _texts(attempt, verdict.diagnostics, informal) if attempt else []
    placed = [each for text in texts for each in text["diagnostics"]]
    unplaced = [each for each in map(Diagnostic.model_dump, verdict.diagnostics) if each not in placed]
    name = outcome(verdict.status, verdict.reason)
    return {
        **verdict.model_dump(include={"status", "reward", "reason", "warnings"}),
        "outcome": name,
        "tone": tone(name, verdict.status),
        "message": "" if _repeats_diagnostics(verdict) else verdict.message[:_CHARACTERS],
        "sample": sample,
        "label": label,
        "short": f"#{sample}.{turn}" if turn else f"#{sample}",
        "about": [label, *_about(verdict, reply)],
        "cut_off": bool(reply and reply.cut_off),
        "reasoning": _text(reply.reasoning) if reply and reply.reasoning else None,
        "texts": texts,
        "files_left_out": len(attempt.files) + 1 - len(texts) if attempt else 0,
        "unplaced": unplaced,
        "milestones": _milestones(verdict, task),
        "analyses": [{"title": each.title, "text": _text(each.analysis, True)} for each in analyses],
    }


def _repeats_diagnostics(verdict: Verdict) -> bool:
    errors = [each for each in verdict.diagnostics if each.severity == "error"]
    return verdict.status == "rejected" and bool(errors) and verdict.message == describe(errors)


def _about(verdict: Verdict, reply: Reply | None) -> list[str]:
    facts = [
        verdict.attempt_id,
        reply and reply.usage and f"{reply.usage.completion_tokens:,} tokens",
        reply and reply.seconds and f"sampled in {reply.seconds:.2f} s",
        "total" in verdict.timings and not verdict.cached and f"graded in {verdict.timings['total']:.2f} s",
        verdict.cached and "same as an earlier attempt",
        verdict.kernel_checked is False
        and ("a prediction" if verdict.score is None else "a judge's opinion")
        + ", not checked by the kernel",
        verdict.audited and "audited by Lean, though the screen would have skipped it",
    ]
    return [fact for fact in facts if isinstance(fact, str)]


def _titled(texts: dict[str, str | None], typeset: bool) -> list[Json]:
    return [{"title": title, "text": _text(text, typeset)} for title, text in texts.items() if text]


def _text(text: str, typeset: bool = False) -> Json:
    text = normalise(text)
    kept = text[:_CHARACTERS]
    return {"text": kept, "left_out": len(text) - len(kept)} | ({"prose": prose(kept)} if typeset else {})


def _texts(attempt: Attempt, diagnostics: Sequence[Diagnostic], informal: bool) -> list[Json]:
    """The proof, then further files, first those that Lean had something to say about."""
    blamed = {each.file for each in diagnostics}
    others = sorted(attempt.files.items(), key=lambda file: file[0] not in blamed)[:_FILES]
    texts = []
    for name, source in [(_MAIN, attempt.proof), *others]:
        text = _text(source, informal)
        lines = range(1, text["text"].count("\n") + 2)
        here = [
            each.model_dump() for each in diagnostics if (each.file or _MAIN) == name and each.line in lines
        ]
        texts.append(text | {"name": name if others else None, "diagnostics": here})
    return texts


def _milestones(verdict: Verdict, task: Task | None) -> list[Json]:
    """Those earned, then the rest. Without any earned, the run may not have looked for them."""
    if not verdict.milestones:
        return []
    stated = {_declared(each.statement): each.statement for each in task.milestones} if task else {}
    earned = [
        each.model_dump() | {"statement": stated.pop(each.name.rpartition(".")[2], None)}
        for each in verdict.milestones
    ]
    return [*earned, *({"statement": statement} for statement in stated.values())]


def _declared(statement: str) -> str:
    names = [command.name for command in split_commands(statement, mask(statement)) if command.name]
    return names[0][-1] if names else statement
