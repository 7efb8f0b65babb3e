"""POST /mutate: takes in a body within bounds of size, memory and time, and has the service answer it."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from functools import partial
from typing import TypeVar

import msgspec
from starlette.types import Receive, Scope, Send

from webhook.admission.handle import ORDINARY_BYTES
from webhook.admission.review import MAX_BYTES, NotAReviewError
from webhook.server.service import Service
from webhook.server.tuning import yield_to_other_threads

_Result = TypeVar("_Result")
_MOST_LARGE = 96
# Of all large bodies together. Past it they are read one by one, and TCP holds the others back.
_LARGE_BYTES = 24 * 2**20
_STALLED_SECONDS = 2
_MOST_ASIDE = 128
_TOO_LARGE = f"the body is larger than {MAX_BYTES >> 20} MiB, which no review from an API server is"


class _RefusedError(Exception):
    """Its arguments are the status and the message."""


class Mutate:
    """A plain ASGI callable, which spares each review the making of a Request and a Response."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._large: dict[int, bytearray] = {}
        self._turn = asyncio.Lock()
        self._thread = ThreadPoolExecutor(1, "slow-review", yield_to_other_threads)
        self._waiting = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers, body = dict(scope["headers"]), bytearray()
        try:
            if b"upgrade" in headers and b"upgrade" in headers.get(b"connection", b"").lower():
                raise _RefusedError(400, "poolfit speaks HTTP/1.1 only; leave out the Upgrade header (curl --http2)")
            if int(headers.get(b"content-length", 0)) > MAX_BYTES:
                raise _RefusedError(413, _TOO_LARGE)
            while (more := await _read(receive, body)) and len(body) <= ORDINARY_BYTES:
                pass
            if more:
                status, answer = 200, await self._respond_to_large(receive, body)
            else:
                status, answer = 200, await self._service.respond(body, partial(self._aside, receive))
        except (NotAReviewError, _RefusedError) as error:
            status, message = error.args if isinstance(error, _RefusedError) else (400, str(error))
            self._service.metrics.refused.labels(status).inc()
            answer = msgspec.json.encode({"detail": message})
        sent = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(answer))]
        await send({"type": "http.response.start", "status": status, "headers": sent})
        await send({"type": "http.response.body", "body": answer})

    async def _respond_to_large(self, receive: Receive, body: bytearray) -> bytes:
        if len(self._large) >= _MOST_LARGE:
            raise _RefusedError(503, f"too many bodies over {ORDINARY_BYTES >> 10} KiB are arriving at once")
        async with AsyncExitStack() as stack:
            self._large[id(body)] = body
            stack.callback(self._large.pop, id(body))
            more, has_turn = True, False
            while more:
                if not has_turn and sum(map(len, self._large.values())) > _LARGE_BYTES:
                    await stack.enter_async_context(self._turn)
                    has_turn = True
                try:
                    async with asyncio.timeout(_STALLED_SECONDS):
                        more = await _read(receive, body)
                except TimeoutError:
                    raise _RefusedError(408, f"nothing of the body has come for {_STALLED_SECONDS} s") from None
                if len(body) > MAX_BYTES:
                    raise _RefusedError(413, _TOO_LARGE)
            return await self._service.respond(body, partial(self._aside, receive))

    async def _aside(self, receive: Receive, work: Callable[[], _Result]) -> _Result:
        """In another thread. The work is dropped if its caller leaves before its turn comes."""
        if self._waiting >= _MOST_ASIDE:
            raise _RefusedError(503, "too many large or complex pods are waiting for a decision")
        self._waiting += 1
        held = [work]  # A job that is cancelled stays in the thread's queue, and must not keep its pod there.
        done = asyncio.wrap_future(self._thread.submit(lambda: held.pop()()))
        left = asyncio.ensure_future(receive())
        try:
            await asyncio.wait((done, left), return_when=asyncio.FIRST_COMPLETED)
            if not done.done():
                raise _RefusedError(408, "the caller left before the answer")
            return done.result()
        finally:
            self._waiting -= 1
            done.cancel()
            left.cancel()
            held.clear()
            del done  # Its exception refers to this frame, and that cycle would keep the body.


async def _read(receive: Receive, body: bytearray) -> bool:
    """Appends what has come, and returns whether there is more."""
    message = await receive()
    if message["type"] == "http.disconnect":
        raise _RefusedError(408, "the connection closed before the body was whole")
    body += message.get("body", b"")
    return bool(message.get("more_body"))
