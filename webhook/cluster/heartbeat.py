"""The Leases that controllers renew, as signs of life."""

import time
from datetime import UTC, datetime

import msgspec

from webhook.cluster.api import MERGE_PATCH, Api, ClusterError, Object
from webhook.cluster.installation import Installation
from webhook.cluster.resources import Resource
from webhook.cluster.shapes import Shape
from webhook.engine.pod import View

BEAT_SECONDS = 5
CONTROLLER = "poolfit-controller"
"""Tells doctor that a controller runs."""
RESCUE = "poolfit-rescue"
"""Tells the server that a controller can record detours and delete pods, so that pods may be pinned."""
MOVE_BACK = "poolfit-move-back"
"""Held by the one controller that moves pods."""
_GOOD_FOR = 30  # Seconds, with room for clocks that differ.


class _Spec(View, frozen=True):
    renew_time: datetime | None = None
    lease_duration_seconds: int | None = None


class _Shape(Shape, frozen=True):
    spec: _Spec = _Spec()

    def keep(self) -> float:
        """Returns when the Lease runs out."""
        renewed = self.spec.renew_time
        return renewed.timestamp() + (self.spec.lease_duration_seconds or _GOOD_FOR) if renewed else 0


def lease(installation: Installation, name: str) -> Resource[float]:
    path = f"/apis/coordination.k8s.io/v1/namespaces/{installation.namespace}/leases"
    return Resource("Lease", path, _Shape, fields=f"metadata.name={name}", optional=True)


def renewal() -> dict[str, str | int]:
    return {"renewTime": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}", "leaseDurationSeconds": _GOOD_FOR}


def beat(api: Api, installation: Installation, name: str) -> None:
    body, leases = {"metadata": {"name": name}, "spec": renewal()}, lease(installation, name)
    try:
        api.call("PATCH", leases.path_of(name), body, headers={"Content-Type": MERGE_PATCH})
    except ClusterError as error:
        if error.status != 404:
            raise
        api.call("POST", leases.path, body)


def end_of(found: Object | None) -> float:
    return msgspec.convert(found, _Shape).keep() if found else 0


def is_beating(api: Api, installation: Installation, name: str = CONTROLLER) -> bool:
    return time.time() < end_of(api.find(lease(installation, name).path_of(name)))
