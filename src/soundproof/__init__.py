"""Rewards for mathematical proofs that a policy cannot cheat."""

from soundproof.engine import Engine
from soundproof.errors import InputError, SetupError, SoundproofError
from soundproof.task import Attempt, HoleConstraint, Limits, Milestone, Task
from soundproof.verdict import Diagnostic, Verdict

__all__ = [
    "Attempt",
    "Diagnostic",
    "Engine",
    "HoleConstraint",
    "InputError",
    "Limits",
    "Milestone",
    "SetupError",
    "SoundproofError",
    "Task",
    "Verdict",
]
