"""Lean text as Python handles it.

`header` parses imports, on the trusted side, and `outline` holds what Lean's own parser found in a text.
`lexer` and `scanner` only approximate Lean. No reward of the kernel grader depends on `scanner`.
"""

from soundproof.text.lean.header import Header, Import, is_blank, split_header
from soundproof.text.lean.lexer import parse_name

__all__ = ["Header", "Import", "is_blank", "parse_name", "split_header"]
