"""Reading the score at the end of a judge's reply."""

import re

from soundproof.text.answer import answer_text

FULL_SCORE = 7

_TAG = re.compile(r"<(score|points|grade)>([^<]{1,40})</\1>|\{\s*\"(score|grade)\":\s*(\d)\s*\}")
_DECORATION = re.compile(
    r"\\(?:text(?:bf|rm)?|math(?:bf|rm)|[][(),; ])|^ *(?:#+|[-+•] |[-=]{3,} *$|```\w*)|[*_`${}|✅✔❌]"
)
_SENTENCE_END = re.compile(r"(?<=[.!]) |[,;] (?:and )?(?=(?:so|hence|thus|therefore) )")
_LEAD = r"(?:(?:therefore|thus|hence|so|overall|in total|in conclusion|accordingly),? |conclusion ?: )?"
_WORK = r"(?:it|(?:the|this) (?:proof|solution|submission))"
_LABEL = (
    r"(?:(?:the|my) )?(?:(?:final|total|overall|awarded) ){0,2}"
    r"(?:score|grade|marks?|points|rating|total|verdict)"
    rf"(?: awarded| for {_WORK})?(?: \((?:0 ?[-–] ?7|out of 7)\))?"
)
_STATES = (
    rf"{_LABEL} ?(?:[:：=]|is:?|[-–—](?= ))?"
    rf"|(?:i (?:would |will )?(?:award|give|assign|score)(?: {_WORK})?"
    rf"|{_WORK} (?:earns|receives|gets|scores|deserves|is awarded))(?: an?)?(?: score of)?"
)
_REMARK_WORD = "complete|correct|rigorous|and|proof|solution|full marks|no progress|partial progress"
_REMARK = rf"(?:\(|[-–—] )(?:(?:{_REMARK_WORD}),? ?)+\)?"
_NUMBER = (
    r"(?P<box>\\boxed |\[\[)?(?P<score>[0-7])(?:\.0)?(?:\]\])?(?: points?| marks?)?"
    rf"(?P<scale> ?/ ?7| out of 7| \(out of 7\))?(?: points| marks)?(?: {_REMARK})? ?[.!。]?"
)
_VERDICT = re.compile(rf"{_LEAD}(?:(?:\\boxed )?(?P<label>{_STATES}))? ?{_NUMBER}")
_HEADING = re.compile(rf"{_LEAD}(?:{_STATES})")
_LINES_READ = 12
_LONGEST_SENTENCE = 200


def read_score(reply: str) -> int | None:
    """The score that the reply's last sentence states, reasoning aside, if it states one and nothing else.

    A quotation, a range, a fraction, another scale and a number that is not called a score give `None`.
    """
    ending = _TAG.sub(lambda tag: f"score: {(tag[2] or tag[4]).strip()}", (answer_text(reply) or "").lower())
    lines = [line for line in map(_plain, ending.split("\n")[-_LINES_READ:]) if line]
    if len(lines) > 1 and _HEADING.fullmatch(lines[-2]) and not _HEADING.match(lines[-1]):
        lines[-2:] = [" ".join(lines[-2:])]
    if not lines or lines[-1].startswith(">"):
        return None
    *before, last = _SENTENCE_END.split(lines[-1])
    if not (verdict := _verdict(last)):
        return None
    # Only a line that calls itself the score overrules an earlier one, which may be a draft or a quotation.
    rivals = filter(None, map(_verdict, before if verdict["label"] else [*lines[:-1], *before]))
    return None if any(rival["score"] != verdict["score"] for rival in rivals) else int(verdict["score"])


def _plain(line: str) -> str:
    """A line without its Markdown and LaTeX, and with single spaces."""
    return " ".join(_DECORATION.sub(" ", line).split())


def _verdict(sentence: str) -> re.Match[str] | None:
    found = _VERDICT.fullmatch(sentence) if len(sentence) <= _LONGEST_SENTENCE else None
    return found if found and (found["label"] or found["box"] or found["scale"]) else None
