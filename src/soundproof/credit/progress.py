"""Asks the rubric judge how far an unfinished Lean attempt got. What it pays is an opinion, not a proof."""

from soundproof.core.task import Attempt, Task
from soundproof.core.verdict import Verdict
from soundproof.text.lean import split_header
from soundproof.text.lean.lexer import DOCSTRING, mask, normalise
from soundproof.text.reply import extract_code

# Any other rejection is a cheat, or was never an attempt at this statement.
_UNFINISHED = ("compile_error", "sorry")
_CONTEXT_CHARACTERS = 24_000
_SCHEME = """\
The submission is Lean 4 code that Lean has not accepted, with its comments and strings blanked. Mark how much
of the work of a correct proof it does, not whether it compiles.
- 0: nothing beyond the statement; or it changes the statement or a definition, or declares an axiom; or its
  steps restate the goal, are false, or lead nowhere.
- 1 or 2: a workable plan, with a useful step proved.
- 3 or 4: about half of the real work is done.
- 5 or 6: every hard step is done, and what is left is routine.
- 7: complete but for a slip of syntax or a wrong name.
A step left as `sorry`, or given to a tactic that could not close it, is not done. A repeated or needless
step adds nothing."""


def progress_question(
    task: Task, attempt: Attempt, verdict: Verdict, cap: float
) -> tuple[Task, Attempt] | None:
    """Returns the task and attempt to put to the judge, or `None` when its opinion could add nothing."""
    if verdict.reason not in _UNFINISHED or (verdict.reward or 0) >= cap:
        return None
    modules = [_code(text) for _, text in sorted(attempt.files.items())]
    code = "\n".join([*modules, _code(extract_code(normalise(attempt.proof)).text)])
    challenge = _code(task.challenge or "")
    if _words(code) <= _words(challenge) | {"by", "sorry"}:
        return None
    problem = f"Prove in Lean 4:\n\n{(task.context or '')[-_CONTEXT_CHARACTERS:]}\n{task.challenge}"
    # A known proof would give away a hidden answer, through the score.
    hidden = any(hole.expected for hole in task.hole_constraints.values())
    known = f"\n\nOne correct proof; others count too:\n\n{task.reference}"
    rubric = _SCHEME + (known if task.reference and not hidden else "")
    return (
        Task(id=task.id, kind="informal", problem=problem, rubric=rubric),
        attempt.model_copy(update={"proof": code, "files": {}}),
    )


def with_opinion(verdict: Verdict, opinion: Verdict, cap: float) -> Verdict:
    """Returns the verdict with the greater of the two rewards. A judge's fault makes it a null."""
    if opinion.reward is None:
        return opinion
    update: dict[str, object] = {
        "usage": opinion.usage,
        "timings": verdict.timings | {"progress": opinion.timings.get("total", 0)},
    }
    if (reward := cap * opinion.reward) > (verdict.reward or 0):
        update |= {"status": "partial", "reward": reward, "score": opinion.score, "kernel_checked": False}
    return verdict.model_copy(update=update)


def _code(text: str) -> str:
    """Removes comments and strings, where an attempt could claim progress or address the judge."""
    lines = mask(split_header(text)[1]).replace(DOCSTRING, " ").splitlines()
    return "\n".join(line.rstrip() for line in lines if line.strip())


def _words(code: str) -> set[str]:
    return set(code.split())
