"""The error that serving code raises, both in Soundproof and in an export that stands alone."""

try:
    from ..errors import InputError
except ImportError:

    class InputError(Exception):  # type: ignore[no-redef]
        """A file or option that the user must mend."""


__all__ = ["InputError"]
