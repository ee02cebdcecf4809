"""A reward manager for verl that reads a response's tokens, where verl's own pass on only its text."""

from __future__ import annotations

import asyncio
from typing import Any

from verl.experimental.reward_loop.reward_manager.naive import NaiveRewardManager

from soundproof.integrations.verl import FINISH_REASON
from soundproof.text.answer import marks_reasoning, opens_reasoning, reply_text

_PROMPT_TOKENS_READ = 64


class ProofRewardManager(NaiveRewardManager):
    """Hands the reward function each response with its reasoning marked, even if the template opened it."""

    async def run_single(self, data: Any) -> dict[str, Any]:
        """Scores the last sequence of one rollout."""
        item = data[-1:][0]
        row = item.non_tensor_batch

        def score() -> Any:
            return self.compute_score(
                data_source=row["data_source"],
                solution_str=self._text(item.batch, row.get("__num_turns__", 2)),
                ground_truth=row["reward_model"]["ground_truth"],
                extra_info={**(row.get("extra_info") or {}), FINISH_REASON: "stop"},
            )

        result = await asyncio.to_thread(score)
        result = await result if self.is_async_reward_score else result
        extras = result if isinstance(result, dict) else {"score": result, "acc": result}
        return {"reward_score": extras["score"], "reward_extra_info": extras}

    def _text(self, tensors: Any, turns: int) -> str:
        decode, width = self.tokenizer.decode, tensors["responses"].shape[-1]
        prompt = tensors["prompts"][tensors["attention_mask"][:-width].bool()][-_PROMPT_TOKENS_READ:]
        ids = tensors["responses"][: tensors["attention_mask"][-width:].sum()]
        # A turn ends with a special token.
        cut_off = bool(decode(ids[-1:], skip_special_tokens=True))
        text = decode(ids if cut_off else ids[:-1], skip_special_tokens=False)
        # Special tokens such as `[THINK]` are needed, but those between turns would end the answer early.
        if turns > 2 or not marks_reasoning(text):
            text = decode(ids, skip_special_tokens=True)
        opened = opens_reasoning(decode(prompt, skip_special_tokens=False))
        return reply_text(text, cut_off=cut_off, opened=opened)
