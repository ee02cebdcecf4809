"""A stamp says that one build has checked one context, and found only the standard axioms in its theorems."""

import hashlib

from soundproof.core.task import STANDARD_AXIOMS, Task
from soundproof.lean.project import Project


def stamp(context: str, project: Project) -> str:
    """An edit to the context, or another build, gives another stamp."""
    return hashlib.sha256(f"{project.fingerprint()}\n{context}".encode(errors="replace")).hexdigest()[:32]


def is_built(task: Task, project: Project) -> bool:
    """Whether the context's theorems may be assumed. With fewer axioms, it matters which each needs."""
    return (
        task.context_stamp is not None
        and set(STANDARD_AXIOMS) <= set(task.permitted_axioms)
        and task.context_stamp == stamp(task.context or "", project)
    )
