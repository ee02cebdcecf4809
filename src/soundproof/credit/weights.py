"""Keeping special cases light beside a task's other milestones."""

import re
from collections.abc import Sequence

from soundproof.core.task import Milestone

SPECIAL_CASE = "special_case"
_IS_SPECIAL_CASE = re.compile(rf"theorem {SPECIAL_CASE}_\d+\b")


def with_light_cases(milestones: Sequence[Milestone], targets: int) -> tuple[Milestone, ...]:
    """Together, special cases weigh at most a tenth of the rest, and half of its lightest.

    Beside nothing else they weigh 0, since they would earn the whole cap.
    """
    cases = [each for each in milestones if _IS_SPECIAL_CASE.match(each.statement)]
    rest = [each.weight for each in milestones if each.weight and each not in cases]
    rest += [1.0] * targets * (targets > 1)
    allowed, given = min(sum(rest) / 10, min(rest, default=0) / 2), sum(each.weight for each in cases)
    if given <= allowed * 1.001:
        return tuple(milestones)
    return tuple(
        each.model_copy(update={"weight": float(f"{each.weight * allowed / given:.4g}")})
        if each in cases
        else each
        for each in milestones
    )
