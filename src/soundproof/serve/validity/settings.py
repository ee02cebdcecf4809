"""Where the server listens, and how much it takes on."""

from dataclasses import dataclass

HOST = "127.0.0.1"
PORT = 8000


@dataclass(frozen=True)
class ValidityServerLimits:
    max_batch: int = 32
    max_queue: int = 512
    max_body_kb: int = 1024
