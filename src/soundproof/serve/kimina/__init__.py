"""Kimina Lean Server's protocol."""
