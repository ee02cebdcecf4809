"""Milestones and ladders of tasks, made from reference proofs."""

from soundproof.tasks.derive.holdout import hold_out
from soundproof.tasks.derive.ladder import make_ladders
from soundproof.tasks.derive.milestones import add_milestones

__all__ = ["add_milestones", "hold_out", "make_ladders"]
