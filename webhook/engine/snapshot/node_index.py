"""A cluster's nodes, indexed by label, taint and size, so that a review costs about the same with 5,000 as with 5."""

from collections.abc import Collection, Iterable, Mapping
from functools import cached_property

from msgspec import Struct

from webhook.engine.basics.bit_sets import Thresholds, first, toggle, union
from webhook.engine.nodes.label_index import LabelIndex
from webhook.engine.nodes.node import GKE_POOL, NODE_POOL, Drivers, Node, is_made_to_measure
from webhook.engine.nodes.node_kind import ARCH, HOSTNAME, NodeKind
from webhook.engine.nodes.node_pool import NodePool
from webhook.engine.nodes.selectors import NODE_NAME, STABLE, Labels, holds_if_absent, unmet
from webhook.engine.nodes.taints import CORDON, Taint
from webhook.engine.quantity import CPU, Resources, is_extended
from webhook.engine.snapshot.driver_index import DriverIndex
from webhook.engine.tiers.tier import Tier

ANY_NODE = Tier(name="")
"""Stands for the nodes that a pod can use without a tier."""
_MOST_REMEMBERED = 4096
_NOTHING_ASKED: Labels = {}
_NEW_NODE = frozenset(("(a new node)",))


class TierNodes(Struct, frozen=True, eq=False):
    """What is known of one tier's nodes. Sets of nodes are bit sets over the index."""

    tier: Tier
    members: int = 0
    taints: Mapping[Taint, int] = {}
    """The members' lasting taints that the tier does not tolerate."""
    more_labels: Labels = {}
    more_room: Resources = {}
    """What the tier declares and no member has. Its future nodes are taken to be like a member, but with these."""
    declared: tuple[NodeKind, ...] = ()
    """Future nodes that are like no member."""
    pools: tuple[NodePool, ...] = ()
    """The NodePools that can make nodes of the tier. If there are any, `declared` has one kind for each."""
    elastic: int = 0
    """The members whose size is no limit, since larger ones may come and no NodePool says how large."""
    architectures: frozenset[str] = frozenset()


class NodeIndex:
    def __init__(
        self,
        nodes: Collection[Node],
        earlier: "NodeIndex | None" = None,
        pools: Collection[NodePool] = (),
        drivers: Mapping[str, Drivers] | None = None,
    ) -> None:
        """`earlier` saves the work on nodes that have not changed since, and is left as it is."""
        self.labels: LabelIndex = LabelIndex(earlier.labels if earlier else None)
        self.cordoned: int = earlier.cordoned if earlier else 0
        self.features: dict[str, int] = dict(earlier.features) if earlier else {}
        self._elastic: int = earlier._elastic if earlier else 0
        self._nodes: dict[int, Node] = dict(earlier._nodes) if earlier else {}
        self._taints: dict[Taint, int] = dict(earlier._taints) if earlier else {}
        self._named_by: dict[str, int] = dict(earlier._named_by) if earlier else {}
        self._amounts: dict[str, dict[int, int]] = {k: dict(v) for k, v in earlier._amounts.items()} if earlier else {}
        new = {id(node): node for node in nodes if node.allocatable}  # A node that has just joined tells nothing yet.
        for position, node in list(self._nodes.items()):
            if new.pop(id(node), None) is None:
                self._toggle(position, self._nodes.pop(position))
        for node in new.values():
            self._nodes[position := first(~self.labels.all)] = node
            self._toggle(position, node)
        self._room = {resource: Thresholds(holders) for resource, holders in self._amounts.items()}
        self.host_keys = {HOSTNAME, *(key for key, mask in self._named_by.items() if mask == self.labels.with_key(key))}
        """The labels that hold a node's name."""
        self.drivers = DriverIndex(drivers or {}, self.labels.by_value(NODE_NAME))
        self.has_pools = bool(pools)
        self._pools = sorted(pools, key=lambda pool: pool.name)
        self._by_tier: dict[Tier, TierNodes] = {}

    def _toggle(self, position: int, node: Node) -> None:
        bit, labels = 1 << position, {**node.labels, NODE_NAME: node.name}
        self.labels.toggle(bit, labels)
        self._elastic ^= bit if is_made_to_measure(node.labels) else 0
        self.cordoned ^= bit if any(taint.key == CORDON.key for taint in node.taints) else 0
        for feature in node.features:
            toggle(self.features, feature, bit)
        for key in (key for key, value in labels.items() if value == node.name):
            toggle(self._named_by, key, bit)
        for taint in set(node.untolerated(())):
            toggle(self._taints, taint, bit)
        for resource, amount in node.allocatable.items():
            toggle(self._amounts.setdefault(resource, {}), amount, bit)

    def with_room(self, resource: str, amount: int) -> int:
        return self._room[resource].at_least(amount) if resource in self._room else 0

    @cached_property
    def untainted_architectures(self) -> frozenset[str]:
        return self.labels.values(ARCH, self.labels.all & ~union(self._taints.values()))

    def of(self, tier: Tier) -> TierNodes:
        if (found := self._by_tier.get(tier)) is None:
            if len(self._by_tier) >= _MOST_REMEMBERED:  # Pods can have any number of tiers computed for them.
                self._by_tier.clear()
            found = self._by_tier[tier] = self._of(tier)
        return found

    def _of(self, tier: Tier) -> TierNodes:
        members = self.labels.matching(tier.wanted)
        new_host = self._new_host(tier)
        kinds = [(pool, kind) for pool in self._pools if (kind := self.made_by(pool, tier, members))]
        pools, declared = tuple(pool for pool, _ in kinds), tuple(kind for _, kind in kinds)
        growing = [kind for kind in declared if 0 not in kind.ceiling.values()]
        architectures = self.labels.values(ARCH, members).union(
            tier.architectures, *(kind.labels.get(ARCH, ()) for kind in growing)
        )
        if not members:
            declared = declared or (NodeKind(labels={**tier.labels, **new_host}, room=tier.room, elastic=tier.elastic),)
            return TierNodes(tier, declared=declared, pools=pools, architectures=architectures)
        labels = {
            STABLE.get(key, key): more
            for key, values in tier.labels.items()
            if (more := frozenset(each for each in values if not self.labels.by_value(key).get(each, 0) & members))
        }
        room = {
            name: amount
            for name, amount in tier.room.items()
            if amount and not members & self.with_room(name, amount + tier.reserved.get(name, 0))
        }
        taints = {
            t: mask for t, mask in self._taints.items() if mask & members and not t.is_tolerated_by(tier.tolerations)
        }
        elastic = 0 if GKE_POOL in tier.selects else members if tier.elastic else members & self._elastic
        of_pools = union(self.labels.by_value(NODE_POOL).get(pool.name, 0) for pool in pools)
        elastic &= ~of_pools
        if not (growing or members & ~of_pools):  # No node will come, whatever the tier declares.
            labels, room = {}, {}
        more_labels = {**labels, **new_host} if labels or room else {}
        return TierNodes(tier, members, taints, more_labels, room, declared, pools, elastic, architectures)

    def _new_host(self, tier: Tier) -> Labels:
        return {key: _NEW_NODE for key in (NODE_NAME, *self.host_keys) if key not in tier.labels}

    def made_by(self, pool: NodePool, tier: Tier, members: int, asked: Labels = _NOTHING_ASKED) -> NodeKind | None:
        """The tier's future nodes from this NodePool, if it can make any. `asked` are the values that a pod names."""
        own = members & self.labels.by_value(NODE_POOL).get(pool.name, 0)

        def candidates(key: str) -> Iterable[str]:
            # A NodePool that allows any zone still has only those of its subnets, which the tier can declare.
            if key in tier.labels:
                return tier.labels[key] | self.labels.values(key, own)
            return (*self.labels.by_value(key), *asked.get(key, ()))

        labels = pool.labels(candidates)
        if unmet(tier.wanted, labels, holds_if_absent):
            return None
        labels |= {key: labels[key].intersection(values) for key, values in tier.selects.items() if key in labels}
        unmentioned = tier.labels.keys() - labels.keys() - {each.key for each in pool.requirements}
        labels |= {key: tier.labels[key] for key in unmentioned}
        devices = {name: 1 for name in self._room if is_extended(name) and own & self.with_room(name, 1)}
        # A static pool gets no further node, once it has begun to get its own.
        ceiling = {CPU: 0} if pool.is_static and (own or not pool.replicas) else pool.ceiling
        return NodeKind(
            labels={**labels, **self._new_host(tier)},
            room={**devices, **tier.room},
            taints=tuple(Node("", taints=pool.taints).untolerated(tier.tolerations)),
            elastic=True,
            ceiling={name: most and max(most - tier.reserved.get(name, 0), 1) for name, most in ceiling.items()},
            complete=True,
        )

    def example(self, among: int, nodes: TierNodes, *, future: bool) -> NodeKind:
        """One of these members as the checks see it, or else the future node that is like it."""
        node, tier = self._nodes[first(among)], nodes.tier
        labels = {key: frozenset((value,)) for key, value in (*node.labels.items(), (NODE_NAME, node.name))}
        room = {name: max(amount - tier.reserved.get(name, 0), 0) for name, amount in node.allocatable.items()}
        for key, more in nodes.more_labels.items() if future else ():
            labels[key] = more if more is _NEW_NODE else more.union(labels.get(key, ()))
        return NodeKind(
            labels=labels,
            room={**room, **nodes.more_room} if future else room,
            taints=tuple(node.untolerated(tier.tolerations)),
            elastic=bool(nodes.elastic & 1 << first(among)),
            complete=True,
            exists=not future,
        )
