"""Measuring a validity model against baselines."""

from soundproof.lab.validity.evaluate.report import Evaluation, evaluate

__all__ = ["Evaluation", "evaluate"]
