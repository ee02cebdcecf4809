"""Grading a file of attempts into a file of verdicts, in constant memory and across restarts."""

from soundproof.batch.run import Batch, Grader, Observer
from soundproof.batch.summary import Summary

__all__ = ["Batch", "Grader", "Observer", "Summary"]
