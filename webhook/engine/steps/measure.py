"""Works out a pod's demand, from the pod, its namespace and its claims."""

from collections.abc import Iterator, Sequence

from webhook.engine.checks.demand import Demand, Domains, Tie, as_chosen, picks
from webhook.engine.checks.whitelist import whitelist_of
from webhook.engine.nodes.node_kind import HOSTNAME
from webhook.engine.nodes.selectors import of_pod
from webhook.engine.nodes.storage import Reach
from webhook.engine.pod import Namespace, Pod, PodSpec
from webhook.engine.size import pod_size
from webhook.engine.snapshot.snapshot import Snapshot
from webhook.engine.tiers.policy import Policy

_DEVICE_CLASS = "deviceclass.resource.kubernetes.io/"  # Every DeviceClass can be requested under this prefix.


def demand_of(pod: Pod, namespace: Namespace, policy: Policy, snapshot: Snapshot, *, peer: str = "") -> Demand:
    """Raises QuantityError for an amount that no valid pod has."""
    spec = pod.spec
    size, labels = pod_size(spec), of_pod(spec)
    picked = (
        picks(labels, policy.steering_keys)
        if labels and not policy.tiers_selected_by(as_chosen(spec.node_selector))
        else ()
    )
    storage = snapshot.storage if spec.volumes else None
    volumes = storage.reaches(spec, namespace.name) if storage else ()
    tied = spec.affinity or spec.topology_spread_constraints or volumes
    served = snapshot.device_resources
    return Demand(
        spec,
        namespace.name,
        size,
        policy.accelerators_in(size),
        labels,
        picked,
        tuple([policy.pool_labels.intersection(each) for each in picked]) if picked else (),
        volumes,
        tuple(dict.fromkeys(_domains(spec, volumes))) if tied else (),
        whitelist_of(namespace),
        peer,
        policy.rules.facts_of(pod, namespace),
        _drivers(spec, volumes) if spec.volumes else (),
        tuple([name for name in size if (name in served or name.startswith(_DEVICE_CLASS)) and size[name]]),
    )


def _drivers(spec: PodSpec, volumes: Sequence[Reach]) -> tuple[str, ...]:
    drivers = [volume.csi.driver for volume in spec.volumes or () if volume.csi]
    if volumes:
        drivers += [reach.driver for reach in volumes]
    return tuple(filter(None, dict.fromkeys(drivers))) if drivers else ()


def _domains(spec: PodSpec, volumes: Sequence[Reach]) -> Iterator[Domains]:
    """Yields the topology keys in which the pod needs every domain that it would have without a tier.

    Any hosts will do to keep pods apart, unless a spread also counts the hosts that the pod does not select.
    """
    yield from (Domains(term.topology_key, Tie.AFFINITY) for term in spec.affinity_terms)
    for term in spec.anti_affinity_terms:
        if term.topology_key != HOSTNAME:
            yield Domains(term.topology_key, Tie.ANTI_AFFINITY)
    for spread in spec.topology_spread_constraints or ():
        if spread.is_required and (spread.topology_key != HOSTNAME or spread.node_affinity_policy == "Ignore"):
            yield Domains(spread.topology_key, Tie.SPREAD, honours_taints=spread.node_taints_policy == "Honor")
    for reach in volumes:
        yield from (
            Domains(key, Tie.CLAIM if reach.known else Tie.UNKNOWN_CLAIM, reach.claim) for key in reach.open_keys
        )
