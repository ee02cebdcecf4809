import os

# Set before the Hub's client is imported, here or in a child.
os.environ |= {"HF_HUB_DISABLE_TELEMETRY": "1", "TRL_EXPERIMENTAL_SILENCE": "1"}

import pytest

from soundproof import Engine, Task

TASKS = [
    Task(
        id="1", kind="lean", challenge="theorem t (a b : Nat) : a + b = b + a := sorry", reference="by omega"
    ),
    Task(id="broken", kind="lean", challenge="theorem t : Missing 1 := sorry"),
]


@pytest.fixture(scope="session")
def engine():
    with Engine(TASKS) as engine:
        yield engine


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """One narrow layer of random weights, with SmolLM2's tokens and a chat template that has tools."""
    import torch
    from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM
    from trl.chat_template_utils import qwen2_5_chat_template

    folder = tmp_path_factory.mktemp("tiny")
    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    tokenizer.chat_template = qwen2_5_chat_template
    tokenizer.save_pretrained(folder)
    torch.manual_seed(0)
    shape = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    LlamaForCausalLM(LlamaConfig(vocab_size=len(tokenizer), **shape)).save_pretrained(folder)
    return folder
