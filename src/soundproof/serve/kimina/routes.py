"""The routes, which check whole files through the server's queue."""

import asyncio
import logging
import threading
from collections.abc import Sequence

from fastapi import APIRouter, Request, Response

from soundproof.core.errors import SoundproofError
from soundproof.kernel.snippet.transcript import Checked
from soundproof.serve.guards import while_connected
from soundproof.serve.kimina.wire import SnippetsRequest, VerifyRequest, check_result, verify_result
from soundproof.serve.queue import GradingQueue
from soundproof.serve.wire import AsciiJSON

_log = logging.getLogger("soundproof")


def kimina_routes(queue: GradingQueue, *, strict: bool) -> APIRouter:
    """The routes that Kimina's clients call. With `strict`, the judge confirms each snippet."""
    router = APIRouter(tags=["Kimina Lean Server"])

    async def check_one(source: str | None, timeout: float) -> Checked:
        if source is None:
            return Checked.refused("this entry has neither `proof` nor `code`")
        gone = threading.Event()
        try:
            return await asyncio.wrap_future(
                queue.engine.submit_snippet(source, timeout, strict, gone.is_set)
            )
        except SoundproofError as error:
            return Checked(error=str(error))
        except Exception as error:
            _log.exception("A fault in checking a snippet")
            return Checked(error=f"internal {type(error).__name__}")
        finally:
            gone.set()

    async def check_all(
        request: Request, sources: Sequence[str | None], timeout: float, infotree: str | None
    ) -> list[Checked]:
        if infotree is not None:
            # The client would retry an HTTP error and then drop its text.
            return [Checked(error="this server does not support `infotree`; leave it unset")] * len(sources)

        async def work() -> list[Checked]:
            distinct = dict.fromkeys(sources)
            results = await asyncio.gather(*(check_one(source, timeout) for source in distinct))
            by_source = dict(zip(distinct, results, strict=True))
            for source in sources:
                queue.metrics.snippets.labels(_status(by_source[source])).inc()
            return [by_source[source] for source in sources]

        return await while_connected(request, queue.admit(len(sources), work))

    @router.post("/api/check")
    @router.post("/api/check/", include_in_schema=False)
    async def check(body: SnippetsRequest, request: Request) -> Response:
        """Lean's messages and `sorry` goals for each snippet. No statement is compared with a task's."""
        results = await check_all(request, [each.code for each in body.snippets], body.timeout, body.infotree)
        pairs = zip(body.snippets, results, strict=True)
        return AsciiJSON({"results": [check_result(*pair, body.debug) for pair in pairs]})

    @router.post("/verify")
    @router.post("/one_pass_verify_batch")
    async def verify(body: VerifyRequest, request: Request) -> Response:
        """The older form of `/api/check`."""
        sources = [each.code if each.proof is None else each.proof for each in body.codes]
        results = await check_all(request, sources, body.timeout, body.infotree_type)
        return AsciiJSON(
            {"results": [verify_result(*pair) for pair in zip(body.codes, results, strict=True)]}
        )

    return router


def _status(checked: Checked) -> str:
    if checked.transcript is None:
        return "timeout_error" if checked.timed_out else "server_error"
    return "lean_error" if checked.transcript.failed else "sorry" if checked.transcript.sorries else "valid"
