"""Running pods in memory, for tests that need a state which a real cluster holds only for a moment, or after hours."""

import itertools
import math
import time
from collections import Counter
from datetime import UTC, datetime

import msgspec
from msgspec.structs import replace

from tests.support import clusters
from tests.support.pods import admit, pod, policy
from webhook.cluster.api import ClusterError
from webhook.cluster.installation import Installation
from webhook.cluster.resources import NODES
from webhook.cluster.siblings import SPLIT_PODS
from webhook.engine.snapshot.detours import Detour, Detours
from webhook.fleet.move.census import Census
from webhook.fleet.move.mover import Mover, Pace
from webhook.fleet.move.placeholders import Placeholders
from webhook.fleet.running import running_pods

_SHAPE = running_pods(()).shape
_ONE_AT_ONCE = Pace(1, retry=0)


def stamp(seconds_from_now=0):
    return f"{datetime.fromtimestamp(time.time() + seconds_from_now, UTC):%Y-%m-%dT%H:%M:%SZ}"


class Fleet:
    """It also answers the mover's calls, in place of an API server. An evicted pod terminates until it is removed."""

    def __init__(self, rules, *nodes):
        self.policy, self.nodes = policy(rules), list(nodes)
        self.pods, self.owners, self.detours = {}, {}, {}
        self.evicted, self.results, self.placeholders = [], [], {}
        self.others = []
        """The cluster's claims and volumes."""
        self.refusals = {}
        """By owner: the status with which evictions are answered, for a dry run and for the real one."""
        self._numbers = itertools.count()
        placeholders = Placeholders(self, Installation(), "controller")
        self.mover = Mover(self, Installation(), placeholders, lambda _, result: self.results.append(result))

    def deploy(self, owner, nodes, template=None, kind="ReplicaSet", slots=None, **how):
        """Adds a whole workload, with a pod on each of these nodes."""
        counts = {"availableReplicas": len(nodes), "updatedReplicas": len(nodes)}
        self.owners[owner] = {"kind": kind, "metadata": {"uid": owner}, "spec": {"replicas": len(nodes)}}
        self.owners[owner]["status"] = counts
        for at, (node, slot) in enumerate(zip(nodes, slots or range(len(nodes)), strict=True)):
            self.add(owner, node, template, name=f"{owner}-{at}", slot=slot, age=3600, **how)

    def add(self, owner, node, template=None, *, name=None, slot=0, age=0, ready=True, admitted_by=None):
        """`admitted_by` is the policy that the webhook had then, or False if it was down."""
        manifest, number = template or pod("1"), next(self._numbers)
        reference = {"apiVersion": "apps/v1", "kind": self.owners[owner]["kind"], "name": owner, "uid": owner}
        own = {"name": name or f"{owner}-new-{number}", "namespace": "default", "uid": f"{number:08}"}
        own |= {"ownerReferences": [reference | {"controller": True}], "creationTimestamp": stamp(-age)}
        manifest = manifest | {"metadata": manifest["metadata"] | own}
        if admitted_by is not False:
            snapshot = replace(self._snapshot(), choose_slot=lambda *_: slot)
            manifest = admit(manifest, policy(admitted_by) if admitted_by else self.policy, snapshot=snapshot).pod
        status = {"conditions": [{"type": "Ready", "status": str(ready)}]}
        self.pods[own["name"]] = manifest | {"spec": manifest["spec"] | {"nodeName": node}, "status": status}

    def census(self):
        pods = [msgspec.convert(each, _SHAPE).keep() for each in self.pods.values()]
        pods += [msgspec.convert(each, _SHAPE).keep() for each in self.placeholders.values() if "status" not in each]
        nodes = {each["metadata"]["name"]: msgspec.convert(each, NODES.shape).keep() for each in self.nodes}
        return Census(pods, nodes, self._snapshot(), self.policy)

    def step(self, pace=_ONE_AT_ONCE, wants=lambda _: True):
        census = self.census()
        self.mover.step(census, [name for name in census.workloads if name.namespace == "default"], wants, pace)

    def obstacle(self, owner):
        return {name.name: text for name, text in self.mover.obstacles.items()}.get(owner)

    def running(self):
        return Counter(each["spec"]["nodeName"] for each in self.pods.values())

    def free_slot(self):
        """Returns the slot that the webhook would give to a new pod of the only workload."""
        places = (msgspec.convert(each, SPLIT_PODS.shape).keep() for each in self.pods.values())
        held = {slot for _, slot in filter(None, places)}
        return next(slot for slot in itertools.count() if slot not in held)

    def _snapshot(self):
        namespace = {"kind": "Namespace", "metadata": {"name": "default"}}
        return replace(clusters.snapshot(namespace, *self.nodes, *self.others), detours=Detours(self.detours, math.inf))

    def find(self, path, **_):
        if "/configmaps/" in path:
            lines = b"\n".join(map(msgspec.json.encode, self.detours.values())).decode()
            return {"data": {"detours.jsonl": lines}}
        name = path.rpartition("/")[2]
        if "/persistentvolumeclaims/" in path:
            return next(each for each in reversed(self.others) if each["metadata"]["name"] == name)
        return self.owners.get(name)

    def get(self, _path):
        return {"spec": {"template": {"spec": {"containers": [{"image": "poolfit"}]}}}}

    def pages(self, *_, **__):
        yield msgspec.defstruct("Page", ["items"])([each for each in self.placeholders.values() if "status" in each])

    def call(self, method, path, body, **_):
        if path.endswith("/eviction"):
            self._evict(self.pods[body["metadata"]["name"]]["metadata"], "dryRun" in body["deleteOptions"])
        elif "/configmaps/" in path:
            found = (msgspec.json.decode(line, type=Detour) for line in body["data"]["detours.jsonl"].splitlines())
            self.detours = {each.key: each for each in found}
        elif method == "PATCH":
            self.pods[path.rpartition("/")[2]]["metadata"]["annotations"] |= body["metadata"]["annotations"]
        elif method == "DELETE":
            del self.placeholders[path.rpartition("/")[2]]
        elif path.endswith("/pods"):
            if body["metadata"]["name"] in self.placeholders:
                raise ClusterError("it exists", 409)
            body["metadata"] |= {"namespace": Installation.namespace, "creationTimestamp": stamp()}
            self.placeholders[body["metadata"]["name"]] = body

    def _evict(self, metadata, is_dry_run):
        if status := self.refusals.get(metadata["ownerReferences"][0]["name"], (None, None))[not is_dry_run]:
            raise ClusterError("refused", status)
        if not is_dry_run:
            self.evicted.append(metadata["name"])
            metadata["deletionTimestamp"] = stamp(900)
