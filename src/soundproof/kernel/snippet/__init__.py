"""Checking a whole file that has no task, with the answers of Lean's REPL."""
