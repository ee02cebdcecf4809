"""A client for `soundproof serve`, with the interface of `Engine`."""

from soundproof.client.client import Client

__all__ = ["Client"]
