"""Finds the pod templates in a resource of any kind, by their shape."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

_COUNTS = ("replicas", "replicaCount", "instances", "count", "minReplicas", "minReplicaCount")
_KNATIVE_MINIMUM = ("autoscaling.knative.dev/min-scale", "autoscaling.knative.dev/minScale")
_OF_A_JOB = frozenset(("parallelism", "completions", "backoffLimit"))
# Policy engines and overlays hold what looks like a pod, to match or to change others with.
_NO_PODS = re.compile(r"patch|pattern|overlay|^(status|metadata|mutate|validate)$", re.IGNORECASE)
_BLUEPRINT = re.compile(r".*(Template|TrainingRuntime|ServingRuntime|Definition|Class|Blueprint)")
_NAME = re.compile(r"[a-z0-9][-a-z0-9]*")


class Embedded(NamedTuple):
    path: str
    template: dict[str, Any] | None
    """None where pods or resources are asked for with no template, so that only the operator knows the pod."""
    counts: dict[str, Any]
    """The nearest replica count as `replicas`, the pods in a replica as `size`, and a Job's own counts."""

    @property
    def is_job(self) -> bool:
        return not _OF_A_JOB.isdisjoint(self.counts)


def is_blueprint(kind: str) -> bool:
    """Whether the kind's name says that it makes no pods, and only describes those of the objects that refer to it."""
    return _BLUEPRINT.fullmatch(kind) is not None


def embedded_in(resource: dict[str, Any]) -> list[Embedded]:
    """`spec.containers` at the top is no template: operators such as Prometheus's take extra containers there."""
    return [each for key, value in resource.items() for each in _within(value, str(key), str(key), {})]


def _within(value: Any, key: str, path: str, counts: dict[str, Any]) -> Iterator[Embedded]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _within(item, key, f"{path}[{index}]", counts)
    if not isinstance(value, dict) or _NO_PODS.search(key):
        return
    own = next(({"replicas": value[name]} for name in _COUNTS if _is_number(value.get(name))), {})
    counts = counts | own | {name: value[name] for name in _OF_A_JOB if _is_number(value.get(name))}
    if _is_pod_spec(value.get("spec")):
        yield Embedded(path, value, counts | _knative_minimum(value))
    elif path != "spec" and _is_pod_spec(value) and all("image" in each for each in value["containers"]):
        yield Embedded(path, {"spec": value}, counts)
    else:
        inner = [
            each
            for name, item in value.items()
            for each in _within(item, str(name), f"{path}.{name}", counts | _replica_size(value, name))
        ]
        yield from inner or ([Embedded(path, None, counts)] if own or _has_requests(value) else [])


def _replica_size(parent: dict[str, Any], key: str) -> dict[str, Any]:
    """A replica of a LeaderWorkerSet is `size` pods, its leader among them. One of Ray's workers is `numOfHosts`."""
    if key == "workerTemplate":
        size = parent["size"] if _is_number(parent.get("size")) else 1
        return {"size": size, "has_leader": bool(parent.get("leaderTemplate"))}
    return {"size": parent["numOfHosts"]} if _is_number(parent.get("numOfHosts")) else {}


def _knative_minimum(template: dict[str, Any]) -> dict[str, Any]:
    """A service that may scale to zero still counts as one pod, or the plan would not show where it goes."""
    metadata = template.get("metadata")
    annotations = metadata.get("annotations") if isinstance(metadata, dict) else None
    given = [annotations.get(key) for key in _KNATIVE_MINIMUM] if isinstance(annotations, dict) else []
    return next(({"replicas": each} for each in given if _is_number(each) and each not in (0, "0")), {})


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) or (isinstance(value, str) and value.isdecimal())


def _is_pod_spec(spec: Any) -> bool:
    containers = spec.get("containers") if isinstance(spec, dict) else None
    return bool(containers) and isinstance(containers, list) and all(map(_is_container, containers))


def _is_container(item: Any) -> bool:
    if not isinstance(item, dict) or not item.keys() & {"name", "image"}:
        return False
    return _NAME.fullmatch(str(item.get("name") or "unnamed")) is not None


def _has_requests(value: dict[str, Any]) -> bool:
    amounts = [value.get("requests"), value.get("limits")]
    return any(isinstance(each, dict) and each.keys() & {"cpu", "memory"} for each in amounts)
