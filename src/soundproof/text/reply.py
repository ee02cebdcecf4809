"""Finding the Lean in a chat reply: reasoning is dropped and the last complete code block wins."""

from __future__ import annotations

import re
from typing import NamedTuple

from soundproof.text.lean.lexer import literals
from soundproof.text.positions import Code, advance

_MARKUP = re.compile(r"```+|~~~+|</?think>")
_LABEL = re.compile(r"(?i:[ \t]*+(lean(?: ?4)?)(?![\w.]))|([\w+#-]*+)")
_LINE_END = re.compile(r"[ \t]*+(?:\n|\Z)")
_FENCE_OPTIONS = re.compile(r"[ \t]*+(?:(?:[{,]|\w++=)[^\n]*+)?(?:\n|\Z)")
_STARTS_AS_LEAN = re.compile(r"\s*+(?:--(?!-)|/-|@\[|#[a-z]|[a-z:|·⟨(])")
_STARTS_AS_PROSE = re.compile(
    r"\s*+(?:#++ |\*\*|---+\n|[A-Z][a-z'’]*+[,.!:]?(?:"
    r"(?<=[.!:])(?:\s|\Z)| [^\n]*?(?:[.!:]|[a-z]\?)[ \t]*+(?:\n|\Z)|(?: [A-Za-z'’]{2,}+,?){4}))"
)
_FIRST_COMMAND = re.compile(r"^(?:import|open|set_option|namespace|theorem|lemma|def) ", re.MULTILINE)
_INDENT = re.compile(r"^ *+(?=[^\n])", re.MULTILINE)


class _Block(NamedTuple):
    label: str
    """`lean` for any spelling of it, empty for none."""
    fence: str
    indent: int
    start: int
    end: int


class _Reply:
    """One pass over a reply's fences and reasoning tags."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.complete: dict[str, _Block] = {}
        """The last complete block with each label."""
        self.unclosed: dict[str, _Block] = {}
        self.plain = (0, 0)
        """The last stretch outside reasoning, up to its first fence."""
        self._literals_close = True
        self._resume(0)
        for markup in _MARKUP.finditer(text):
            if markup.start() < self._at or self._other_fence(markup[0]) or self._hidden(markup.start()):
                continue
            if markup[0] == "<think>":
                self._end_stretch(markup.start())
                closer = text.find("</think>", markup.end())
                self._resume(closer + len("</think>") if closer >= 0 else len(text))
            elif markup[0] == "</think>":
                self.complete, self.unclosed, self.plain = {}, {}, (0, 0)
                self._resume(markup.end())
            else:
                self._fence(markup)
        self._end_stretch(len(text))

    def _resume(self, at: int) -> None:
        self._at = self._stretch = at
        self._first_fence: int | None = None
        self._open: _Block | None = None
        self._in_lean = bool(_STARTS_AS_LEAN.match(self.text, at))

    def _end_stretch(self, at: int) -> None:
        if self._open:
            self.unclosed[self._open.label] = self._open._replace(end=at)
        end = at if self._first_fence is None else self._first_fence
        if self.text[self._stretch : end].strip():
            self.plain = self._stretch, end

    def _other_fence(self, markup: str) -> bool:
        """Whether this fence is too short, or of the wrong kind, to end the open block."""
        return self._open is not None and markup[0] != "<" and not markup.startswith(self._open.fence)

    def _hidden(self, at: int) -> bool:
        """Whether Lean reads the markup at `at` as part of a comment or string, which is then skipped."""
        if not (self._in_lean and self._literals_close):
            return False
        for start, end in literals(self.text, self._at, at):
            if end is not None and end <= at:
                continue
            quoted_fence = self._open and self.text[start] == '"' and self.text[at] != "<"
            if end is None or (quoted_fence and "\n" in self.text[start:end]):
                # A broken draft. Looking for such an end again and again would take quadratic time.
                self._literals_close = False
                return False
            self._at = end
            return True
        return False

    def _fence(self, markup: re.Match[str]) -> None:
        text, fence, opened = self.text, markup[0], self._open
        before = text[self._at : markup.start()]
        code = before.rstrip(" \t")
        starts_line = code.endswith("\n") or (not code and self._at == self._stretch)
        info = _LABEL.match(text, markup.end())
        assert info  # The pattern matches the empty string.
        label = "lean" if info[1] else info[2]
        self._at = info.end()
        if not (starts_line or (fence[0] == "`" and _LINE_END.match(text, self._at))):
            return
        if opened and not label:
            self.complete[opened.label] = opened._replace(end=markup.start() - len(before) + len(code))
            self._open, self._in_lean = None, False
            return
        if fence[0] == "~" and label != "lean":
            return
        if opened:
            self.unclosed[opened.label] = opened._replace(end=markup.start())
        if self._first_fence is None:
            self._first_fence = markup.start()
        options = _FENCE_OPTIONS.match(text, self._at)
        start = options.end() if options else self._at
        self._at = start - 1 if options and options[0] else start
        indent = len(before) - len(code) if starts_line else 0
        self._open, self._in_lean = _Block(label, fence, indent, start, start), label in ("lean", "")


def _cut(text: str, start: int, end: int, indent: int = 0) -> Code:
    code = text[start:end]
    line, column = advance((1, 0), text[:start])
    if not indent:
        return Code(code, (line, column))
    indent = min(indent, min(map(len, _INDENT.findall(code)), default=0))
    rows = code.split("\n")
    blank = frozenset(number for number, row in enumerate(rows, line) if len(row) < indent)
    return Code("\n".join(row[indent:] for row in rows), (line, column + indent), indent, blank)


def extract_code(text: str) -> Code:
    """The Lean in a normalised submission, which is all of it unless it is a chat reply."""
    reply = _Reply(text)
    start, end = reply.plain
    prose = _STARTS_AS_PROSE.match(text, start, end)
    block = reply.complete.get("lean")
    # After code, a fence without a partner closes the block that the prompt opened.
    completion = "" in reply.unclosed and start < end and not prose
    if not block and not completion:
        # A stop sequence takes the closing fence with it.
        block = reply.complete.get("") or reply.unclosed.get("lean")
    if block:
        return _cut(text, block.start, block.end, block.indent)
    if prose:
        command = _FIRST_COMMAND.search(text, start, end)
        return _cut(text, command.start(), end) if command else Code("")
    return _cut(text, start, end)
