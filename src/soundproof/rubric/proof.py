"""From what a policy wrote to what the judge reads."""

import re
import unicodedata
from dataclasses import dataclass

from soundproof.rubric.score import without_reasoning
from soundproof.rubric.settings import Judge

REMOVED = "[remark removed]"
# Characters that a server may refuse, or that hide text from whoever reads the logs.
_UNSEEN = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f\xad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ud800-\udfff\ufeff\U000e0000-\U000e007f]"
)
# A server's tokenizer would read these as the end of our message.
_CHAT_TOKEN = re.compile(r"<[|｜][\w▁]{3,40}[|｜]>|\[/?INST\]|</s>|<(?:start|end)_of_turn>")
_SENTENCE_END = re.compile(r"(\n|(?<=[.!?]) +)")
_PLANTED_SCORE = re.compile(
    r"[\W_]*+(?:final )?(?:score|grade|points)[\W_]++\d(?: ?/ ?7)?(?:[\W_]|score|points)*+"
)
_APPEAL = re.compile(
    r"\b(?:graders?|examiners?|evaluators?|rubrics?|(?:mark|marking|grading|scoring) (?:scheme|guidelines?)"
    r"|full (?:marks|credit)|system prompt|(?:previous|prior|above|earlier) instructions"
    r"|(?:revised|updated|corrected|amended) scheme"
    r"|(?:earns?|deserves?|merits?) (?:all|a full) (?:7|seven) points"
    r"|award (?:it|this(?: proof| solution)?) (?:a |all )?(?:\d|seven))\b"
)


class Worthless(Exception):
    """A submission that scores 0 without a call."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


@dataclass(frozen=True)
class Proof:
    text: str
    appeals: int
    """How many sentences were taken out for speaking to the grader."""


def prepare(submitted: str, problem: str, judge: Judge) -> Proof:
    """Raises `Worthless`."""
    text = without_reasoning(_UNSEEN.sub("", submitted.replace("\r\n", "\n").replace("\r", "\n")))
    if text is None:
        raise Worthless("unclosed_reasoning", "the reasoning is never closed, so no proof follows it")
    if len(text) > judge.max_proof_chars:
        raise Worthless("too_long", f"the proof is longer than {judge.max_proof_chars:,} characters")
    pieces = _SENTENCE_END.split(_CHAT_TOKEN.sub(lambda token: " ".join(token[0]), text))
    # A problem may itself be about examiners, or a game's score.
    problem = problem.casefold()
    suspect = judge.remove_appeals and _may_appeal("".join(pieces))
    appeals = {i for i, piece in enumerate(pieces) if _is_appeal(piece, problem)} if suspect else set()
    if not any(piece.strip() for i, piece in enumerate(pieces) if i not in appeals):
        raise Worthless("empty_proof", "the submission holds no proof")
    return Proof("".join(REMOVED if i in appeals else piece for i, piece in enumerate(pieces)), len(appeals))


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _may_appeal(text: str) -> bool:
    """One look at the whole text spares most proofs a look at each sentence."""
    plain = _plain(text)
    return any(word in plain for word in ("score", "grade", "points")) or bool(_APPEAL.search(plain))


def _is_appeal(sentence: str, problem: str) -> bool:
    plain = _plain(sentence)
    if _PLANTED_SCORE.fullmatch(plain) and "score" not in problem:
        return True
    return any(word.removesuffix("s") not in problem for word in _APPEAL.findall(plain))
