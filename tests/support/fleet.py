"""Running pods in memory, for tests that need a state which a real cluster holds only for a moment, or after hours."""

import copy
import itertools
import json
import time
from collections import Counter
from datetime import UTC, datetime

import msgspec
from msgspec.structs import replace

from tests.support.pods import admit, pod, policy
from webhook.cluster.announcements import announcements_in
from webhook.cluster.api import ClusterError, Page
from webhook.cluster.installation import Installation
from webhook.cluster.objects import Objects
from webhook.cluster.replicas import Replica, Replicas
from webhook.documents.objects import Found
from webhook.fleet.census import Census
from webhook.fleet.move.mover import Mover
from webhook.fleet.move.starter import MoveOptions
from webhook.fleet.running import running_pods

HOME = Installation()
_SHAPE = running_pods(()).shape
ONE_AT_ONCE = MoveOptions(1, settle=0)


def stamp(seconds_from_now=0):
    return f"{datetime.fromtimestamp(time.time() + seconds_from_now, UTC):%Y-%m-%dT%H:%M:%SZ}"


def merged(old, patch):
    if not isinstance(patch, dict):
        return patch
    both = (old if isinstance(old, dict) else {}) | patch
    return {
        key: merged((old or {}).get(key), value) if key in patch else value
        for key, value in both.items()
        if value is not None
    }


class Fleet:
    """It answers the mover's calls, in place of an API server. Owners and kubelets act only when a test says so."""

    def __init__(self, rules, *nodes):
        self.policy, self.nodes = policy(rules), list(nodes)
        self.pods, self.owners, self.placeholders, self.lease = {}, {}, {}, None
        self.evicted, self.endings = [], []
        self.others = [{"kind": "Namespace", "metadata": {"name": "default"}}]
        """The cluster's namespace, claims and volumes."""
        self.refusals = {}
        """By owner: the status with which evictions are answered, for a dry run and for the real one."""
        self.webhook = lambda seen: Replica("webhook", self.policy.digest, arrivals=seen, at=int(time.time()))
        self._numbers = itertools.count()
        self.mover = self.new_mover()

    def new_mover(self, maker="controller"):
        return Mover(self, HOME, maker, lambda move: self.endings.append(move.ending))

    def deploy(self, name, nodes, template=None, kind="Deployment", slots=None, **how):
        """Adds a whole workload, with a pod on each of these nodes. A Deployment's ReplicaSet is named `NAME-1`."""
        template = copy.deepcopy(template or pod("1"))
        meta = {"name": name, "uid": name, "namespace": "default"}
        owner = {
            "apiVersion": "apps/v1",
            "kind": kind,
            "metadata": meta,
            "spec": {"strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1}}},
        }
        labels = {"pod-template-hash": "1"} if kind == "Deployment" else {}
        if labels:
            self.owners[f"the {name}"] = owner
            owner = owner | {
                "kind": "ReplicaSet",
                "metadata": meta | {"name": f"{name}-1", "ownerReferences": [_reference(owner)]},
            }
        template["metadata"]["labels"] = template["metadata"].get("labels", {}) | labels
        owner["spec"] = {"replicas": len(nodes), "template": template, "selector": {"matchLabels": labels}}
        self.owners[name] = owner | {"status": {"availableReplicas": len(nodes), "updatedReplicas": len(nodes)}}
        for at, (node, slot) in enumerate(zip(nodes, slots or range(len(nodes)), strict=True)):
            self.add(name, node, name=f"{name}-{at}", slot=slot, age=3600, **how)

    def add(self, owner, node, *, name=None, slot=0, age=0, ready=True, admitted_by=None):
        """`admitted_by` is the policy that the webhook had then, or False if it was down."""
        manifest, number = self.owners[owner]["spec"]["template"], next(self._numbers)
        own = {
            "name": name or f"{owner}-new-{number}",
            "namespace": "default",
            "uid": f"{number:08}",
            "resourceVersion": "1",
        }
        own |= {"ownerReferences": [_reference(self.owners[owner])], "creationTimestamp": stamp(-age)}
        manifest = copy.deepcopy(manifest | {"metadata": manifest["metadata"] | own})
        if admitted_by is not False:
            manifest = self._admitted(manifest, policy(admitted_by) if admitted_by else self.policy, slot)
        self.pods[own["name"]] = manifest | {"spec": manifest["spec"] | {"nodeName": node}}
        return report(self.pods[own["name"]], ready, -age)

    def census(self):
        pods = [
            *self.pods.values(),
            *(each for each in self.placeholders.values() if "phase" not in each.get("status", ())),
        ]
        objects = self._objects()
        return Census([msgspec.convert(each, _SHAPE).keep() for each in pods], objects, objects.snapshot(), self.policy)

    def step(self, options=ONE_AT_ONCE, wants=lambda _: True, times=3, mover=None):
        """Three steps take a move to where its owner must act. A placeholder that reserves room runs at once."""
        for _ in range(times):
            mover, census = mover or self.mover, self.census()
            mover.journal.read()
            webhook = self.webhook(tuple(each.id for each in self._announcements()))
            replicas = Replicas({"w": webhook} if webhook else {})
            mover.step(
                census, replicas, [name for name in census.workloads if name.namespace == "default"], wants, options
            )
            for move in (each for each in mover.journal.record.moves if each.phase == "reserving"):
                for each in (
                    p
                    for p in self.placeholders.values()
                    if "status" not in p and p["metadata"]["annotations"]["poolfit.dev/for"] == str(move.workload)
                ):
                    report(each, True)["spec"]["nodeName"] = move.node

    @property
    def moves(self):
        return json.loads(self.lease["metadata"]["annotations"]["poolfit.dev/moves"])["moves"] if self.lease else []

    @property
    def released(self):
        labelled = (name for name, each in self.pods.items() if "poolfit.dev/moving" in each["metadata"]["labels"])
        return [name for name in labelled if name not in self.evicted]

    def objection(self, owner):
        return {name.name: each.text for name, each in self.mover.objections.items()}.get(owner)

    def running(self):
        return Counter(each["spec"]["nodeName"] for each in self.pods.values())

    def _objects(self):
        objects = Objects()
        for manifest in (*self.nodes, *self.others):
            objects.add(Found(manifest, "test"))
        return objects

    def _announcements(self):
        found = msgspec.convert(self.lease or {}, announcements_in(HOME).shape).keep()
        return [each for each in found if time.time() < each.until]

    def _admitted(self, manifest, rules, slot):
        arrivals = {("default", each.owner.uid): each.arrival for each in self._announcements()}
        snapshot = replace(
            self._objects().snapshot(), arrivals=arrivals, choose_slot=lambda _, known: slot if known is None else known
        )
        return admit(manifest, rules, snapshot=snapshot).pod

    def find(self, path, **_):
        kind, name = path.split("/")[-2:]
        if kind == "persistentvolumeclaims":
            return next(each for each in reversed(self.others) if each["metadata"]["name"] == name)
        owners = (
            each
            for each in self.owners.values()
            if (each["kind"].lower() + "s", each["metadata"]["name"]) == (kind, name)
        )
        return copy.deepcopy({"leases": self.lease, "pods": self.pods.get(name)}.get(kind) or next(owners, None))

    def get(self, _path):
        return {"spec": {"template": {"spec": {"containers": [{"image": "poolfit"}]}}}}

    def pages(self, path, shape, **_):
        ended = [each for each in self.placeholders.values() if "phase" in each.get("status", ())]
        items = ended if HOME.namespace in path else list(self.pods.values()) if path.endswith("/pods") else []
        yield msgspec.json.decode(json.dumps({"metadata": {}, "items": items}), type=Page[shape])

    def change(self, path, patch):
        found = self.find(path)
        if found is None or patch["metadata"].get("resourceVersion") not in (
            None,
            found["metadata"]["resourceVersion"],
        ):
            return None
        found = merged(found, patch)
        found["metadata"]["resourceVersion"] = str(int(found["metadata"]["resourceVersion"]) + 1)
        if "/leases/" in path:
            self.lease = found
        else:
            self.pods[found["metadata"]["name"]] = found
        return copy.deepcopy(found)

    def call(self, method, path, body, **query):
        if "/eviction" in path:
            self._evict(self.pods[body["metadata"]["name"]]["metadata"], "dryRun=All" in path)
        elif "/leases/" in path:
            self.lease = self.lease or {"metadata": {"resourceVersion": "1"}, "spec": {}}
            return self.lease
        elif method == "DELETE":
            if self.placeholders.pop(path.rpartition("/")[2], None) is None:
                raise ClusterError("it is gone", 404)
        elif "dryRun" in query:
            return self._admitted(json.loads(json.dumps(merged({}, body))), self.policy, 0)
        elif path.endswith("/pods"):
            if body["metadata"]["name"] in self.placeholders:
                raise ClusterError("it exists", 409)
            body["metadata"] |= {
                "namespace": HOME.namespace,
                "creationTimestamp": stamp(),
                "uid": f"p{next(self._numbers)}",
            }
            self.placeholders[body["metadata"]["name"]] = body
        return None

    def _evict(self, metadata, is_dry_run):
        if status := self.refusals.get(metadata["ownerReferences"][0]["uid"], (None, None))[not is_dry_run]:
            raise ClusterError("POST: refused by its disruption budget", status)
        if not is_dry_run:
            self.evicted.append(metadata["name"])
            metadata["deletionTimestamp"] = stamp(900)


def report(manifest, ready, seconds_from_now=0):
    condition = {"type": "Ready", "status": str(ready), "lastTransitionTime": stamp(seconds_from_now)}
    manifest["status"] = {"conditions": [condition]}
    return manifest


def _reference(owner):
    names = {key: owner["metadata"][key] for key in ("name", "uid")}
    return {"apiVersion": "apps/v1", "kind": owner["kind"], "controller": True, **names}
