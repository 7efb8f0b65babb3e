"""Generated workloads, with every constraint that steering could break."""

import copy
import json
from dataclasses import dataclass, field

from tests.support.clusters import ARCH, HOST, OS, ZONE, claim_spec, volume
from tests.support.pods import GPU, TIER, affinity, container, pod

POOL = "eks.amazonaws.com/nodegroup"
CAPACITY = "eks.amazonaws.com/capacityType"
WORKLOAD = "example.com/workload"
ZONES = ("a", "b", "c")
DEVICES = {GPU: "64", "hugepages-2Mi": "4Gi", "example.com/dongle": "64"}
# Each size of pod is too large for the nodes below it, and small beside the others, so that no node fills up.
NODE_CORES = (10, 200, 1900)
POD_CORES = ("20m", "20m", "20m", "20m", "11", "201")
WHITELIST = [
    *({"key": f"node.kubernetes.io/{name}", "operator": "Exists"} for name in ("not-ready", "unreachable")),
    {"key": "node.kubernetes.io/memory-pressure", "operator": "Exists"},
    {"key": "pool", "operator": "Exists", "effect": "NoSchedule"},
    {"key": "reserved", "operator": "Equal", "value": "p1"},
]
NAMESPACES = {
    "plain": {},
    "strict": {"annotations": {"scheduler.alpha.kubernetes.io/tolerationsWhitelist": json.dumps(WHITELIST)}},
    "limited": {},
    "asking": {"labels": {TIER: "p1"}},
}
LIMITS = {"limits": [{"type": "Container", "defaultRequest": {"cpu": "11"}}]}


@dataclass
class Workload:
    name: str
    namespace: str
    pods: list
    features: list
    kind: str = "Pod"
    """Or the kind of owner that makes the pods."""
    options: dict = field(default_factory=dict)
    """More of the owner's spec."""
    claims: dict = field(default_factory=dict)
    """By name: the storage class, and the label that pins the volume if there is one already."""


def generate(name, world, chance):
    namespace = chance.choice(["plain"] * 5 + list(NAMESPACES))
    labels = {WORKLOAD: name, "app": name, "team": chance.choice(["batch", "web"])}
    asked = chance.choice(list(world.pools)) if chance.random() < (0.9 if world.style == "names" else 0.15) else None
    cores = None if namespace == "limited" else chance.choice(POD_CORES)
    manifest = pod(cores, "16Mi", tier=asked, labels=labels)
    # Spreads are drawn more often, since they have the most ways to go wrong.
    features = set(chance.sample([*FEATURES, "spread", "spread"], chance.choice([0, 1, 1, 1, 2])))
    workload = Workload(name, namespace, [manifest], sorted(features, key=list(FEATURES).index))
    for feature in workload.features:
        FEATURES[feature](world, chance, workload, manifest["spec"])
    if "restored" not in features and chance.random() < 0.3:
        workload.kind = "Deployment"
    for number, each in enumerate(workload.pods):
        each["metadata"]["name"] = f"{name}-{number}"
        if world.style == "split":  # A StatefulSet's pod has the slot that its name ends in.
            # The garbage collector knows no such group, and so leaves the pod alone.
            owner = {"apiVersion": "example.com/v1", "kind": "StatefulSet", "name": name, "uid": name}
            each["metadata"]["ownerReferences"] = [owner]
    return workload


def _selector(world, chance, workload, spec):
    options = [(ZONE, chance.choice(ZONES)), (ARCH, "amd64"), (f"beta.{ARCH}", "arm64"), (OS, "linux"), ("ssd", "y")]
    spec["nodeSelector"] = dict(chance.sample(options, chance.choice([1, 1, 2])))


def _node_affinity(world, chance, workload, spec):
    host = chance.choice(world.nodes)["metadata"]["name"]
    expressions = [
        (ZONE, "In", *chance.sample(ZONES, 2)),
        (ZONE, "NotIn", chance.choice(ZONES)),
        (CAPACITY, "NotIn", "SPOT"),
        (ARCH, "In", "amd64"),
        ("ssd", "Exists"),
        ("vm", "DoesNotExist"),
        ("generation", "Gt", "5"),
        ("generation", "Lt", "6"),
        ("no-such-label", "In", "x"),
        (HOST, chance.choice(["In", "NotIn"]), host),
        (POOL, chance.choice(["In", "NotIn"]), *chance.sample(list(world.pools), 2)),
    ]
    terms = [chance.sample(expressions, chance.choice([0, 1, 1, 1, 2])) for _ in range(chance.choice([1, 1, 2]))]
    spec["affinity"] = affinity(*terms)


def _windows(world, chance, workload, spec):
    spec |= {"os": {"name": "windows"}, "tolerations": [{"key": "node.kubernetes.io/os", "operator": "Exists"}]}
    if chance.random() < 0.7:
        spec["nodeSelector"] = {**spec.get("nodeSelector", {}), OS: "windows"}


def _tolerations(world, chance, workload, spec):
    timed = {"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 5}
    spec.setdefault("tolerations", []).append(chance.choice([timed, {"key": "pool", "operator": "Exists"}]))


def _device(world, chance, workload, spec):
    resource = chance.choice(list(DEVICES))
    spec["containers"][0]["resources"]["limits"] = {resource: "2Mi" if resource.startswith("huge") else "1"}


def _runtime_class(world, chance, workload, spec):
    spec["runtimeClassName"] = "sandbox"


def _sidecar(world, chance, workload, spec):
    """A later webhook makes the pod larger, and the API server calls poolfit again."""
    workload.pods[0]["metadata"]["labels"]["inject"] = chance.choice(["20m", "11", "201"])


def _restored(world, chance, workload, spec):
    """The pod is admitted twice, as from a backup. The lane sees to that."""


def _claim(class_name, pin=lambda world, chance: None):
    def add(world, chance, workload, spec):
        name = f"{workload.name}-{len(workload.claims)}"
        workload.claims[name] = (class_name, pin(world, chance))
        spec.setdefault("volumes", []).append({"name": name, "persistentVolumeClaim": {"claimName": name}})

    return add


def _a_zone(world, chance):
    return ZONE, chance.choice(ZONES)


def _a_host(world, chance):
    return HOST, chance.choice(world.nodes)["metadata"]["name"][:-1] + "0"


def _ephemeral_volume(world, chance, workload, spec):
    template = {"spec": claim_spec("late-b")}
    spec.setdefault("volumes", []).append({"name": "scratch", "ephemeral": {"volumeClaimTemplate": template}})


def _beside(kind, spec, app, key):
    term = {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key}
    spec.setdefault("affinity", {})[kind] = {"requiredDuringSchedulingIgnoredDuringExecution": [term]}


def _replicate(workload, count):
    """Pods that share a claim must share its zone too, so those stay single."""
    if not workload.claims:
        workload.pods[1:] = [copy.deepcopy(workload.pods[0]) for _ in range(count - 1)]


def _anti_affinity(world, chance, workload, spec):
    key = chance.choice([ZONE, ZONE, HOST])
    _beside("podAntiAffinity", spec, workload.name, key)
    _replicate(workload, chance.choice([2, 3]) if key == ZONE else 2)


def _spread(world, chance, workload, spec):
    key = chance.choice([ZONE, ZONE, HOST])
    constraint = {"topologyKey": key, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    constraint["labelSelector"] = {"matchLabels": {"app": workload.name}}
    options = [{}, {"nodeTaintsPolicy": "Honor"}, {"nodeAffinityPolicy": "Ignore"}, {"minDomains": 2}]
    spec["topologySpreadConstraints"] = [constraint | chance.choice(options)]
    _replicate(workload, 3 if key == ZONE else 2)


def _follower(world, chance, workload, spec):
    """Its anchor may be larger, and get another tier. Were it smaller, the pair would bind only by luck."""
    anchor = copy.deepcopy(workload.pods[0])
    anchor["metadata"]["labels"]["app"] += "-anchor"
    anchor["spec"]["containers"].append(container(chance.choice(POD_CORES[:5]), "16Mi", name="more"))
    anchor["spec"].get("affinity", {}).pop("podAntiAffinity", None)
    _beside("podAffinity", spec, anchor["metadata"]["labels"]["app"], chance.choice([ZONE, HOST]))
    workload.pods[:] = [anchor, workload.pods[0]]


def storage_of(workload, namespace):
    """Its volumes and claims. A local volume is left free, for the scheduler to match by its label."""
    for name, (class_name, pin) in workload.claims.items():
        spec, own = claim_spec(class_name), f"{namespace}-{name}"
        if pin:
            made = volume(own, class_name, pin)
            if class_name == "local":
                made["metadata"]["labels"] = {"for": own}
                spec["selector"] = {"matchLabels": {"for": own}}
            else:
                made["spec"]["claimRef"] = {"namespace": namespace, "name": name}
                spec["volumeName"] = own
            yield made
        metadata = {"name": name, "namespace": namespace}
        yield {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec}


def make_namespaces(cluster, prefix, **labels):
    for name, metadata in NAMESPACES.items():
        cluster.add_namespace(f"{prefix}-{name}", metadata.get("labels", {}) | labels, metadata.get("annotations"))
    cluster.create({"kind": "LimitRange", "metadata": {"name": "sizes"}, "spec": LIMITS}, f"{prefix}-limited")


# In the order in which they are applied: the last three copy the pod.
FEATURES = {
    "selector": _selector,
    "node affinity": _node_affinity,
    "windows": _windows,
    "tolerations": _tolerations,
    "device": _device,
    "runtime class": _runtime_class,
    "sidecar": _sidecar,
    "restored": _restored,
    "zonal volume": _claim("late", _a_zone),
    "local volume": _claim("late", _a_host),
    "free local volume": _claim("local", _a_host),
    "late claim": _claim("late"),
    "claim of a zonal class": _claim("late-b"),
    "immediate claim": _claim("at-once"),
    "ephemeral volume": _ephemeral_volume,
    "anti-affinity": _anti_affinity,
    "spread": _spread,
    "follower": _follower,
}
