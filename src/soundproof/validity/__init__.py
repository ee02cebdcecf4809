"""Predicting whether a Lean file compiles, without Lean."""
