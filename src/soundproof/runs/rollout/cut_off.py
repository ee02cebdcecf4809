"""The rule for a reply that was cut off: it earns 1 or 0, unless the run says otherwise.

Grade with `engine.submit(reply, strict=strict)` and pass the verdict through `settle(verdict, strict)`.
"""

from soundproof.core.verdict import Verdict
from soundproof.runs.rollout.folder import Reply


def is_strict(reply: Reply, credit_cut_off: bool = False) -> bool:
    return reply.cut_off and not credit_cut_off


def settle(verdict: Verdict, strict: bool) -> Verdict:
    """Takes back a judge's partial score, which `strict` does not prevent. `score` stays, as evidence."""
    if not strict or verdict.status != "partial":
        return verdict
    message = "The reply was cut off, so it earns no partial credit."
    return verdict.model_copy(
        update={"status": "rejected", "reward": 0.0, "reason": "cut_off", "message": message}
    )
