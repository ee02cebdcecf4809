"""Stored runs: their statistics, the difficulty of their tasks, and what can be made of them."""

from soundproof.runs.difficulty import with_difficulty
from soundproof.runs.numbers import compare, pass_at_k, statistics
from soundproof.runs.run import Run

__all__ = ["Run", "compare", "pass_at_k", "statistics", "with_difficulty"]
