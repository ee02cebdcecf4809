"""The `compact` model: n-gram counts, a small network over tokens, and boosted trees. It serves on numpy."""

from soundproof.validity.compact.scorer import load

__all__ = ["load"]
