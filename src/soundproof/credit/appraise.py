"""A second look at an attempt that strict grading rejected."""

from soundproof.credit.bridge import Bridge
from soundproof.credit.milestones import Milestones
from soundproof.credit.settings import PartialCredit
from soundproof.kernel.challenge import Challenge
from soundproof.kernel.trial import Outcome, Trial


class Appraiser:
    """One for each engine. Safe to call from many threads."""

    def __init__(self, settings: PartialCredit) -> None:
        self._bridge = Bridge(settings.disproof_reward)
        self._milestones = Milestones(settings.cap)

    def __call__(self, trial: Trial, challenge: Challenge, strict: Outcome) -> Outcome:
        """Raises `Died` if a worker is lost, and `BrokenTask`."""
        stated = self._milestones.state(trial, challenge)
        return self._bridge(trial, challenge, strict) or self._milestones.pay(trial, stated, strict)
