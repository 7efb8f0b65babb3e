"""A kind of node: labels, taints and room that occur together."""

from msgspec import Struct

from webhook.engine.nodes.selectors import Labels
from webhook.engine.nodes.taints import Taint
from webhook.engine.quantity import Resources

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
OS = "kubernetes.io/os"
ARCH = "kubernetes.io/arch"
INSTANCE_TYPE = "node.kubernetes.io/instance-type"


class NodeKind(Struct, frozen=True, eq=False, kw_only=True):
    labels: Labels = {}
    room: Resources = {}
    """What one such node offers to pods."""
    taints: tuple[Taint, ...] = ()
    """The lasting taints that the tier does not tolerate, so that the pod itself must."""
    elastic: bool = False
    """Whether nodes are made to measure, so that those of today are no limit on size."""
    ceiling: Resources = {}
    """The most that a node which is made to measure can offer."""
    complete: bool = False
    """Whether a label or a resource that is not listed is absent, rather than unknown."""
    exists: bool = False
    """Whether the cluster has such a node now."""
