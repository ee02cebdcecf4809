"""The forward pass that training and serving share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import torch
from transformers import AutoModelForCausalLM


class Hardware(NamedTuple):
    device: str
    dtype: torch.dtype
    gradient_checkpointing: bool


def find_hardware() -> Hardware:
    if not torch.cuda.is_available():
        return Hardware("cpu", torch.float32, False)
    bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
    return Hardware("cuda", torch.bfloat16 if bf16 else torch.float32, True)


def read_model(folder: Path, hardware: Hardware) -> Any:
    """Loads a language model from `folder`, without the network, pickles or any code in that folder."""
    safely = {"local_files_only": True, "use_safetensors": True, "trust_remote_code": False}
    model, report = AutoModelForCausalLM.from_pretrained(
        folder, dtype=hardware.dtype, output_loading_info=True, **safely
    )
    # `transformers` fills them with random numbers.
    if missing := report["missing_keys"]:
        raise ValueError(f"its weights lack {min(missing)}")
    return model.to(hardware.device)


class YesOrNo:
    """The logit of one token minus another's, from those two rows of the head."""

    def __init__(self, model: Any, answers: Sequence[int]) -> None:
        self._body = model.base_model
        head = model.get_output_embeddings()
        # In float32, since bf16 would round the scores to a few hundred levels.
        self._weight = head.weight.detach()[list(answers)].float()
        self._bias = None if head.bias is None else head.bias.detach()[list(answers)].float()

    def __call__(self, prompts: Sequence[Sequence[int]]) -> torch.Tensor:
        device, width = self._weight.device, max(map(len, prompts))
        # Padding is on the right, where causal attention hides it without a mask.
        tokens = torch.tensor([[*each, *[0] * (width - len(each))] for each in prompts], device=device)
        hidden = self._body(input_ids=tokens, use_cache=False).last_hidden_state
        last = hidden[list(range(len(prompts))), [len(each) - 1 for each in prompts]]
        yes, no = torch.nn.functional.linear(last.float(), self._weight, self._bias).unbind(1)
        return yes - no


@contextmanager
def out_of_memory(instead: Exception) -> Iterator[None]:
    """Raises `instead` when torch runs out of memory, which on a CPU only its error's message shows."""
    try:
        yield
    except (MemoryError, torch.OutOfMemoryError):
        raise instead from None
    except RuntimeError as error:
        if any(sign in str(error).lower() for sign in ("allocate memory", "out of memory", "bad_alloc")):
            raise instead from None
        raise
