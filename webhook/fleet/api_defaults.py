"""What controllers and the API server make of a pod's template before they call the webhook."""

from collections.abc import Mapping

from msgspec.structs import replace

from webhook.cluster.objects import Objects
from webhook.cluster.resources import CLAIMS, LIMIT_RANGES, RUNTIME_CLASSES
from webhook.engine.pod import ClaimSource, Container, Pod, PodSpec, Requirements, VolumeSource
from webhook.engine.quantity import Quantity
from webhook.engine.size import requests_of

_MOST_ORDINALS = 10_000


class ApiDefaults:
    def __init__(self, objects: Objects) -> None:
        self._runtime_classes = objects[RUNTIME_CLASSES]
        self._claims = objects[CLAIMS]
        self._requests: dict[str, dict[str, Quantity]] = {}
        for key, requests in sorted(objects[LIMIT_RANGES].items()):
            namespace = key.partition("/")[0]
            self._requests[namespace] = requests | self._requests.get(namespace, {})

    @property
    def changes_any(self) -> bool:
        return bool(self._runtime_classes or self._claims or self._requests)

    def pod(self, pod: Pod, namespace: str) -> Pod:
        """Returns the pod with what its LimitRanges and its RuntimeClass add, unless it has that already."""
        spec = pod.spec
        if requests := self._requests.get(namespace):
            containers, inits = (
                group and [_with_requests(container, requests) for container in group]
                for group in (spec.containers, spec.init_containers)
            )
            spec = replace(spec, containers=containers, init_containers=inits)
        if runtime := self._runtime_classes.get(spec.runtime_class_name or ""):
            spec = _with_runtime(spec, runtime)
        return pod if spec is pod.spec else replace(pod, spec=spec)

    def replicas(self, pod: Pod, namespace: str, count: int) -> list[tuple[Pod, int]]:
        """Returns the distinct replicas, each with its count. A StatefulSet's differ if their claims exist already."""
        pod, own = self.pod(pod, namespace), []
        if self._claims and any(map(_template_name, pod.spec.volumes or ())):
            ordinals = (self._with_claims(pod, namespace, ordinal) for ordinal in range(min(count, _MOST_ORDINALS)))
            own = [(each, 1) for each in ordinals if each != pod]
        return [*own, (pod, count - len(own))]

    def _with_claims(self, pod: Pod, namespace: str, ordinal: int) -> Pod:
        volumes = []
        for volume in pod.spec.volumes or ():
            name = f"{_template_name(volume)}-{ordinal}"
            volumes.append(VolumeSource(ClaimSource(name)) if f"{namespace}/{name}" in self._claims else volume)
        return replace(pod, spec=replace(pod.spec, volumes=volumes))


def _template_name(volume: VolumeSource) -> str:
    """workloads.py writes a StatefulSet's claim templates as ephemeral volumes with a name, which real ones lack."""
    return (volume.ephemeral and volume.ephemeral.volume_claim_template.metadata.name) or ""


def _with_requests(container: Container, defaults: Mapping[str, Quantity]) -> Container:
    limits = container.resources.limits if container.resources else None
    own = requests_of(container)
    return (
        container
        if defaults.keys() <= own.keys()
        else replace(container, resources=Requirements({**defaults, **own}, limits))
    )


def _with_runtime(spec: PodSpec, runtime: PodSpec) -> PodSpec:
    own = spec.tolerations or []
    return replace(
        spec,
        overhead=spec.overhead or runtime.overhead,
        node_selector={**(runtime.node_selector or {}), **(spec.node_selector or {})} or spec.node_selector,
        tolerations=own + [each for each in runtime.tolerations or () if each not in own] or spec.tolerations,
    )
