"""Finding the Lean code in a model's reply, which may be a chat message or the rest of a begun code block."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from soundproof.text.answer import MARKER, AnswerPart, find_answer
from soundproof.text.lean.lexer import literals, mask
from soundproof.text.positions import Code, advance

_MARKUP = re.compile(rf"(?=[`~<\[◁a])(?:(?P<fence>```+|~~~+)|{MARKER.pattern})")
_LABEL = re.compile(r"(?i:[ \t]*+(lean(?: ?4)?)(?![\w.]))|([\w+#-]*+)")
_LINE_END = re.compile(r"[ \t]*+(?:\n|\Z|<[|｜/])")
_FENCE_OPTIONS = re.compile(r"[ \t]*+(?:(?:[{,]|\w++=)[^\n]*+)?(?:\n|\Z)")
_STARTS_AS_LEAN = re.compile(r"\s*+(?:--(?!-)|/-|@\[|#[a-z]|[a-z:|·⟨(])")
_STARTS_AS_PROSE = re.compile(
    r"\s*+(?:#++ |\*\*|---+\n|[A-Z][a-z'’]*+[,.!:]?(?:"
    r"(?<=[.!:])(?:\s|\Z)| [^\n]*?(?:[.!:]|[a-z]\?)[ \t]*+(?:\n|\Z)|(?: [A-Za-z'’]{2,}+,?){4}))"
)
_COMMAND = re.compile(r"^(?:import|open|set_option|namespace|theorem|lemma|def) ", re.MULTILINE)
_THEOREM = re.compile(r"\b(?:theorem|lemma)\s")
_DECLARED = re.compile(r"\b(?:theorem|lemma|def|abbrev|instance)\s++([^\s:({\[⦃]++)")
_INSPECTS = re.compile(r"#[a-z]|example\b|'")  # The last is how Lean's answer to `#print axioms` begins.
_SETS_UP = ("import ", "open ", "set_option ")
_INDENT = re.compile(r"^ *+(?=[^\n])", re.MULTILINE)
# Comparing a block with an earlier one takes time in the earlier one's length.
_MOST_BLOCKS = 64


class _Block(NamedTuple):
    start: int
    end: int
    label: str = ""
    """`lean` for any spelling of it, empty for none."""
    fence: str = ""
    indent: int = 0
    closed: bool = False


class _Scanner:
    """Finds the fenced blocks between a reply's markers. Markup in Lean comments and strings is text."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.blocks: dict[int, list[_Block]] = {}
        """By the offset where their part of the reply starts."""
        self.first_fence: dict[int, int] = {}
        self._literals_close = True

    def next_marker(self, start: int) -> re.Match[str] | None:
        """Reads on from `start` to the next marker, and notes the blocks on the way."""
        self._at = self._part = start
        self._open: _Block | None = None
        self._in_lean = bool(_STARTS_AS_LEAN.match(self.text, start))
        self.blocks[start] = []
        for markup in _MARKUP.finditer(self.text, start):
            fence = markup["fence"]
            other_fence = fence and self._open and not fence.startswith(self._open.fence)
            if markup.start() < self._at or other_fence or self._quoted(markup):
                continue
            if not fence:
                self._end_block(markup.start())
                return markup
            self._fence(markup)
        self._end_block(len(self.text))
        return None

    def _end_block(self, end: int, closed: bool = False) -> None:
        if self._open:
            self.blocks[self._part].append(self._open._replace(end=end, closed=closed))
        self._open, self._in_lean = None, False

    def _quoted(self, markup: re.Match[str]) -> bool:
        """Whether Lean reads the markup as part of a comment or string, which is then skipped."""
        if not (self._in_lean and self._literals_close):
            return False
        for start, end in literals(self.text, self._at, markup.start()):
            if end is not None and end <= markup.start():
                continue
            quoted_fence = self._open and self.text[start] == '"' and markup["fence"]
            if end is None or (quoted_fence and "\n" in self.text[start:end]):
                # A broken draft. Looking for such an end again and again would take quadratic time.
                self._literals_close = False
                return False
            self._at = end
            return True
        return False

    def _fence(self, markup: re.Match[str]) -> None:
        text, fence = self.text, markup[0]
        before = text[self._at : markup.start()]
        code = before.rstrip(" \t")
        margin = len(before) - len(code)
        starts_line = code.endswith("\n") or (not code and self._at == self._part)
        info = _LABEL.match(text, markup.end())
        assert info  # The pattern matches the empty string.
        label = "lean" if info[1] else info[2]
        self._at = info.end()
        if not (starts_line or (fence[0] == "`" and _LINE_END.match(text, self._at))):
            return
        if self._open and not label:
            self._end_block(markup.start() - margin, closed=True)
        elif fence[0] == "`" or label == "lean":
            self._end_block(markup.start())
            self.first_fence.setdefault(self._part, markup.start())
            options = _FENCE_OPTIONS.match(text, self._at)
            start = options.end() if options else self._at
            self._at = start - 1 if options and options[0] else start
            self._open = _Block(start, start, label, fence, margin * starts_line)
            self._in_lean = label in ("lean", "")


def extract_code(text: str, targets: Sequence[str] = ()) -> Code:
    """The Lean in a normalised submission, which is all of it unless it is a model's reply.

    `targets` are the names that the task asks for. They tell its proof from other theorems in the reply.
    """
    scanner = _Scanner(text)
    parts = find_answer(text, scanner.next_marker).parts
    # Answer tags hold the code, unless they hold only a result such as a number.
    if tagged := [part for part in parts if part.tagged and _may_hold_code(scanner, part)]:
        parts = tagged[-1:]
    blocks = [block for part in parts for block in scanner.blocks[part.start]]
    leads = [_Block(part.start, scanner.first_fence.get(part.start, part.end)) for part in parts]
    leads = [lead for lead in leads if text[lead.start : lead.end].strip()]
    lead = next((each for each in reversed(leads) if not _is_prose(text, each)), None)
    completion = [_before_stray_tag(text, lead)] if lead and _is_completion(scanner, lead) else []
    candidates = (
        completion + [block for block in blocks if block.closed and block.label == "lean"]
        or [block for block in blocks if block.closed and not block.label]
        # A stop sequence takes the closing fence with it.
        or [block for block in blocks if block.label == "lean"]
    )
    if candidates:
        return _cut(text, _final_block(text, candidates, targets))
    for each in reversed(leads):
        if each is lead and (len(leads) == 1 or _STARTS_AS_LEAN.match(text, each.start, each.end)):
            return _cut(text, each)
        if command := _COMMAND.search(text, each.start, each.end):
            return _cut(text, each._replace(start=command.start()))
    return _cut(text, lead) if lead else Code("")


def _is_prose(text: str, block: _Block) -> bool:
    return bool(_STARTS_AS_PROSE.match(text, block.start, block.end))


def _may_hold_code(scanner: _Scanner, part: AnswerPart) -> bool:
    inside = scanner.text[part.start : part.end]
    # A tag that is never closed may be one that a sentence only mentions.
    enclosed = inside.startswith("\n") or part.end < len(scanner.text)
    bare_proof = enclosed and _STARTS_AS_LEAN.match(inside)
    return bool(scanner.blocks[part.start] or bare_proof or _COMMAND.search(inside))


def _is_completion(scanner: _Scanner, lead: _Block) -> bool:
    """Whether the text before a part's first fence is code, so that the fence closes the prompt's block."""
    blocks = scanner.blocks[lead.start]
    if not blocks or blocks[0].label:
        return False
    introduces = mask(scanner.text[lead.start : lead.end]).rstrip().endswith((":", "：", ".", "。"))
    return not (blocks[0].closed and (introduces or _COMMAND.match(scanner.text, blocks[0].start)))


def _before_stray_tag(text: str, block: _Block) -> _Block:
    """A completion up to a line that begins as a closing tag does, such as `</details>`."""
    code = text[block.start : block.end]
    stray = code.find("\n</")
    return (
        block._replace(end=block.start + stray + 1) if stray >= 0 and mask(code)[stray + 1] == "<" else block
    )


def _final_block(text: str, blocks: list[_Block], targets: Sequence[str]) -> _Block:
    """The last block, not counting those that only comment on the one before."""
    if len(blocks) == 1:
        return blocks[0]
    names = {_last_component(name) for name in targets}
    best, *later = blocks[-_MOST_BLOCKS:]
    proof = " ".join(mask(text[best.start : best.end]).split())
    # A draft that is no whole theorem may well be followed by a part of itself, as the correction.
    whole = not best.fence or bool(_THEOREM.search(proof))
    for block in later:
        code = textwrap.dedent(mask(text[block.start : block.end]))
        words = " ".join(code.split())
        states_theorem = bool(_THEOREM.search(code))
        fragment = not states_theorem or ":=" not in words or words.endswith((":=", ":= by"))
        quotes = whole and fragment and words in proof
        digresses = states_theorem and names and not _declares(code, names) and "sorry" not in proof
        if not (
            quotes or _only_inspects(code) or (digresses and (_declares(proof, names) or not best.fence))
        ):
            best, proof, whole = block, words, states_theorem
    return best


def _only_inspects(code: str) -> bool:
    """Whether code without its comments has nothing but commands such as `#print axioms` and `example`."""
    heads = [line for line in code.split("\n") if line[:1].strip() and not line.startswith(_SETS_UP)]
    return all(map(_INSPECTS.match, heads)) if heads else " in " not in " ".join(code.split())


def _declares(code: str, names: set[str]) -> bool:
    return not names.isdisjoint(map(_last_component, _DECLARED.findall(code)))


def _last_component(name: str) -> str:
    return name.rstrip(".").rpartition(".")[2].strip("«»")


def _cut(text: str, block: _Block) -> Code:
    code = text[block.start : block.end]
    line, column = advance((1, 0), text[: block.start])
    if not block.indent:
        return Code(code, (line, column))
    indent = min(block.indent, min(map(len, _INDENT.findall(code)), default=0))
    rows = code.split("\n")
    blank = frozenset(number for number, row in enumerate(rows, line) if len(row) < indent)
    return Code("\n".join(row[indent:] for row in rows), (line, column + indent), indent, blank)
