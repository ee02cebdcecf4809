"""Reading a problem's statement: its form without typesetting, and whether it runs on into a solution."""

from __future__ import annotations

import re
import unicodedata

_LABEL = re.compile(r"\A[\s#*]*(?:(?i:problem|question|exercise) ?[A-Z]?\d{0,2} ?[.:]|\d{1,2}\.(?=\s))\**\s")
_CREDIT = re.compile(r"(?:Proposed|Authored|Created) by[^\n$=?]{1,120}\Z")
_COMMAND = re.compile(r"\\(?:[A-Za-z]+|.)|[$~≤≥≠⩽⩾−×·…]", re.DOTALL)
_UNSEEN = (
    "left right big Big bigg Bigg bigl bigr Bigl Bigr displaystyle textstyle limits quad qquad "
    "text textbf textit emph mathrm operatorname , ; : ! ( ) [ ] \n"
)
_SPELLINGS = {
    "≤": r"\le \leq \leqslant ⩽",
    "≥": r"\ge \geq \geqslant ⩾",
    "≠": r"\ne \neq",
    "<": r"\lt",
    ">": r"\gt",
    "-": "−",
    "*": r"\cdot \times × ·",
    "...": r"\dots \ldots \cdots …",
    r"\frac ": r"\frac \dfrac \tfrac",
    r"\binom ": r"\binom \dbinom \tbinom",
    r"\to ": r"\to \rightarrow \longrightarrow",
}
_PLAIN = {old: new for new, olds in _SPELLINGS.items() for old in olds.split()}
_PLAIN |= dict.fromkeys(["$", "~", "\\ ", *(f"\\{name}" for name in _UNSEEN.split(" "))], " ")
_BARE_FRACTION = re.compile(r"\\frac\s*(\d)(?=\d)")
# Braces around more than one character say something: x^{2y} is not x^{2}y.
_IDLE_BRACES = re.compile(r"\{\s*([^\s{}\\])\s*\}")
_GAP_IN_DIGITS = re.compile(r"(?<=\d)\s+(?=\d)")
_HEADING = re.compile(
    r"(?:\n|[.?!$]\s)[ #*_\[(]*(?:\\(?:textbf|textit|emph)\{)?"
    r"(?:(?:First|Second|Official|Alternative) [Ss]olution|Solution|SOLUTION|Proof|PROOF|Answer|ANSWER)"
    r"(?: \d| (?:of|to|for) [^\n.:]{1,25})?[*_}\])]* ?[.:\r\n][\s*_}]*\S"
    r"|\\blacksquare\W*\Z|\bQ\.?E\.?D\.?\s*\Z|\\begin\{(?:proof|solution)\}"
)


def plain(statement: str) -> str:
    """`statement` without its label, author and the LaTeX that changes only its looks."""
    text = _CREDIT.sub("", _LABEL.sub("", unicodedata.normalize("NFC", statement)).rstrip())
    text = _COMMAND.sub(lambda found: _PLAIN.get(found[0], found[0]), text)
    return _IDLE_BRACES.sub(r" \1 ", _BARE_FRACTION.sub(r"\\frac \1 ", text)).rstrip(" \t\r\n.*_(")


def squeezed(text: str) -> str:
    """Plain text without spaces, but for those that part two numbers."""
    return "".join(_GAP_IN_DIGITS.sub("\0", text).split())


def runs_into_solution(statement: str) -> bool:
    """Whether a solution's heading or end mark follows the start of `statement`."""
    return bool(_HEADING.search(statement.lstrip()))
