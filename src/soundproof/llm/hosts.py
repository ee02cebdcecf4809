"""The host that a base URL names."""

import ipaddress
from urllib.parse import urlsplit


def host_of(url: str) -> str:
    """Raises `ValueError`, without quoting the URL, which may hold a password."""
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts.hostname
    except ValueError:
        pass
    raise ValueError("should be a URL such as http://127.0.0.1:8000/v1")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
