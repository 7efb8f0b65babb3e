"""A Karpenter NodePool, which says what its future nodes will be like."""

from collections.abc import Callable, Iterable

from msgspec import Struct

from webhook.engine.nodes.node_kind import ARCH, OS, ZONE
from webhook.engine.nodes.selectors import INTEGER, accepted
from webhook.engine.nodes.taints import Taint
from webhook.engine.pod import Expression
from webhook.engine.quantity import CPU, MEMORY, MIB, Resources

# Every node gets these labels. Each has the values that it can take where no requirement narrows it.
_UNCONSTRAINED = {
    OS: ("linux",),
    ARCH: ("amd64", "arm64"),
    "karpenter.sh/capacity-type": ("on-demand", "spot"),
    ZONE: (),
    "topology.kubernetes.io/region": (),
}
_SIZE_LABELS = {
    "instance-cpu": (CPU, 1000),
    "sku-cpu": (CPU, 1000),
    "instance-memory": (MEMORY, MIB),
    "sku-memory": (MEMORY, MIB),
}
_OFFERED = 0.9  # The kubelet and the system hold back up to about a tenth of a machine.


class NodePool(Struct, frozen=True):
    name: str
    requirements: list[Expression]
    """The template's labels are among these, each as an `In` with one value."""
    taints: tuple[Taint, ...] = ()
    limits: Resources = {}

    def labels(self, candidates: Callable[[str], Iterable[str]]) -> dict[str, frozenset[str]]:
        """Returns the values that each label can have. Where they are not listed, `candidates` gives those to try."""
        labels = {}
        for key in dict.fromkeys([*_UNCONSTRAINED, *(each.key for each in self.requirements)]):
            own = [each for each in self.requirements if each.key == key]
            listed = [value for each in own if each.operator == "In" for value in each.values or ()]
            values = frozenset(listed or _UNCONSTRAINED.get(key) or candidates(key))
            for requirement in own:
                values = accepted(requirement, values)
            if values:
                labels[key] = values
        return labels

    @property
    def ceiling(self) -> Resources:
        """The most that one node can offer, by the pool's limits and by its requirements on a machine's size."""
        most = {name: amount for name, amount in self.limits.items() if name in (CPU, MEMORY)}
        for each in self.requirements:
            resource, unit = _SIZE_LABELS.get(each.key.rpartition("/")[2], ("", 0))
            numbers = [int(value) for value in each.values or () if INTEGER.fullmatch(value)]
            if resource and numbers and each.operator in ("In", "Lt"):
                bound = (max(numbers) - (each.operator == "Lt")) * unit
                most[resource] = min(bound, most.get(resource, bound))
        return {name: int(amount * _OFFERED) for name, amount in most.items()}
