"""Measuring a validity model against baselines."""

from soundproof.validity.evaluate.report import Evaluation, evaluate

__all__ = ["Evaluation", "evaluate"]
