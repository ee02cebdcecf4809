"""Turns the judge's audit of a file into messages, and holds it against the file's text.

The file's own process chooses what the judge sees. So each theorem that the text states must be among it.
"""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Literal

from soundproof.core.task import Value
from soundproof.kernel.snippet.transcript import TOP, USES_SORRY, Message, Place, Transcript
from soundproof.text.lean.lexer import IDENTIFIER, WORD_END, Name, mask, parse_name
from soundproof.text.lean.scanner import qualified, split_commands

_MAX_MESSAGES = 200
_PART = rf"(?:«[^«»]*+»|{IDENTIFIER.pattern})"
_WORDS = re.compile(
    rf"`\(|[()]|#exit|#guard_msgs|(?<![\w'.`«!?])"
    rf"(?:example{WORD_END}|(?:theorem|lemma){WORD_END}\s*+(?P<name>{_PART}(?:\.{_PART})*+))"
)
_HIDING = {"#exit": "leaves the rest of the file unchecked", "#guard_msgs": "can hide an error"}
_EXAMPLE = re.compile(r"_example_(\d{1,9})_(\d{1,9})")
_FILE_ROOT = re.compile(r"\b_file\.\d+\.")


class Finding(Value):
    reason: Literal["sorry", "forbidden_axiom", "kernel_rejected"]
    declaration: Name
    message: str


class Audit(Value):
    """`Audit` of `lean/Worker/Judge/Audit.lean`."""

    declared: tuple[Name, ...]
    findings: tuple[Finding, ...]


def with_audit(transcript: Transcript, audit: Audit, text: str, *, has_lemma: bool) -> Transcript:
    """`has_lemma` says that `lemma` is a keyword under the file's imports."""
    source = _Source(text)
    added = list(islice(source.unchecked(audit, has_lemma), _MAX_MESSAGES))
    # A `sorry` with a goal already keeps the file from being valid, and clients tell it from an error.
    findings = [each for each in audit.findings if each.reason != "sorry" or not transcript.sorries]
    for finding in findings[:_MAX_MESSAGES]:
        message = _EXAMPLE.sub("example", _FILE_ROOT.sub("", finding.message))
        added.append(Message.error(message, *source.find(finding.declaration)))
    warned = any(each.severity == "warning" and each.data == USES_SORRY for each in transcript.messages)
    if transcript.sorries and not warned:
        first = transcript.sorries[0]
        added.append(Message(severity="warning", pos=first.pos, endPos=first.endPos, data=USES_SORRY))
    return transcript.model_copy(update={"messages": (*transcript.messages, *added)})


class _Source:
    def __init__(self, text: str) -> None:
        self._text, self._masked = text, mask(text)
        self._lines = [0, *(newline.end() for newline in re.finditer("\n", text))]
        self._names = {
            name: (command.name_at, command.name_end)
            for _, command, name in qualified(split_commands(text, self._masked))
        }

    def place(self, offset: int) -> Place:
        line = bisect_right(self._lines, offset)
        return Place(line=line, column=offset - self._lines[line - 1])

    def find(self, name: Name) -> tuple[Place, Place]:
        """Where the file declares `name`, or the declaration for which Lean made it."""
        for part in name:
            if example := _EXAMPLE.fullmatch(part):
                line, column = map(int, example.groups())
                return Place(line=line, column=column), Place(line=line, column=column + len("example"))
        for length in range(min(len(name), 64), 0, -1):
            if span := self._names.get(name[:length]):
                return self.place(span[0]), self.place(span[1])
        return TOP, TOP

    def unchecked(self, audit: Audit, has_lemma: bool) -> Iterator[Message]:
        judged = Counter(name[-1] for name in audit.declared if name)
        for word in self._outside_quotations():
            start, end = self.place(word.start()), self.place(word.end())
            if why := _HIDING.get(word[0]):
                yield Message.error(f"`{word[0]}` {why}", start, end)
            elif has_lemma or not word[0].startswith("lemma"):
                written = self._text[slice(*word.span("name"))] if word["name"] else "example"
                last = parse_name(written)[-1] if word["name"] else f"_example_{start.line}_{start.column}"
                judged[last] -= 1
                if judged[last] < 0:
                    yield Message.error(f"`{written}` never reached the kernel", start, end)

    def _outside_quotations(self) -> Iterator[re.Match[str]]:
        """A quotation that is never closed hides nothing."""
        depth = 0
        quoted: list[re.Match[str]] = []
        for word in _WORDS.finditer(self._masked):
            if word[0] in ("`(", "("):
                depth += bool(depth) or word[0] == "`("
            elif word[0] == ")":
                depth = max(depth - 1, 0)
                if not depth:
                    quoted.clear()
            elif depth:
                quoted.append(word)
            else:
                yield word
        yield from quoted
