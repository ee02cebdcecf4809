"""The taskset id `soundproof-verifiers`. verifiers finds a plugin only as a top-level module."""

from soundproof.integrations.verifiers import ProofTaskset, ReplyHarness

__all__ = ["ProofTaskset", "ReplyHarness"]
