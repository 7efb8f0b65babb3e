"""No pod is deleted while the webhook may have another policy than the controller."""

import time
from types import SimpleNamespace

import msgspec
import pytest

from tests.support.clusters import node, snapshot
from tests.support.pods import admit, pod, policy
from webhook.cluster.autoscalers import Word
from webhook.controller.loop import Controller
from webhook.controller.metrics import ControllerMetrics
from webhook.controller.waiting import Waiting
from webhook.controller.work_queue import WorkQueue
from webhook.engine.pod import Pod
from webhook.engine.record.record import record_of

CLUSTER = snapshot({"kind": "Namespace", "metadata": {"name": "default"}}, node("blue"), node("green"))


def rules(pool):
    return policy({"rescue": {"after": "5m"}, "defaultTier": "a", "tiers": {"a": {"nodeSelector": {"pool": pool}}}})


def refused_pod(admitted_by):
    manifest = pod("1")
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "web", "controller": True}
    manifest["metadata"] |= {"name": "web-1", "namespace": "default", "ownerReferences": [owner]}
    admitted, now = msgspec.convert(admit(manifest, admitted_by, snapshot=CLUSTER).pod, Pod), time.time()
    waiting = Waiting(admitted, record_of(admitted), "uid", "1", now, now, awaits_claim=False, nominated=False)
    return waiting, Word(("default", "uid"), now, True, "karpenter", "")


@pytest.mark.parametrize(
    ("webhook_has", "controller_gets", "seconds"),
    [("blue", "blue", 10), ("blue", "green", 190), ("green", "blue", 180)],
    ids=["the same", "the controller is first", "the webhook is first"],
)
def test_a_pod_of_another_policy_is_not_made_again_at_once(webhook_has, controller_gets, seconds, later, monkeypatch):
    monkeypatch.setattr(WorkQueue, "add", lambda _queue, _namespace, _key, job: job() or True)
    pods, refusals, asked, live = {}, {}, [], SimpleNamespace(current=rules("blue"))
    view = SimpleNamespace(
        pods=SimpleNamespace(known=pods), sees_all=True, snapshot=lambda: CLUSTER, refusals=lambda: refusals
    )
    api = SimpleNamespace(find=lambda *_, **__: {"metadata": {"uid": "web"}})
    controller = Controller(api, view, SimpleNamespace(ask=asked.append), live, ControllerMetrics())
    controller._round()
    later(3600)
    pods["default/web-1"], refusals["default", "uid"] = refused_pod(rules(webhook_has))
    live.current = rules(controller_gets)
    for _ in range(seconds // 10):
        assert asked == []
        later(10)
        controller._round()
    assert len(asked) == 1
