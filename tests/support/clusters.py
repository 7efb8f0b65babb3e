"""Builds a cluster's objects, and the snapshot that they make."""

from webhook.cluster.objects import Objects
from webhook.documents.objects import Found

ZONE = "topology.kubernetes.io/zone"
HOST = "kubernetes.io/hostname"
ARCH = "kubernetes.io/arch"
OS = "kubernetes.io/os"


def node(pool, labels=None, number=1, taints=(), **allocatable):
    name = f"{pool}-{number}"
    labels = {"pool": pool, HOST: name, OS: "linux", ARCH: "amd64", **(labels or {})}
    status = {"allocatable": {"cpu": 4, "memory": "16Gi", "pods": 110, **allocatable}}
    return {
        "kind": "Node",
        "metadata": {"name": name, "labels": labels},
        "spec": {"taints": [*taints]},
        "status": status,
    }


def node_pool(name, *requirements, limits=None, labels=None, replicas=None, **spec):
    """A Karpenter NodePool. Each requirement is (key, operator, *values)."""
    spec["requirements"] = [{"key": key, "operator": op, "values": values} for key, op, *values in requirements]
    template = {"metadata": {"labels": labels}, "spec": spec}
    kind = {"apiVersion": "karpenter.sh/v1", "kind": "NodePool"}
    return {**kind, "metadata": {"name": name}, "spec": {"template": template, "limits": limits, "replicas": replicas}}


def claim_spec(class_name):
    size = {"requests": {"storage": "1Gi"}}
    return {"storageClassName": class_name, "accessModes": ["ReadWriteOnce"], "resources": size}


def volume(name, class_name, pin, **more):
    terms = [{"matchExpressions": [{"key": pin[0], "operator": "In", "values": [pin[1]]}]}]
    spec = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "storageClassName": class_name}
    spec |= {"local": {"path": "/data"}, "nodeAffinity": {"required": {"nodeSelectorTerms": terms}}, **more}
    return {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec}


def claim(name="data", **spec):
    return {"kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": claim_spec("late") | spec}


def storage_class(name, mode="WaitForFirstConsumer", zones=None, default=False, local=False):
    annotations = {"storageclass.kubernetes.io/is-default-class": str(default).lower()}
    return {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": name, "annotations": annotations},
        "provisioner": "kubernetes.io/no-provisioner" if local else "example.com/disk",
        "volumeBindingMode": mode,
        "allowedTopologies": zones and [{"matchLabelExpressions": [{"key": ZONE, "values": zones}]}],
    }


def snapshot(*manifests):
    objects = Objects()
    for manifest in manifests:
        assert objects.add(Found(manifest, "test"))
    return objects.snapshot()
