"""Writes Events on a pod and on its owner."""

import hashlib
import logging
import time
from datetime import UTC, datetime
from functools import lru_cache

from webhook.cluster.api import Api, ClusterError
from webhook.cluster.complaints import Complaints
from webhook.engine.basics.wording import printable, shorten
from webhook.engine.pod import Owner, Pod
from webhook.engine.tiers.owners import owner_of

log = logging.getLogger(__name__)

_QUIET_SECONDS = 600


class Events:
    """An Event's name follows from its content, so several controllers write it once, and so do an owner's pods."""

    def __init__(self, api: Api, component: str = "poolfit-controller") -> None:
        self._api, self._component = api, component
        self._write_once = lru_cache(4096)(self._write)
        self._complaints = Complaints()

    def tell(self, pod: Pod, uid: str, reason: str, message: str, *, warns: bool = False, waited: str = "") -> None:
        """`waited` begins the message on the pod only, since it differs among the owner's pods."""
        namespace, period = pod.meta.namespace or "", int(time.time() // _QUIET_SECONDS)
        kind = "Warning" if warns else "Normal"
        subjects = [(Owner("Pod", pod.meta.name or "", uid, None, "v1"), waited)]
        subjects += [(owner, "A pod found no node" if waited else "")] if (owner := owner_of(pod)) else []
        for subject, opening in subjects:
            try:
                self._write_once(namespace, subject, kind, reason, opening + message, period)
            except ClusterError as error:
                if self._complaints.is_due():
                    log.warning("cannot write an Event: %s", error)

    def _write(self, namespace: str, subject: Owner, kind: str, reason: str, message: str, period: int) -> None:
        digest = hashlib.sha256(repr((subject.uid, reason, message, period)).encode()).hexdigest()[:20]
        now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
        names = {"apiVersion": subject.api_version, "kind": subject.kind, "name": subject.name, "uid": subject.uid}
        event = {
            "metadata": {"name": f"poolfit.{digest}"},
            "involvedObject": {**names, "namespace": namespace},
            "type": kind,
            "reason": reason,
            "message": shorten(printable(message), 1000),
            "source": {"component": self._component},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        try:
            self._api.call("POST", f"/api/v1/namespaces/{namespace}/events", event, timeout=10)
        except ClusterError as error:
            if error.status != 409:
                raise
