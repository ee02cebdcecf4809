"""GRPO for a real prover, with the settings of prover.yaml. It needs GPUs, and has not been run."""

import os
from dataclasses import dataclass

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("VLLM_NO_USAGE_STATS", "1")

from trl import GRPOConfig, GRPOTrainer, ModelConfig, TrlParser, get_peft_config

from soundproof.integrations.trl import ProofReward


@dataclass
class Source:
    tasks: str
    """A task file, or the URL of `soundproof serve`."""


source, config, model = TrlParser((Source, GRPOConfig, ModelConfig)).parse_args_and_config()
config.model_init_kwargs = {"dtype": model.dtype, "revision": model.model_revision}
with ProofReward(source.tasks, sampler=True) as reward:
    rows, adapter = reward.dataset(), get_peft_config(model)
    trainer = GRPOTrainer(model.model_name_or_path, reward, config, rows, peft_config=adapter)
    trainer.train()
    trainer.save_model()
