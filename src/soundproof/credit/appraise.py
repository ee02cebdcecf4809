"""A second look at an attempt that strict grading rejected."""

from soundproof.credit.bridge import Bridge
from soundproof.credit.settings import PartialCredit
from soundproof.kernel.challenge import Challenge
from soundproof.kernel.trial import Outcome, Trial


class Appraiser:
    """One for each engine. Safe to call from many threads."""

    def __init__(self, settings: PartialCredit) -> None:
        self._settings = settings
        self._bridge = Bridge(settings.disproof_reward)

    def __call__(self, trial: Trial, challenge: Challenge, strict: Outcome) -> Outcome:
        """Raises `Died` if a worker is lost, and `BrokenTask`."""
        if bridged := self._bridge(trial, challenge, strict):
            return bridged
        return strict
