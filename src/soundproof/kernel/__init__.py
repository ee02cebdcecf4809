"""The kernel grader: Lean proofs, elaborated in a sandbox and re-checked by a separate judge."""
