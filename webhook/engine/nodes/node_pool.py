"""A Karpenter NodePool, which says what its future nodes will be like."""

from collections.abc import Callable, Iterable

from msgspec import Struct

from webhook.engine.nodes.arm import AMD64, ARM64, means_arm
from webhook.engine.nodes.label_syntax import check_label_key, check_label_value
from webhook.engine.nodes.node import Node
from webhook.engine.nodes.node_kind import ARCH, OS, ZONE
from webhook.engine.nodes.selectors import INTEGER, accepted
from webhook.engine.nodes.spot import CAPACITY_TYPE
from webhook.engine.nodes.taints import Taint
from webhook.engine.pod import Expression
from webhook.engine.quantity import CPU, MEMORY, MIB, Resources

# Every node gets these labels. Each has the values that it can take where no requirement narrows it.
_UNCONSTRAINED = {
    OS: ("linux",),
    ARCH: (AMD64, ARM64),
    CAPACITY_TYPE: ("on-demand", "spot"),
    ZONE: (),
    "topology.kubernetes.io/region": (),
}
# CSI drivers label a node with its zone once it runs, and Karpenter reads these keys as the zone.
_ZONE_OF_DRIVERS = ("topology.ebs.csi.aws.com/zone", "topology.disk.csi.azure.com/zone")
_SIZE_LABELS = {
    "instance-cpu": (CPU, 1000),
    "sku-cpu": (CPU, 1000),
    "instance-memory": (MEMORY, MIB),
    "sku-memory": (MEMORY, MIB),
}
_TYPE_LABELS = ("/instance-type", "/instance-size", "/sku-name")
_OFFERED = 0.9  # The kubelet and the system hold back up to about a tenth of a machine.


class NodePool(Struct, frozen=True):
    name: str
    requirements: list[Expression]
    """The template's labels are among these, each as an `In` with one value."""
    taints: tuple[Taint, ...] = ()
    limits: Resources = {}
    replicas: int | None = None

    @property
    def is_static(self) -> bool:
        """Whether it keeps a fixed number of nodes, and starts none for a pod that waits."""
        return self.replicas is not None

    def check(self) -> None:
        """Raises ValueError for what an API server would have refused, as `Node.check` does."""
        Node(self.name, taints=self.taints).check()
        for each in self.requirements:
            check_label_key(each.key)
            for value in each.values or () if each.operator == "In" else ():
                check_label_value(value)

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
        if any(each.operator == "In" and means_arm(each.key, each.values or ()) for each in self.requirements):
            labels[ARCH] = frozenset((ARM64,))
        return {**dict.fromkeys(_ZONE_OF_DRIVERS, labels[ZONE]), **labels} if ZONE in labels else labels

    @property
    def names_types(self) -> bool:
        """Whether it lists its machine types or sizes by name, which limits a node to a size that is not stated."""
        return any(each.operator == "In" and each.key.endswith(_TYPE_LABELS) for each in self.requirements)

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
