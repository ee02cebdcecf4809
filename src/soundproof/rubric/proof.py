"""Turning what a policy wrote into what the judge reads."""

import re

from soundproof.core.reason import Reason
from soundproof.rubric.appeals import REMOVED, without_appeals
from soundproof.rubric.settings import Judge
from soundproof.text.answer import CHAT_TOKEN, answer_text

# Characters that a server may refuse, or that hide text from whoever reads the logs.
_UNSEEN = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f\u200b-\u200f\u202a-\u202e\u2060\u2066-\u2069\ud800-\udfff\ufeff\U000e0000-\U000e007f]"
)
_CHAT_TOKEN = re.compile(CHAT_TOKEN)


class Worthless(Exception):
    """A submission that scores 0 without a call to the judge."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


def prepare(submitted: str, problem: str, judge: Judge) -> list[str]:
    """The texts to grade: the whole proof and, if it speaks to the grader, the proof without that.

    Raises `Worthless` if there is nothing to grade, or too much.
    """
    proof = answer_text(_UNSEEN.sub("", submitted.replace("\r\n", "\n").replace("\r", "\n")))
    if proof is None:
        raise Worthless(Reason.UNCLOSED_REASONING, "the reasoning is never closed, so no proof follows it")
    if len(proof) > judge.max_proof_chars:
        raise Worthless(Reason.TOO_LONG, f"the proof is longer than {judge.max_proof_chars:,} characters")
    # The judge's tokenizer would take a chat token for the end of our message.
    proof = _CHAT_TOKEN.sub(lambda token: " ".join(token[0]), proof)
    bare = without_appeals(proof, problem) if judge.remove_appeals else proof
    if not bare.replace(REMOVED, "").strip():
        raise Worthless(Reason.EMPTY_PROOF, "the submission holds no proof")
    return [proof] if bare == proof else [proof, bare]
