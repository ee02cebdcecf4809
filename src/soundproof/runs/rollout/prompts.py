"""What the policy is sent, and the start of the answer that is written for it."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from soundproof.core.errors import InputError
from soundproof.core.task import Task
from soundproof.rows.text import mended
from soundproof.runs.rollout.folder import Reply, Sampling
from soundproof.session.prompt import shown_context
from soundproof.text.answer import answer_text
from soundproof.text.lean.lexer import mask, normalise

# Double braces, since Lean and LaTeX are full of single ones.
_FIELD = re.compile(r"\{\{\s*([A-Za-z_][\w.]*)\s*\}\}")
_FIELDS = ("prompt", "statement", "context", "id")
_OPEN_BLOCK = re.compile(r"```lean4?\s*\Z")
_SORRY = re.compile(r"(:=\s*(?:by\s+)?)?\bsorry\b")
_FENCE = "```lean4\n"
_TRY_AGAIN = "Mend the proof, and give the whole of it again in one `lean` code block."


@dataclass(frozen=True)
class Prompt:
    """One request's prompt."""

    fields: dict[str, Any]
    """For the request: `messages`, or `prompt` and perhaps `stop`."""
    opening: str = ""
    """The end of the prompt that belongs to the answer."""


class Prompts:
    """Writes the prompts of a run from its template. Raises `InputError` for a bad template."""

    def __init__(self, sampling: Sampling, tasks: Sequence[Task], default: Callable[[str], str]) -> None:
        self._sampling, self._default = sampling, default
        self._template = "{{prompt}}" if sampling.template is None else sampling.template
        if sampling.prefill != "none" and sampling.api != "completion":
            raise InputError("a prefill needs raw completion: add --api completion")
        used = set(_FIELD.findall(self._template))
        if unknown := sorted(used - set(_FIELDS)):
            known = ", ".join(f"{{{{{name}}}}}" for name in _FIELDS)
            raise InputError(f"the template names {{{{{unknown[0]}}}}}; it can hold only {known}")
        if not used & {"prompt", "statement"}:
            for task in tasks:
                if self._opening(task) in ("", _FENCE):
                    raise InputError(
                        f"the template does not show task {task.id!r}: "
                        "it needs {{prompt}} or {{statement}}, in double braces"
                    )

    def question(self, task: Task, earlier: Sequence[Reply] = (), feedback: str | None = None) -> Prompt:
        """The prompt for a task's next turn. `feedback` is on the last of the `earlier` replies."""
        turns = [("system", self._sampling.system)] if self._sampling.system else []
        opening, first = self._opening(task), self._first(task)
        turns.append(("user", _OPEN_BLOCK.sub("", first).rstrip() if opening else first))
        told = [*(reply.feedback for reply in earlier[1:]), feedback]
        for reply, text in zip(earlier, told, strict=False):
            answer = answer_text(reply.proof) or "(no answer)"
            turns += [("assistant", answer), ("user", text or "")]
        if self._sampling.api == "chat":
            return Prompt({"messages": [{"role": role, "content": mended(text)} for role, text in turns]})
        parts = [_closed(text) if role == "assistant" else text for role, text in turns]
        prompt = mended("\n\n".join(parts))
        if opening:
            prompt = f"{prompt}\n\n".lstrip("\n") + mended(opening)
            return Prompt({"prompt": prompt, "stop": ["\n```"]}, opening)
        # The last characters of a user's template are theirs to choose.
        return Prompt({"prompt": prompt + "\n\n" * bool(earlier or self._sampling.template is None)})

    def _first(self, task: Task) -> str:
        # One pass over a fixed list: a task's text is never read as a template, nor a hidden field reached.
        values: dict[str, Callable[[], str]] = {
            "prompt": lambda: self._default(task.id),
            "statement": lambda: ((task.challenge if task.kind == "lean" else task.problem) or "").rstrip(),
            "context": lambda: shown_context(task),
            "id": lambda: task.id,
        }
        return _FIELD.sub(lambda found: values[found[1]](), self._template)

    def _opening(self, task: Task) -> str:
        if task.kind != "lean" or self._sampling.prefill == "none":
            return ""
        if self._sampling.prefill == "statement" and not task.definition_names:
            code = normalise(task.challenge or "")
            gaps = list(_SORRY.finditer(mask(code)))
            if len(gaps) == 1 and gaps[0][1]:
                return f"{_FENCE}{code[: gaps[0].start()]}:= by\n"
            # A proof that is begun, with its last line left as `sorry`.
            if len(gaps) == 1 and (begun := code[: gaps[0].start()].rstrip(" ")).endswith("\n"):
                return _FENCE + begun
        return _FENCE


def repair_request(reply: Reply, feedback: str) -> str:
    """What the policy is told when it may mend a reply."""
    return "\n\n".join(
        [*["Your reply was cut off at the length limit."] * reply.cut_off, feedback, _TRY_AGAIN]
    )


def _closed(answer: str) -> str:
    return answer + "\n```" * (answer.count("```") % 2)
