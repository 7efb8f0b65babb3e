"""The routes."""

from fastapi import FastAPI
from starlette.routing import Route

from webhook import __version__
from webhook.runtime.status import Probe, add_status_routes
from webhook.server.mutate import Mutate
from webhook.server.service import Service

_EXAMPLE = {
    "apiVersion": "admission.k8s.io/v1",
    "kind": "AdmissionReview",
    "request": {
        "uid": "example",
        "object": {"metadata": {"annotations": {"poolfit.dev/tier": "small"}}, "spec": {"containers": [{"name": "a"}]}},
    },
}
_MUTATE = {
    "summary": "Decides where the pod in an AdmissionReview should run, and answers with a JSON Patch.",
    "requestBody": {"required": True, "content": {"application/json": {"schema": {}, "example": _EXAMPLE}}},
    "responses": {
        "200": {"description": "An AdmissionReview with the response."},
        "400": {"description": "The body is no AdmissionReview; `detail` says why."},
        "413": {"description": "The body is larger than 7 MiB."},
        "503": {"description": "Too many large or complex pods are arriving at once."},
    },
}


def webhook_app(service: Service, unready: Probe) -> FastAPI:
    app = FastAPI(
        title="poolfit",
        version=__version__,
        redoc_url=None,
        routes=[Route("/mutate", Mutate(service), methods=["POST"])],  # First, so that no other route is tried.
        telemetry={"tracing": False, "metrics": False, "logs": False},  # Or every call asks for their providers.
    )
    add_status_routes(app, service.render_metrics, unready, service.jobs.failure)
    app.openapi()["paths"]["/mutate"] = {"post": _MUTATE}  # FastAPI describes only the routes that it builds itself.
    return app
