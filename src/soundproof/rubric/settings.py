"""Which model judges, and how it is asked."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field, SecretStr, field_validator

from soundproof.core.task import Value
from soundproof.llm.hosts import host_of


class Judge(Value):
    """One model behind a Chat Completions endpoint. A request field set to `None` is left out."""

    model: str = Field(default="gpt-6-sol", min_length=1)
    base_url: str | None = None
    """By default, `CHAT_BASE_URL`, `OPENAI_BASE_URL` or OpenAI's own, by the rules in `keys.py`."""
    api_key: SecretStr | None = None
    """Comes before any secret or variable. An empty one sends no key."""

    effort: str | None = "medium"
    service_tier: str | None = "default"
    temperature: float | None = Field(default=None, ge=0)
    max_tokens: int | None = Field(default=24_000, gt=0)
    """For the judge's reply. Where its context window leaves fewer, it gets those."""
    extra_body: dict[str, Any] = Field(default_factory=dict)
    """Further fields for the request."""

    attempts: int = Field(default=3, ge=1)
    """How often to ask in all, when a reply is cut off, scoreless or a refusal."""
    retries: int = Field(default=2, ge=0)
    """After a lost connection or a server's error. A busy server is tried until the deadline, unless 0."""
    deadline: float = Field(default=1200, gt=0)
    """Seconds for one score with all its tries, from its turn on. Finding out why all failed has as long."""
    concurrency: int = Field(default=256, ge=1)
    """Requests in flight."""

    max_proof_chars: int = Field(default=100_000, gt=0)
    """A longer proof, reasoning aside, scores 0 without a call."""
    remove_appeals: bool = True
    """Grade a proof that speaks to the grader again without those sentences, and keep the lower score."""
    blame_scoreless: bool = True
    """Give 0 to a proof that gets only cut-off or scoreless replies, if a harmless one gets a score."""

    input_price: float | None = Field(default=None, ge=0)
    """Of a million tokens, as are the next two."""
    cached_price: float | None = Field(default=None, ge=0)
    output_price: float | None = Field(default=None, ge=0)
    log: Path | None = None
    """A JSON Lines file for the operator, with each reply's analysis."""

    @field_validator("base_url")
    @classmethod
    def _is_a_url(cls, url: str | None) -> str | None:
        if url is not None:
            host_of(url)
        return url

    def standard(self) -> dict[str, Any]:
        """The settings that can change a score."""
        asked = {"model", "effort", "temperature", "max_tokens", "extra_body"}
        return self.model_dump(include=asked | {"max_proof_chars", "remove_appeals", "blame_scoreless"})


class Panel(Value):
    """Several judges, several samples of each, or both."""

    judges: tuple[Judge, ...] = Field(min_length=1)
    samples: int = Field(default=1, ge=1)
    combine: Literal["mean", "median", "min"] = "mean"

    @classmethod
    def of(cls, judge: "Judge | Panel | None") -> "Panel":
        """The panel itself, or a panel of the one judge, which is the default one for `None`."""
        return judge if isinstance(judge, Panel) else cls(judges=(judge or Judge(),))
