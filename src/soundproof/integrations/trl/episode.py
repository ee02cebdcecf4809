"""One rollout with tools. TRL shows the model each public method but `reset`, with its docstring."""

# TRL builds the tools' schemas from annotations, which must therefore not be postponed.

import uuid

from soundproof.connect import Grader
from soundproof.core.task import Attempt
from soundproof.engine import Engine


class Episode:
    """It keeps the proof that is submitted. `ProofReward` grades it with the rest of the batch."""

    def __init__(self, grader: Grader, max_checks: int) -> None:
        self._grader, self._max_checks = grader, max_checks
        self._task_id, self._checks, self._name = "", 0, uuid.uuid4().hex
        self.proof: str | None = None

    def reset(self, task_id: object = "", **row: object) -> None:
        if self.proof is None:
            self._free_prover()
        self._task_id, self._checks, self.proof = str(task_id), 0, None
        self._name = uuid.uuid4().hex

    async def check(self, proof: str) -> str:
        """Compile a Lean proof and see its errors and open goals. This does not submit it.

        Args:
            proof: The whole proof.
        """
        self._require_open(proof)
        if self._checks >= self._max_checks:
            return "No checks are left. Submit your proof."
        self._checks += 1
        attempt = Attempt(task_id=self._task_id, proof=proof)
        return (await self._grader.acheck(attempt, episode=self._name)).text

    def submit_proof(self, proof: str) -> str:
        """Submit your complete proof for grading. You can do this once, and earn nothing without it.

        Args:
            proof: The whole proof.
        """
        self._require_open(proof)
        self.proof = proof
        self._free_prover()
        return "Submitted. Call no more tools."

    def _free_prover(self) -> None:
        """A server frees its own, when they are crowded out."""
        if self._checks and isinstance(self._grader, Engine):
            self._grader.end_episode(self._task_id, self._name)

    def _require_open(self, proof: object) -> None:
        """TRL shows the model the exception."""
        if self.proof is not None:
            raise ValueError("a proof is already submitted")
        if not isinstance(proof, str):
            raise TypeError("`proof` must be a string")
