"""The routes for probes and metrics."""

from collections.abc import Callable

from fastapi import FastAPI, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

Probe = Callable[[], str | None]
"""Returns the reason why a probe fails, or None if it passes."""


def status_app(render_metrics: Callable[[], bytes], unready: Probe, unhealthy: Probe) -> FastAPI:
    """Builds the app for the port without TLS, which serves probes and metrics but no decisions."""
    app = FastAPI(openapi_url=None)
    add_status_routes(app, render_metrics, unready, unhealthy)
    return app


def add_status_routes(app: FastAPI, render_metrics: Callable[[], bytes], unready: Probe, unhealthy: Probe) -> None:
    @app.get("/healthz", response_class=PlainTextResponse, responses={503: {"description": "Broken, and why."}})
    async def healthz() -> Response:
        """Passes unless a background thread has died, which only a restart mends."""
        return _verdict(unhealthy())

    @app.get("/readyz", response_class=PlainTextResponse, responses={503: {"description": "Not ready, and why."}})
    async def readyz() -> Response:
        """Passes when this replica has its certificate, has read the cluster, and is not draining."""
        return _verdict(unready())

    @app.get("/metrics", response_class=PlainTextResponse)
    async def metrics() -> Response:
        """Returns the metrics in the Prometheus text format."""
        return Response(render_metrics(), media_type=CONTENT_TYPE_PLAIN_0_0_4)


def _verdict(reason: str | None) -> Response:
    return PlainTextResponse(f"{reason or 'ok'}\n", 503 if reason else 200)
