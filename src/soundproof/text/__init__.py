"""Text without Lean: finding the answer inside a model's reply."""
