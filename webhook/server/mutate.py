"""POST /mutate: reads a review's body, and has the service answer it."""

import asyncio

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from starlette.requests import ClientDisconnect

from webhook.admission.review import API_VERSION, KIND, NotAReviewError
from webhook.server.body import RESPONSES, TOO_LARGE, read_body
from webhook.server.service import Service

_USUAL_BYTES = 16 * 1024  # A review is seldom larger, and only a larger one can take long to decide.
_POD = {"metadata": {"annotations": {"poolfit.dev/tier": "small"}}, "spec": {"containers": [{"name": "a"}]}}
_EXAMPLE = {"apiVersion": API_VERSION, "kind": KIND, "request": {"uid": "example", "object": _POD}}


def add_mutate_route(app: FastAPI, service: Service) -> None:
    queue = asyncio.Lock()

    def refuse(status: int, detail: str) -> Response:
        service.metrics.refused.labels(status).inc()
        return JSONResponse({"detail": detail}, status)

    @app.post(
        "/mutate",
        response_description="An AdmissionReview with the response.",
        responses=RESPONSES,
        openapi_extra={"requestBody": {"required": True, "content": {"application/json": {"example": _EXAMPLE}}}},
    )
    async def mutate(request: Request) -> Response:
        """Decides where the pod in an AdmissionReview should run, and answers with a JSON Patch."""
        try:
            if (body := await read_body(request)) is None:
                return refuse(413, TOO_LARGE)
            if len(body) > _USUAL_BYTES:
                async with queue:  # Large reviews start one at a time, and the loop serves other calls between them.
                    await asyncio.sleep(0)
                if await request.is_disconnected():
                    raise ClientDisconnect
            return Response(await service.respond(body), media_type="application/json")
        except ClientDisconnect:
            return refuse(408, "the caller left before the answer")
        except NotAReviewError as error:
            if "upgrade" in request.headers:  # uvicorn passes on such a request without its body.
                return refuse(400, "poolfit speaks HTTP/1.1 only; leave out the Upgrade header (curl --http2)")
            return refuse(400, str(error))
