"""Looks over the waiting pods, and takes the steps that are due."""

import logging
import threading
import time
from datetime import UTC, datetime
from functools import partial
from typing import Any

import msgspec
from msgspec import Struct

from webhook.cluster.api import JSON_PATCH, Api, ClusterError
from webhook.cluster.informer import Informer
from webhook.cluster.resources import NAMESPACES
from webhook.controller.metrics import ControllerMetrics
from webhook.controller.step import Opening, next_step, origin_of, patch_of
from webhook.controller.waiting import UNSCHEDULED, Waiting
from webhook.controller.work_queue import WorkQueue
from webhook.engine.pod import Namespace
from webhook.engine.tiers.policy import Policy
from webhook.engine.tiers.tier import Tier
from webhook.runtime.reload import LivePolicy

log = logging.getLogger(__name__)

_ROUND_SECONDS = 0.25
_CALL_SECONDS = 10
_OTHER_TIERS = "(computed or unknown)"


class _Plan(Struct):
    """The next step, for as long as the three things that it follows from stay as they are."""

    waiting: Waiting
    namespace: Namespace
    policy: Policy
    step: Opening | None
    not_before: float = 0


class Controller:
    def __init__(self, api: Api, policy: LivePolicy, metrics: ControllerMetrics) -> None:
        self.pods = Informer(api, UNSCHEDULED)
        self.namespaces = Informer(api, NAMESPACES)
        self._api = api
        self._policy = policy
        self._metrics = metrics
        self._plans: dict[str, _Plan] = {}
        self._queue = WorkQueue(metrics.failures.inc)

    def unready(self) -> str | None:
        if not self.pods.watching or self.namespaces.known is None:
            return f"not following the cluster: {self.pods.fault or self.namespaces.fault or 'starting'}"
        return None

    def run(self, stop: threading.Event) -> None:
        threading.Thread(target=self._queue.run, args=(stop,), daemon=True).start()
        while not stop.wait(_ROUND_SECONDS):
            self._round()

    def _round(self) -> None:
        policy, now, namespaces = self._policy.current, time.time(), self.namespaces.known or {}
        waits: dict[str, list[float]] = {
            name: [] for name, tier in policy.tiers.items() if not (tier.is_empty or tier.split)
        }
        earlier, self._plans = self._plans, {}
        for key, waiting in list((self.pods.known or {}).items()):
            if waiting is None:
                continue
            tier = origin_of(waiting, policy)
            if tier is None or not tier.is_empty:
                waits.setdefault(_label(tier), []).append(now - waiting.since)
            if namespace := namespaces.get(key.partition("/")[0]):
                plan = earlier.get(key)
                if not (plan and plan.waiting is waiting and plan.namespace is namespace and plan.policy is policy):
                    step = _step_for(key, waiting, namespace, policy)
                    not_before = plan.not_before if plan and plan.waiting.uid == waiting.uid else 0
                    if step and plan and plan.waiting.awaits_claim:  # No tier could have helped until now.
                        not_before = now + step.origin.overflow_after
                    if tier is None and (plan is None or plan.policy is not policy):
                        log.warning("pod %s waits on a tier that the policy no longer has, and cannot overflow", key)
                    plan = _Plan(waiting, namespace, policy, step, not_before)
                self._plans[key] = plan
                if plan.step and now >= max(plan.step.due, plan.not_before):
                    self._queue.add(namespace.name, waiting.uid, partial(self._take, key, plan, plan.step))
        self._queue.keep_only({plan.waiting.uid for plan in self._plans.values()}, namespaces)
        self._metrics.waits = waits
        informers: dict[str, Informer[Any]] = {"pods": self.pods, "namespaces": self.namespaces}
        self._metrics.set_watches({name: (len(each.known or ()), each.watching) for name, each in informers.items()})

    def _take(self, key: str, plan: _Plan, step: Opening) -> None:
        if (
            plan.step is None
            or plan.policy is not self._policy.current
            or plan.waiting is not (self.pods.known or {}).get(key)
        ):
            return
        patch = msgspec.to_builtins(patch_of(plan.waiting, step))
        try:
            headers = {"Content-Type": JSON_PATCH}
            self._api.call("PATCH", UNSCHEDULED.path_of(key), patch, headers=headers, timeout=_CALL_SECONDS)
        except ClusterError as error:
            if error.status not in (404, 409):  # After those two, the watch brings news of the pod.
                raise
        else:
            if step.tolerations:
                self._report(key, plan.waiting, step)
        plan.step = None

    def _report(self, key: str, waiting: Waiting, step: Opening) -> None:
        namespace, _, name = key.partition("/")
        waited = f"{time.time() - waiting.since:.0f} s"
        message = (
            f"No node after {waited} on tier {step.origin.name}, so the pod may now run on tier {step.target.name}"
        )
        self._metrics.steps.labels(_label(step.origin), step.target.name).inc()
        log.info("opened tier %s to pod %s after %s", step.target.name, key, waited)
        now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
        event = {
            "metadata": {"generateName": f"{name[:200].rstrip('.-')}-"},
            "involvedObject": {
                "apiVersion": "v1",
                "kind": "Pod",
                "namespace": namespace,
                "name": name,
                "uid": waiting.uid,
            },
            "type": "Normal",
            "reason": "Overflowed",
            "message": message,
            "source": {"component": "poolfit-controller"},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        try:
            self._api.call("POST", f"/api/v1/namespaces/{namespace}/events", event, timeout=_CALL_SECONDS)
        except ClusterError as error:
            log.warning("cannot write an Event: %s", error)


def _step_for(key: str, waiting: Waiting, namespace: Namespace, policy: Policy) -> Opening | None:
    try:
        return next_step(waiting, namespace, policy)
    except Exception:
        log.exception("pod %s is passed over because of this bug; please report it", key)
        return None


def _label(tier: Tier | None) -> str:
    return tier.name if tier and not tier.computed else _OTHER_TIERS
