"""Partial credit: paid only for kernel-checked proofs of statements that the task chose."""

from soundproof.credit.settings import PartialCredit

__all__ = ["PartialCredit"]
