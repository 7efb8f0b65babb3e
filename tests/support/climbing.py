"""Admits a pod in memory, and takes the controller's steps with it for as long as it finds no node."""

import copy
import json
import time

import msgspec
from msgspec.structs import replace

from tests.support.pods import RECORD, admit
from webhook.controller.next_step import Climb
from webhook.controller.steps import Recreate, Tolerate
from webhook.controller.waiting import UNSCHEDULED
from webhook.engine.pod import Pod
from webhook.fleet.fit import Fit, Occupancy

_SINCE = "2026-01-01T00:00:00Z"


def owned(manifest, kind, version=None):
    manifest = copy.deepcopy(manifest)
    version = version or ("batch/v1" if kind == "Job" else "apps/v1")
    owners = [{"apiVersion": version, "kind": kind, "name": "a", "uid": "a", "controller": True}] if kind else None
    manifest["metadata"] |= {"name": "a-0", "namespace": "default", "ownerReferences": owners}
    return manifest


def waiting(manifest):
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "lastTransitionTime": _SINCE}
    dated = manifest | {"metadata": manifest["metadata"] | {"creationTimestamp": _SINCE}}
    return msgspec.convert(dated | {"status": {"conditions": [condition]}}, UNSCHEDULED.shape).keep()


def next_step(manifest, rules, snapshot):
    return Climb(waiting(manifest), snapshot.namespace("default"), rules, snapshot).next_step()


def pools_open_to(manifest, nodes):
    fit = Fit(Occupancy(nodes), msgspec.convert(manifest, Pod))
    return {node.labels["pool"] for node in nodes.values() if fit.misfit(node) is None}


def climb(submitted, rules, snapshot, admitted=None):
    """Yields the pod as it is at each stage, with the controller's step. The last step is advice, or None."""
    manifest = admitted or admit(submitted, rules, snapshot=snapshot).pod
    for _ in range(10):
        yield manifest, (step := next_step(manifest, rules, snapshot))
        if isinstance(step, Tolerate):
            manifest, added = copy.deepcopy(manifest), msgspec.to_builtins(list(step.tolerations))
            manifest["spec"]["tolerations"] = [*manifest["spec"].get("tolerations", ()), *added]
            record = json.loads(manifest["metadata"].setdefault("annotations", {}).get(RECORD, '{"v": 1}'))
            record["added"] = record.get("added", {})
            record["added"]["tolerations"] = [*record["added"].get("tolerations", ()), *added]
            manifest["metadata"]["annotations"][RECORD] = json.dumps(record)
        elif isinstance(step, Recreate):
            snapshot = replace(snapshot, detours={step.detour.key: replace(step.detour, at=int(time.time()))})
            manifest = admit(submitted, rules, snapshot=snapshot).pod
        else:
            return
    raise AssertionError("the pod never comes to rest")
