"""The requests that Kimina's clients send, and the results that they read."""

from __future__ import annotations

from typing import Annotated, Any, Self

from pydantic import BaseModel, Field, model_validator

from soundproof.kernel.snippet.transcript import Checked

Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False, description="CPU time for each snippet.")]
Infotree = Annotated[str | None, Field(description="Not supported: every result is then an error.")]
Reuse = Annotated[bool, Field(description="No effect: each snippet runs in a fresh process.")]


class Snippet(BaseModel):
    id: str
    code: str


class SnippetsRequest(BaseModel):
    snippets: list[Snippet] = Field(min_length=1)
    timeout: Seconds = 30
    debug: bool = False
    reuse: Reuse = True
    infotree: Infotree = None

    @model_validator(mode="after")
    def _ids_differ(self) -> Self:
        if len({each.id for each in self.snippets}) < len(self.snippets):
            raise ValueError("two snippets have the same id")
        return self


class VerifyEntry(BaseModel):
    custom_id: str | int
    proof: str | None = None
    code: str | None = None


class VerifyRequest(BaseModel):
    codes: list[VerifyEntry]
    timeout: Seconds = 300
    disable_cache: Reuse = False
    infotree_type: Infotree = None


def check_result(snippet: Snippet, checked: Checked, debug: bool) -> dict[str, Any]:
    result = {"id": snippet.id, "time": round(checked.seconds, 6), **_outcome(checked)}
    if debug:
        busy = 100 * checked.used.cpu / checked.seconds if checked.seconds else 0
        result["diagnostics"] = {"cpu_max": round(busy, 1), "memory_max": checked.used.memory}
    return result


def verify_result(code: VerifyEntry, checked: Checked) -> dict[str, Any]:
    result = {"custom_id": str(code.custom_id), **_outcome(checked)}
    if "response" in result:
        result["response"]["time"] = round(checked.seconds, 6)
    return result


def _outcome(checked: Checked) -> dict[str, Any]:
    if checked.transcript is None:
        # Clients know a timeout by these words alone.
        return {
            "error": checked.error
            if checked.timed_out
            else str(checked.error).replace("timed out", "stalled")
        }
    lists = checked.transcript.model_dump()
    return {"response": {"env": 0, **{name: items for name, items in lists.items() if items}}}
