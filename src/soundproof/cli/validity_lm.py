"""The options of `validity train --model lm`."""

from dataclasses import asdict, dataclass
from typing import Annotated, Any

import typer


def _option(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="With --model lm", show_default=False)


@dataclass(frozen=True)
class LanguageOptions:
    base: Annotated[
        str | None, _option("A causal model's Hub name or folder. By default, Goedel-Prover-V2-8B.")
    ] = None
    revision: Annotated[str | None, _option("The base's commit, branch or tag on the Hub.")] = None
    epochs: Annotated[int | None, _option("Passes over DATA. By default, 1.")] = None
    target_epochs: Annotated[int | None, _option("Passes over --target. By default, 1.")] = None
    learning_rate: Annotated[float | None, _option("The peak rate. By default, 0.0001.")] = None
    rank: Annotated[int | None, _option("LoRA's rank. By default, 16.")] = None
    max_tokens: Annotated[int | None, _option("Longer prompts lose their middle. By default, 1536.")] = None
    batch_tokens: Annotated[int | None, _option("Tokens in a step, with padding. By default, 4096.")] = None

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}
