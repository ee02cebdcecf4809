"""The rubric grader: an LLM judge scores a prose proof from 0 to 7 against a hidden rubric."""

from soundproof.core.backend import Secret, Secrets
from soundproof.rubric.settings import Judge, Panel

__all__ = ["Judge", "Panel", "Secret", "Secrets"]
