"""The adapter and its optimizer's state, as one safetensors file that is replaced whole."""

from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save

from soundproof.core.errors import InputError
from soundproof.rows.write import replacing

_MOMENTS = ("step", "exp_avg", "exp_avg_sq")


class AdapterCheckpoint:
    def __init__(self, folder: Path) -> None:
        self._path = folder / "adapter.safetensors"
        self.done = 0
        self.revision: str | None = None
        if self._path.exists():
            try:
                with safe_open(self._path, "pt") as file:
                    self.done, self.revision = int(file.metadata()["done"]), file.metadata()["revision"]
            except (SafetensorError, KeyError, TypeError, ValueError):
                raise self._damaged() from None

    def restore(self, adapter: Mapping[str, torch.Tensor], optimizer: torch.optim.Optimizer) -> None:
        if not self.done:
            return
        try:
            saved = load_file(self._path)
            with torch.no_grad():
                for name, weight in adapter.items():
                    weight.copy_(saved[name])
            state = {
                number: {key: saved[f"{name}/{key}"].clone() for key in _MOMENTS}
                for number, name in enumerate(adapter)
                if f"{name}/step" in saved
            }
        except (SafetensorError, KeyError):
            raise self._damaged() from None
        optimizer.load_state_dict(optimizer.state_dict() | {"state": state})

    def save(self, adapter: Mapping[str, torch.Tensor], optimizer: torch.optim.Optimizer, done: int) -> None:
        tensors = dict(adapter)
        for name, weight in adapter.items():
            tensors |= {f"{name}/{key}": value for key, value in optimizer.state[weight].items()}
        tensors = {name: value.detach().cpu().contiguous() for name, value in tensors.items()}
        with replacing(self._path, self._path.with_suffix(".tmp")) as out:
            out.write(save(tensors, {"done": str(done), "revision": str(self.revision)}))

    def _damaged(self) -> InputError:
        return InputError(f"the checkpoint {self._path} is damaged; delete it to start again")
