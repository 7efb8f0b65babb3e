"""Takes a step: the only calls with which the controller changes or deletes a waiting pod."""

import logging
import time
from datetime import UTC, datetime
from typing import Any

import msgspec

from webhook.admission.operation import Operation
from webhook.admission.patch import edit_tolerations
from webhook.cluster.api import JSON_PATCH, Api, ClusterError
from webhook.cluster.events import Events
from webhook.controller.metrics import ControllerMetrics, label_of
from webhook.controller.steps import Advise, Recreate, Tolerate, destination
from webhook.controller.waiting import UNSCHEDULED, Waiting
from webhook.engine.basics.reasons import Reason
from webhook.engine.record.record import RECORD
from webhook.engine.tiers.policy import Policy

log = logging.getLogger(__name__)

_CALL_SECONDS = 10
_RECORD_PATH = f"/metadata/annotations/{RECORD.replace('/', '~1')}"
_MISSED = "the pod was admitted without a decision, and the controller gave it tolerations later"
_HOW = {"loose": "loose", "anew": "decided anew"}


class Actor:
    """Each call applies only to the version of the pod that was seen. Of two controllers one wins, and a pod that
    has been bound meanwhile is left alone."""

    def __init__(self, api: Api, metrics: ControllerMetrics) -> None:
        self.events = Events(api)
        self._api, self._metrics = api, metrics

    def note_ungated(self, waiting: Waiting) -> None:
        self._patch(waiting, _record_of(waiting) | {"ungatedAt": datetime.now(UTC)}, [])

    def tolerate(self, waiting: Waiting, step: Tolerate, policy: Policy) -> None:
        origin, target = (tier.name if tier else None for tier in (step.origin, step.target))
        missed = {"v": 1, "tier": origin, "reason": Reason.MISSED, "message": _MISSED, "policy": policy.digest}
        record: dict[str, Any] = _record_of(waiting) if waiting.record.applied else missed | {"loose": True}
        added = record["added"] = record.get("added") or {}
        added["tolerations"] = [*added.get("tolerations", ()), *step.tolerations]
        overflows = step.origin and target in step.origin.overflow
        record |= {"opened": [*waiting.record.opened, target]} if overflows else {}
        record["openedAt"] = datetime.now(UTC)
        if not self._patch(waiting, record, edit_tolerations(waiting.pod.spec.tolerations, (), step.tolerations)):
            return
        if overflows:
            self._metrics.steps.labels(label_of(step.origin), target).inc()
            self._tell(waiting, "Overflowed", f" on tier {origin}, so the pod may now run on tier {target}")
        else:
            self._metrics.mended.labels(label_of(step.origin)).inc()
            whose = f"tier {target}" if target else "its partner"
            self._tell(waiting, "Mended", f", so the pod now has the tolerations of {whose}")

    def delete(self, waiting: Waiting, step: Recreate, policy: Policy) -> bool:
        options = {"preconditions": {"uid": waiting.uid, "resourceVersion": waiting.version}}
        if is_deleted := self._call("DELETE", waiting, options, {}):
            to = destination(step.detour, policy)
            self._metrics.recreated.labels(label_of(step.origin), to).inc()
            how = _HOW.get(to, f"open to tier {to} too")
            where = f" on tier {waiting.record.tier}" * waiting.record.applied
            self._tell(waiting, "Detoured", f"{where}, so poolfit deleted the pod, and its replacement is {how}")
        return is_deleted

    def advise(self, waiting: Waiting, step: Advise) -> None:
        log.warning("pod %s: %s", waiting.key, step.message)
        self.events.tell(waiting.pod, waiting.uid, step.reason, step.message, warns=True)

    def _tell(self, waiting: Waiting, reason: str, message: str) -> None:
        waited = f"No node after {max(time.time() - waiting.since, 0):.0f} s"
        log.info("pod %s: %s%s", waiting.key, waited, message)
        self.events.tell(waiting.pod, waiting.uid, reason, message, waited=waited)

    def _patch(self, waiting: Waiting, record: dict[str, Any], more: list[Operation]) -> bool:
        text = msgspec.json.encode(record).decode()
        has_map = waiting.pod.meta.annotations is not None
        patch = [
            Operation("replace", "/metadata/resourceVersion", waiting.version),
            Operation("add", _RECORD_PATH, text)
            if has_map
            else Operation("add", "/metadata/annotations", {RECORD: text}),
            *more,
        ]
        return self._call("PATCH", waiting, msgspec.to_builtins(patch), {"Content-Type": JSON_PATCH})

    def _call(self, method: str, waiting: Waiting, body: object, headers: dict[str, str]) -> bool:
        try:
            self._api.call(method, UNSCHEDULED.path_of(waiting.key), body, headers=headers, timeout=_CALL_SECONDS)
        except ClusterError as error:
            if error.status not in (404, 409):  # After those two, the watch brings news of the pod.
                raise
            return False
        return True


def _record_of(waiting: Waiting) -> dict[str, Any]:
    """Returns the pod's record as plain JSON, so that fields from a later release survive the patch."""
    return msgspec.json.decode(waiting.pod.annotations[RECORD], type=dict[str, Any])
