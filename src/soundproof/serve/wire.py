"""What every protocol needs from a request or a response."""

from __future__ import annotations

import base64
import json
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from fastapi import Depends, Header, HTTPException
from fastapi.responses import JSONResponse
from pydantic import BaseModel, TypeAdapter

from soundproof.core.backend import Secret, Secrets


class AsciiJSON(JSONResponse):
    """JSON that survives a lone surrogate, which a message may quote from a proof."""

    def render(self, content: Any) -> bytes:
        return json.dumps(content, separators=(",", ":"), allow_nan=False).encode()


def describe_faults(faults: Sequence[Mapping[str, Any]]) -> str:
    """Why pydantic refused a value, without quoting it."""
    return "; ".join(f"`{'.'.join(map(str, fault['loc']))}`: {fault['msg']}" for fault in faults[:5])


class _SentSecret(BaseModel):
    value: str | None = None
    allowed_domains: tuple[str, ...] | None = None


_SENT = TypeAdapter(dict[str, _SentSecret | None])
_SECRETS_FORM = "base64 of a JSON object that maps each name to {value, allowed_domains}"


async def _read_secrets(
    x_secrets: Annotated[str | None, Header(description=f"Keys for the judge: {_SECRETS_FORM}.")] = None,
) -> Secrets:
    try:
        sent = _SENT.validate_json(base64.b64decode(x_secrets)) if x_secrets else {}
    except ValueError:
        raise HTTPException(400, f"X-Secrets must be {_SECRETS_FORM}") from None
    return {
        name: Secret(each.value, each.allowed_domains or ())
        for name, each in sent.items()
        if each and each.value
    }


ClientSecrets = Annotated[Secrets, Depends(_read_secrets)]
