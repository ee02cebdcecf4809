"""One kernel grader for many tests, each with a task of its own."""

from soundproof import Attempt, Limits, Task
from soundproof.kernel.grader import KernelGrader
from soundproof.lean.project import load_project


class Grading:
    """`grade(challenge, proof, **fields)`, where the fields are those of a task."""

    def __init__(self, project):
        self.grader = KernelGrader(load_project(project), Limits(), None)

    def __call__(self, challenge, proof, **fields):
        task = Task(id="task", kind="lean", challenge=challenge, **fields)
        return self.grader.grade(task, Attempt(task_id="task", proof=proof))

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.grader.close()


def expect(verdict, outcome, *words):
    """Requires `accepted` or the reason `outcome`, with its status and reward, and `words` in the message."""
    wanted = {"accepted": ("accepted", 1, None), "broken_task": ("error", None, outcome)}
    found = verdict.status, verdict.reward, verdict.reason
    assert found == wanted.get(outcome, ("rejected", 0, outcome)), f"{found}: {verdict.message}"
    for word in words:
        assert word in verdict.message, f"{word!r} is not in {verdict.message!r}"
