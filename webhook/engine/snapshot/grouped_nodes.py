"""A cluster's nodes, grouped into kinds, so that a review costs the same with 5,000 nodes as with 5."""

import sys
from collections.abc import Collection, Sequence
from typing import TypeVar

from msgspec.structs import replace

from webhook.engine.nodes.node import Node, is_made_to_measure
from webhook.engine.nodes.node_kind import HOSTNAME, NodeKind
from webhook.engine.nodes.selectors import NODE_NAME, accepted, holds_if_absent, spelling_in, unmet
from webhook.engine.pod import Expression
from webhook.engine.tiers.tier import Tier

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")
_MOST_REMEMBERED = 4096
_SAMPLE = 300
_LEAST_TO_TELL = 32  # With fewer nodes, a label may differ on each of them and still be that of a pool.
_NEW_NODE = frozenset(("(a new node)",))
_GRAIN_BITS = 26  # Nodes of one type differ by a little memory, which is not to make them different kinds.


class GroupedNodes:
    def __init__(self, nodes: Collection[Node], earlier: "GroupedNodes | None" = None) -> None:
        """`earlier` only saves work on the nodes that have not changed since."""
        sized = [node for node in nodes if node.allocatable]  # One that has just joined tells nothing yet.
        self._host_keys, self.own_keys = _own_keys(sized[:: len(sized) // _SAMPLE + 1])
        known = earlier._marks if earlier and earlier.own_keys == self.own_keys else {}
        self._marks: dict[str, tuple[Node, str]] = {}
        groups: dict[str, list[Node]] = {}
        for node in sized:
            mark = known.get(node.name)
            if mark is None or mark[0] is not node:
                mark = (node, _mark_of(node, self.own_keys))
            self._marks[node.name] = mark
            groups.setdefault(mark[1], []).append(node)
        self._members = {self._kind_of(group): group for group in groups.values()}
        self.all = sorted(self._members, key=lambda kind: len(kind.taints))
        # Plain maps: lru_cache on a method is a cycle, which would keep each old grouping until a full collection.
        self._by_tier: dict[Tier, Sequence[NodeKind]] = {}
        self._by_key: dict[str, tuple[frozenset[str], bool]] = {}

    def of(self, tier: Tier) -> Sequence[NodeKind]:
        """The tier's nodes as observed, then those that do not exist yet, for which its declaration stands."""
        return self._by_tier.get(tier) or _remember(self._by_tier, tier, self._of(tier))

    def values(self, key: str) -> tuple[frozenset[str], bool]:
        """Those that the label has in the cluster, and whether every node has it."""
        if found := self._by_key.get(key):
            return found
        each = [kind.labels.get(spelling_in(kind.labels, key), frozenset()) for kind in self.all]
        return _remember(self._by_key, key, (frozenset[str]().union(*each), all(each)))

    def all_meet(self, expression: Expression) -> bool:
        values, everywhere = self.values(expression.key)
        return (everywhere or holds_if_absent(expression)) and accepted(expression, values) == values

    def all_have(self, resource: str, amount: int) -> bool:
        return all(kind.room.get(resource, 0) >= amount for kind in self.all)

    def _of(self, tier: Tier) -> Sequence[NodeKind]:
        seen = [_as_of(tier, kind) for kind in self._selected(tier)]
        new_host = {key: _NEW_NODE for key in self._host_keys if key not in tier.labels}
        if not seen:
            return [NodeKind(labels={**tier.labels, **new_host}, room=tier.room)]
        labels = {
            key: more
            for key, values in tier.labels.items()
            if (more := values.difference(*(kind.labels.get(spelling_in(kind.labels, key), ()) for kind in seen)))
        }
        room = {name: n for name, n in tier.room.items() if all(kind.room.get(name, 0) < n for kind in seen)}
        # In all else they are like the nodes that it has, so what never occurs together is not taken to.
        return seen + [
            replace(
                kind,
                labels={**kind.labels, **{k: v.union(kind.labels.get(k, ())) for k, v in labels.items()}, **new_host},
                room={**kind.room, **room},
                exists=False,
            )
            for kind in (seen if labels or room else ())
        ]

    def _selected(self, tier: Tier) -> list[NodeKind]:
        kinds, wanted = self.all, tier.wanted
        for key, values in tier.selects.items():  # A quick first sieve, as this runs when a pod is waiting.
            kinds = [kind for kind in kinds if key not in kind.labels or not kind.labels[key].isdisjoint(values)]
        kinds = [kind for kind in kinds if unmet(wanted, kind.labels, holds_if_absent) is None]
        if self.own_keys.isdisjoint(tier.selects):
            return kinds
        groups = ([node for node in self._members[kind] if node.matches(wanted)] for kind in kinds)
        return [self._kind_of(group) for group in groups if group]

    def _kind_of(self, nodes: Sequence[Node]) -> NodeKind:
        """A label that differs on each node has all of its values here, so a hostname is looked up and not grouped."""
        first = nodes[0]
        labels = {
            key: frozenset([node.labels[key] for node in nodes] if key in self.own_keys else (value,))
            for key, value in first.labels.items()
        }
        return NodeKind(
            labels=labels | {NODE_NAME: frozenset([node.name for node in nodes])},
            room={name: min([node.allocatable[name] for node in nodes]) for name in first.allocatable},
            taints=tuple(first.untolerated(())),
            elastic=is_made_to_measure(first.labels),
            complete=True,
            exists=True,
        )


def _remember(cache: dict[_Key, _Value], key: _Key, value: _Value) -> _Value:
    """Pods choose their label keys and computed tiers freely, so there is a bound."""
    if len(cache) >= _MOST_REMEMBERED:
        cache.clear()
    cache[key] = value
    return value


def _as_of(tier: Tier, kind: NodeKind) -> NodeKind:
    return replace(
        kind,
        room={name: max(amount - tier.reserved.get(name, 0), 0) for name, amount in kind.room.items()},
        taints=tuple(taint for taint in kind.taints if not taint.is_tolerated_by(tier.tolerations)),
        elastic=kind.elastic or tier.elastic,
    )


def _own_keys(nodes: Sequence[Node]) -> tuple[frozenset[str], frozenset[str]]:
    """The labels that hold a node's name; and with them all that few nodes share, such as an ID or a rack."""
    values: dict[str, list[str]] = {}
    for node in nodes:
        for key, value in node.labels.items():
            values.setdefault(key, []).append(value)
    names = {node.name for node in nodes}
    distinct = {key: len(set(found)) for key, found in values.items()}
    hosts = {key for key, found in values.items() if distinct[key] == len(found) and names.issuperset(found)}
    many = {key for key, count in distinct.items() if count >= _LEAST_TO_TELL and count > len(values[key]) / 2}
    return frozenset((HOSTNAME, NODE_NAME, *hosts)), frozenset((HOSTNAME, NODE_NAME, *hosts, *many))


def _mark_of(node: Node, own_keys: Collection[str]) -> str:
    """Equal for the nodes of one kind. It is text, since a string remembers its hash."""
    labels = sorted((key, "" if key in own_keys else value) for key, value in node.labels.items())
    room = sorted((name, n >> _GRAIN_BITS if n >> 30 else -n) for name, n in node.allocatable.items())
    return sys.intern(repr((labels, room, sorted(node.untolerated(())), is_made_to_measure(node.labels))))
