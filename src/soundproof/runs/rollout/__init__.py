"""Sampling a policy into a run folder, and grading what it wrote."""
