"""POST /validate: has a change to the policy's ConfigMap checked, away from the loop that answers for pods."""

import asyncio

from fastapi import FastAPI, HTTPException, Request, Response
from starlette.requests import ClientDisconnect

from webhook.admission.review import NotAReviewError
from webhook.server.body import RESPONSES, TOO_LARGE, read_body
from webhook.server.policy_check import check_review

_MOST_CALLS = 4  # Each holds its body while it waits, even after its caller has left.


def add_validate_route(app: FastAPI) -> None:
    places = asyncio.Semaphore(_MOST_CALLS)
    turn = asyncio.Lock()  # Parsing takes many times a policy's size in memory, so one is parsed at a time.

    @app.post(
        "/validate",
        response_description="An AdmissionReview with the response.",
        responses=RESPONSES | {503: {"description": "Too many policies are waiting to be checked."}},
    )
    async def validate(request: Request) -> Response:
        """Refuses the ConfigMap in an AdmissionReview if a replica would not load its policy."""
        try:
            if (body := await read_body(request)) is None:
                raise HTTPException(413, TOO_LARGE)
            if places.locked():
                raise HTTPException(503, "too many policies are waiting to be checked")
            async with places, turn:
                if await request.is_disconnected():
                    raise ClientDisconnect
                return Response(await asyncio.to_thread(check_review, body), media_type="application/json")
        except ClientDisconnect:
            raise HTTPException(408, "the caller left before the answer") from None
        except NotAReviewError as error:
            raise HTTPException(400, str(error)) from None
