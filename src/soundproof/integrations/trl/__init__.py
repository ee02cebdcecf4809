"""Rewards, data sets and a tool environment for TRL's `GRPOTrainer`. See `docs/trl.md`."""

from soundproof.integrations.trl.environment import ProofEnvironment
from soundproof.integrations.trl.reward import ProofReward

__all__ = ["ProofEnvironment", "ProofReward"]
