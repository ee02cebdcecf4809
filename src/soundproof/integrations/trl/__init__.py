"""Rewards, data sets and a tool environment for TRL's `GRPOTrainer`. See `docs/trl.md`."""

from soundproof.integrations.trl.episode import Episode
from soundproof.integrations.trl.reward import ProofReward

__all__ = ["Episode", "ProofReward"]
