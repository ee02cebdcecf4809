"""From what a model wrote to the Lean text that gets compiled.

Nothing here decides a verdict: a wrong guess can cost an honest proof its reward, but the judge sees only
declarations. The input is hostile, so every function is total, iterative and linear in the attempt's length.
"""

from soundproof.text.lean.challenge import end_of_declaration
from soundproof.text.lean.header import Header, Import, is_blank, split_header
from soundproof.text.lean.lexer import parse_name
from soundproof.text.lean.readings import Submission, read_attempt, read_file
from soundproof.text.positions import Reading

__all__ = [
    "Header",
    "Import",
    "Reading",
    "Submission",
    "end_of_declaration",
    "is_blank",
    "parse_name",
    "read_attempt",
    "read_file",
    "split_header",
]
