"""Grading a file of attempts into a file of verdicts, in constant memory and across restarts."""

from soundproof.runs.batch.run import Batch

__all__ = ["Batch"]
