"""The bounds on what a server takes on."""

from pydantic import Field

from soundproof.core.task import Value


class ServerLimits(Value):
    """What all of a server's clients together may ask of it."""

    max_queue: int = Field(default=4096, ge=0)
    """Attempts that may wait, beyond those that the engine grades at once."""
    max_episodes: int = Field(default=65536, gt=0)
    max_body_mb: float = Field(default=32, gt=0)
    idle_timeout: float = Field(default=900, gt=0)
    """Seconds without a request after which an episode is dropped."""
