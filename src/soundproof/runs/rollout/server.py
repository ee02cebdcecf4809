"""Where the policy is served, and how hard it may be pressed. All of this may change on a resume."""

from __future__ import annotations

import os

from pydantic import Field, SecretStr, field_validator

from soundproof.core.task import Value
from soundproof.llm.hosts import OPENAI_URL, Endpoint, checked_key, host_of


class Server(Value):
    """An OpenAI-compatible endpoint."""

    base_url: str = Field(repr=False)
    api_key: SecretStr | None = None
    """By default, `OPENAI_API_KEY` if it is meant for this host, and otherwise none."""
    concurrency: int = Field(default=32, ge=1)
    """Requests in flight."""
    retries: int = Field(default=2, ge=0)
    """After a lost connection or a server's error. A busy server is tried until the deadline, unless 0."""
    deadline: float = Field(default=1800, gt=0)
    """Seconds for one reply, with its retries."""
    input_price: float | None = Field(default=None, ge=0)
    """Of a million tokens, as are the next two."""
    cached_price: float | None = Field(default=None, ge=0)
    output_price: float | None = Field(default=None, ge=0)

    @field_validator("base_url")
    @classmethod
    def _is_a_url(cls, url: str) -> str:
        host_of(url)
        return url

    def endpoint(self) -> Endpoint:
        """The URL with the key that is meant for its host."""
        if self.api_key is not None:
            return Endpoint(self.base_url, checked_key("the policy's key", self.api_key.get_secret_value()))
        try:
            meant_for = host_of(os.environ.get("OPENAI_BASE_URL", "").strip() or OPENAI_URL)
        except ValueError:
            meant_for = None
        key = os.environ.get("OPENAI_API_KEY", "") if meant_for == host_of(self.base_url) else ""
        return Endpoint(self.base_url, checked_key("OPENAI_API_KEY", key))
