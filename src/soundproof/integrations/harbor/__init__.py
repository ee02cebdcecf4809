"""Harbor without Docker: `harbor run -e soundproof.integrations.harbor:Bubblewrap`."""

try:
    from soundproof.integrations.harbor.environment import Bubblewrap
except ModuleNotFoundError as error:
    if error.name != "harbor":
        raise
    raise ModuleNotFoundError(
        "Harbor is not installed. Install Soundproof with its `harbor` extra, on Python 3.12 or later.",
        name="harbor",
    ) from None

__all__ = ["Bubblewrap"]
