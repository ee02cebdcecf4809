"""Trusted work that a parent does once, so that its provers need not each repeat it."""

import re

from soundproof.core.task import Task
from soundproof.text.lean.lexer import mask
from soundproof.text.lean.scanner import split_commands

# Each builds an index of the imports, which its process then keeps.
INDEXERS = {
    "exact?": "example (a b : Nat) : a + b = b + a := by exact?\n",
    "rw?": "example (a b : Nat) : a + b = b + a := by rw?\n",
}
_USES = {"exact?": "exact?", "apply?": "exact?", "rw?": "rw?"}
_SORRY = re.compile(r"\bsorry\b")
_CODE = re.compile(
    r"#|\b(?:run_\w+|\w*elab\w*|\w*simproc\w*|\w*initialize|\w*native\w*|unsafe\w*|extern|implemented_by"
    r"|\w*IO|Lean|Aesop)\b"
)


def indexes(text: str) -> tuple[str, ...]:
    """Those of `INDEXERS` that an attempt may need."""
    return tuple(sorted({index for word, index in _USES.items() if word in text}))


def preamble(task: Task, body: str) -> str:
    """The commands of a challenge's `body` before its first `sorry`, if a parent should compile them.

    A parent is not confined, so it gets no text that may come from a policy or that looks like a program.
    """
    masked = mask(body)
    if "parent_id" in task.metadata or not (hole := _SORRY.search(masked)):
        return ""
    before = [command for command in split_commands(body, masked) if command.end <= hole.start()]
    # Without a declaration it costs less than a parent of its own.
    if not any(command.declarations() for command in before) or _CODE.search(body, 0, before[-1].end):
        return ""
    return body[: before[-1].end]
