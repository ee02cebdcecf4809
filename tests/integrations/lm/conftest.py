import json
import os

# Set before the Hub's client is imported, here or in a child.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import pytest
from huggingface_hub import snapshot_download

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="session")
def lean_set_up():
    """These tests need no Lean."""


@pytest.fixture(scope="session")
def small():
    """A real base, by name and as a folder in the cache. It is all that these tests download."""
    folder = snapshot_download(SMALL, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    return SMALL, folder


@pytest.fixture(scope="session")
def tiny(small, tmp_path_factory):
    """The default base's architecture, with two narrow layers of random weights and with dropout."""
    import torch
    from transformers import AutoTokenizer, Qwen3Config, Qwen3ForCausalLM

    folder = tmp_path_factory.mktemp("tiny")
    tokenizer = AutoTokenizer.from_pretrained(small[1])
    tokenizer.save_pretrained(folder)
    torch.manual_seed(0)
    shape = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "head_dim": 16}
    shape |= {"num_attention_heads": 2, "num_key_value_heads": 1, "initializer_range": 0.2}
    config = Qwen3Config(vocab_size=len(tokenizer), attention_dropout=0.1, **shape)
    Qwen3ForCausalLM(config).save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def write_rows(tmp_path_factory):
    """Writes two rows a theorem: a proof that ends in `good`, which is valid, and one in `bad`."""

    def write(first=0, good="rfl", bad="sorry"):
        splits = ["train"] * 8 + ["calibration"] * 2 + ["test"] * 3
        rows = [
            {"lean": f"example : {n} = {n} := by {tactic}", "valid": tactic == good, "split": split}
            for n, split in enumerate(splits, first)
            for tactic in (good, bad)
        ]
        path = tmp_path_factory.mktemp("rows") / "rows.jsonl"
        path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
        return path

    return write
