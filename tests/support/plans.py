"""Builds the policies and inputs that plan's tests share."""

from tests.support.pods import admit, pod, policy, workload
from webhook.engine.snapshot.snapshot import NO_CLUSTER


def tier(name, cpu, memory, price=None, *, more=None, **fields):
    """As an entry of `tiers`. `more` is further allocatable resources."""
    allocatable = {"cpu": cpu, "memory": memory, **(more or {})}
    priced = {} if price is None else {"price": price}
    return {name: {"nodeSelector": {"pool": name}, "allocatable": allocatable, **priced, **fields}}


def only(tiers, default=None, **sections):
    """A policy that sends every pod to its first tier, or to `default`."""
    return {"tiers": tiers, "defaultTier": default or next(iter(tiers)), **sections}


def deployment(name, replicas, cpu="1", memory="1Gi", **fields):
    return workload("Deployment", pod(cpu, memory, **fields), name, replicas=replicas)


def running(name, manifest, owner=None, phase="Running"):
    """The pod as a cluster would return it. `owner` is a kind and a name."""
    owners = {"ownerReferences": [{"kind": owner[0], "name": owner[1]}]} if owner else {}
    metadata = {**manifest["metadata"], "name": name, "namespace": "default", "uid": name, **owners}
    spec = {**manifest["spec"], "nodeName": "node-1"}
    return {**manifest, "metadata": metadata, "spec": spec, "status": {"phase": phase}}


def replicas_on(name, nodes, manifest=None, under=None, cluster=NO_CLUSTER):
    """The running pods of a Deployment, one on each of these nodes, as admitted `under` a policy."""
    manifest = manifest or pod("1", "1Gi")
    labels = {**manifest["metadata"].get("labels", {}), "app": name, "pod-template-hash": "5d"}
    manifest = {**manifest, "metadata": {**manifest["metadata"], "labels": labels}}
    manifest = admit(manifest, policy(under), snapshot=cluster).pod if under else manifest
    pods = [running(f"{name}-5d-{number}", manifest, ("ReplicaSet", f"{name}-5d")) for number in range(len(nodes))]
    return [{**each, "spec": {**each["spec"], "nodeName": node}} for each, node in zip(pods, nodes, strict=True)]


def tied(kind, app, key="kubernetes.io/hostname"):
    """The affinity of a pod that must run beside the pods of `app`, or with podAntiAffinity, apart from them."""
    term = {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}}
    return {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


SMALL = tier("small", "2", "4Gi", 0.1)
LARGE = tier("large", "8", "32Gi", 0.3)
