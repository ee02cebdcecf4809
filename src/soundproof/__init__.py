"""Rewards for mathematical proofs that a policy cannot cheat."""

from soundproof.engine import Engine
from soundproof.errors import InputError, SetupError, SoundproofError
from soundproof.rows import write_values
from soundproof.rubric import Judge, Panel
from soundproof.task import Attempt, HoleConstraint, Limits, Milestone, Task
from soundproof.tasks import import_tasks, load_attempts, load_tasks, load_verdicts
from soundproof.tasks.harbor import HarborSettings, export_harbor
from soundproof.verdict import Diagnostic, Usage, Verdict

__all__ = [
    "Attempt",
    "Diagnostic",
    "Engine",
    "HarborSettings",
    "HoleConstraint",
    "InputError",
    "Judge",
    "Limits",
    "Milestone",
    "Panel",
    "SetupError",
    "SoundproofError",
    "Task",
    "Usage",
    "Verdict",
    "export_harbor",
    "import_tasks",
    "load_attempts",
    "load_tasks",
    "load_verdicts",
    "write_values",
]
