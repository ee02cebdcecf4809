"""Grading once the attempts that differ only in comments and blank lines, as many in a group do."""

import hashlib
import re
import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from cachetools import LRUCache

from soundproof.core.task import Attempt, Task
from soundproof.core.verdict import Verdict
from soundproof.scheduler import Preparation
from soundproof.text.attempt import read_code
from soundproof.text.lean.lexer import literals

_KEPT = 1024
_LONGEST = 64_000
# Where Lean could read a comment otherwise than we do, or where a program could read one.
_UNSURE = re.compile(r"""["«`#]|'.'|--|/-|-/|@\[|run_|elab|macro|syntax|notation|unsafe|simproc|attribute""")
_PLACE = re.compile(r"(?m)^line (\d+)(?=, column \d+: )")


@dataclass
class _Graded:
    lock: Preparation = field(default_factory=Preparation)
    proof: str = ""
    lines: tuple[int, ...] = ()
    verdict: Verdict | None = None


class Duplicates:
    """Remembers recent verdicts by their attempts' code. It is safe to call from many threads."""

    def __init__(self) -> None:
        self._graded: LRUCache[tuple[str, bytes], _Graded] = LRUCache(_KEPT)
        self._lock = threading.Lock()

    def grade(self, task: Task, attempt: Attempt, grade: Callable[[], Verdict]) -> Verdict:
        """The verdict of an earlier attempt with the same code, moved to these lines, or `grade()`."""
        if attempt.files or not (found := _code_lines(attempt.proof)):
            return grade()
        code, lines = found
        with self._lock:
            earlier = self._graded.setdefault((task.digest(), code), _Graded())
        with earlier.lock:
            if not earlier.verdict:
                verdict = grade()
                if verdict.reward is not None:
                    earlier.proof, earlier.lines, earlier.verdict = attempt.proof, lines, verdict
                return verdict
        # Whoever sends the very same text again has asked for it to be checked again.
        if earlier.proof == attempt.proof:
            return grade()
        return _moved(earlier.verdict, attempt, dict(zip(earlier.lines, lines, strict=True))) or grade()


def _code_lines(proof: str) -> tuple[bytes, tuple[int, ...]] | None:
    """A hash of the lines that hold code, with their columns, and those lines' numbers in the submission."""
    if len(proof) > _LONGEST or proof.count("```") + proof.count("~~~") > 2:
        return None
    header, code = read_code(proof)
    text, kept, done = code.text, [], 0
    for start, end in literals(text, 0, len(text)):
        is_comment = text.startswith(("--", "/-"), start) and not text.startswith(("/--", "/-!"), start)
        if end is None or not is_comment or text[start - 1 : start].strip():
            return None
        kept += [text[done:start], re.sub(r"[^\n]", " ", text[start:end])]
        done = end
    text = "".join([*kept, text[done:]])
    if _UNSURE.search(text):
        return None
    rows = {number: row.rstrip(" ") for number, row in enumerate(text.split("\n"), 1) if row.strip(" ")}
    # A first line may have lost its indentation, so it is read otherwise than a later one.
    facts = header, [*rows.values()], 1 in rows and code.origin[1] + 1, code.dedent
    return hashlib.sha256(repr(facts).encode()).digest(), tuple(code.locate(each, 0)[0] for each in rows)


def _moved(verdict: Verdict, attempt: Attempt, lines: dict[int, int]) -> Verdict | None:
    """None if a message points at a line without code."""
    try:
        diagnostics = tuple(
            each.model_copy(
                update={k: lines[v] for k, v in each if k in ("line", "end_line") and v is not None}
            )
            for each in verdict.diagnostics
        )
        message = _PLACE.sub(lambda place: f"line {lines[int(place[1])]}", verdict.message)
    except KeyError:
        return None
    moved = {"task_id": attempt.task_id, "attempt_id": attempt.attempt_id, "diagnostics": diagnostics}
    return verdict.model_copy(update={**moved, "message": message, "cached": True, "timings": {}})
