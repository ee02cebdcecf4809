"""Milestones and ladders of tasks, made from reference proofs."""

from soundproof.credit.derive.holdout import hold_out
from soundproof.credit.derive.ladder import make_ladders
from soundproof.credit.derive.milestones import add_milestones

__all__ = ["add_milestones", "hold_out", "make_ladders"]
