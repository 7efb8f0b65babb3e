"""A node as the scheduler sees it."""

from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct

from webhook.engine.basics.tolerations import Toleration
from webhook.engine.basics.wording import listed, quoted
from webhook.engine.nodes.label_syntax import check_label_key, check_label_value
from webhook.engine.nodes.selectors import NODE_NAME, AnyOf, matches
from webhook.engine.nodes.taints import Taint
from webhook.engine.quantity import Resources

GKE_POOL = "cloud.google.com/gke-nodepool"
NODE_POOL = "karpenter.sh/nodepool"
_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")


class Node(Struct, frozen=True):
    name: str
    labels: Mapping[str, str] = {}
    taints: tuple[Taint, ...] = ()
    allocatable: Resources = {}
    features: frozenset[str] = frozenset()
    """What its kubelet lists in `status.declaredFeatures`."""

    @property
    def lasting_taints(self) -> tuple[Taint, ...]:
        return tuple(taint for taint in self.taints if not taint.is_transient)

    def repelling(self, tolerations: Sequence[Toleration]) -> list[Taint]:
        """The taints that keep a pod with these tolerations away just now."""
        return [taint for taint in self.taints if taint.repels and not taint.is_tolerated_by(tolerations)]

    def untolerated(self, tolerations: Iterable[Toleration]) -> list[Taint]:
        """The lasting taints that keep a pod with these tolerations away."""
        return [taint for taint in self.repelling(tuple(tolerations)) if not taint.is_transient]

    def check(self) -> None:
        """Raises ValueError for what an API server would refuse. From such a file `init` would make a bad policy."""
        if not self.name:
            raise ValueError("it has no name")
        for key, value in (*self.labels.items(), *((taint.key, taint.value) for taint in self.taints)):
            check_label_key(key)
            check_label_value(value)
        for taint in self.taints:
            if taint.effect not in _EFFECTS:
                raise ValueError(f"the taint {taint.key} has the effect {quoted(taint.effect)}, not {listed(_EFFECTS)}")
        for resource in self.allocatable:
            check_label_key(resource)

    def matches(self, wanted: Sequence[AnyOf]) -> bool:
        return matches(wanted, {**self.labels, NODE_NAME: self.name})


class Drivers(Struct, frozen=True, gc=False):
    """The CSI drivers of one node, from its CSINode."""

    names: frozenset[str]
    since: float = 0
    """When the node joined. Its drivers register in the minutes after that."""


def is_auto_provisioned(labels: Mapping[str, str]) -> bool:
    """GKE makes and deletes such pools by itself, each with nodes of one size."""
    return labels.get(GKE_POOL, "").startswith("nap-")


def is_made_to_measure(labels: Mapping[str, str]) -> bool:
    """Karpenter, GKE's compute classes and its auto-provisioning start a larger node when a pod needs one."""
    return is_auto_provisioned(labels) or NODE_POOL in labels or "cloud.google.com/compute-class" in labels
