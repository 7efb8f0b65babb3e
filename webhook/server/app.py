"""The routes."""

from fastapi import FastAPI

from webhook import __version__
from webhook.runtime.status import Probe, add_status_routes
from webhook.server.mutate import add_mutate_route
from webhook.server.service import Service
from webhook.server.validate import add_validate_route


def webhook_app(service: Service, unready: Probe) -> FastAPI:
    app = FastAPI(
        title="poolfit",
        version=__version__,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False},  # Each would cost a lookup on every call.
    )
    add_mutate_route(app, service)  # Routes are tried in order, so the busiest is first.
    add_validate_route(app)
    add_status_routes(app, service.render_metrics, unready, service.jobs.failure)
    return app
