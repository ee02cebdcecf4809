"""Rewards for mathematical proofs that a policy cannot cheat."""

import importlib
from typing import TYPE_CHECKING

from soundproof.connect import Grader, connect
from soundproof.credit import PartialCredit
from soundproof.engine import Engine
from soundproof.errors import InputError, SetupError, SoundproofError
from soundproof.feedback import Feedback
from soundproof.rows import write_values
from soundproof.rubric import Judge, Panel
from soundproof.task import Attempt, HoleConstraint, Limits, Milestone, Task
from soundproof.tasks import load_attempts, load_tasks, load_verdicts
from soundproof.validity.screen import Screen
from soundproof.verdict import Diagnostic, Earned, Usage, Verdict

# Loaded at first use, so that a trainer's workers import only what grades.
_LAZY = {
    "Budget": "rollout.budget",
    "Client": "client",
    "Sampling": "rollout.folder",
    "Server": "rollout.server",
    "TaskSampler": "sampler",
    "aroll_out": "rollout.run",
    "roll_out": "rollout.run",
    "HarborSettings": "tasks.harbor",
    "add_milestones": "credit.derive",
    "hold_out": "credit.derive",
    "make_ladders": "credit.derive",
    "assemble_gaps": "credit.gaps",
    "split_sketches": "credit.gaps",
    "export_harbor": "tasks.harbor",
    "import_tasks": "tasks.importing",
    "mine_tasks": "tasks.mine",
    "validate_tasks": "tasks.validate",
}

if TYPE_CHECKING:
    from soundproof.client import Client
    from soundproof.credit.derive import add_milestones, hold_out, make_ladders
    from soundproof.credit.gaps import assemble_gaps, split_sketches
    from soundproof.rollout.budget import Budget
    from soundproof.rollout.folder import Sampling
    from soundproof.rollout.run import aroll_out, roll_out
    from soundproof.rollout.server import Server
    from soundproof.sampler import TaskSampler
    from soundproof.tasks.harbor import HarborSettings, export_harbor
    from soundproof.tasks.importing import import_tasks
    from soundproof.tasks.mine import mine_tasks
    from soundproof.tasks.validate import validate_tasks
else:

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module 'soundproof' has no attribute {name!r}")
        return getattr(importlib.import_module(f"soundproof.{_LAZY[name]}"), name)


__all__ = [
    "Attempt",
    "Budget",
    "Client",
    "Diagnostic",
    "Earned",
    "Engine",
    "Feedback",
    "Grader",
    "HarborSettings",
    "HoleConstraint",
    "InputError",
    "Judge",
    "Limits",
    "Milestone",
    "Panel",
    "PartialCredit",
    "Sampling",
    "Screen",
    "Server",
    "SetupError",
    "SoundproofError",
    "Task",
    "TaskSampler",
    "Usage",
    "Verdict",
    "add_milestones",
    "aroll_out",
    "assemble_gaps",
    "connect",
    "export_harbor",
    "hold_out",
    "import_tasks",
    "load_attempts",
    "load_tasks",
    "load_verdicts",
    "make_ladders",
    "mine_tasks",
    "roll_out",
    "split_sketches",
    "validate_tasks",
    "write_values",
]
