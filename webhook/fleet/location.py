"""Where a pod runs now, and whether it would stay there."""

import re
from collections.abc import Mapping, Sequence

from msgspec import Struct

from webhook.engine.basics.tolerations import Toleration
from webhook.engine.nodes.node import Node
from webhook.engine.nodes.node_kind import HOSTNAME
from webhook.engine.pod import Pod
from webhook.engine.record.record import record_of
from webhook.engine.record.undo import still_present
from webhook.engine.tiers.policy import Policy
from webhook.engine.tiers.tier import Selects, Tier
from webhook.policy.schema import POOL_LABELS

NO_NODE = "(no node yet)"
NO_POOL = "(no pool)"
UNKNOWN_POOL = "(unknown)"


class Location(Struct, frozen=True, gc=False):
    node_name: str | None
    given: tuple[tuple[str, tuple[str, ...]], ...]
    """The labels to which poolfit confined the pod. They tell its pool where its node is not known."""

    @classmethod
    def of(cls, pod: Pod) -> "Location":
        given: dict[str, tuple[str, ...]] = {}
        if record := record_of(pod):
            ours = still_present(pod, record)
            given = {key: (value,) for key, value in ours.node_selector.items()}
            for expressions in (*ours.node_affinity.required[:1], ours.node_affinity.preferred):
                given |= {each.key: tuple(each.values or ()) for each in expressions}
        return cls(pod.spec.node_name, tuple(given.items()))


def spelled(selects: Selects) -> str:
    return ", ".join(f"{key}={'|'.join(values)}" for key, values in sorted(selects.items()))


def brief(labels: str) -> str:
    """For a table: without the keys' domains."""
    return re.sub(r"[\w.-]+/", "", labels)


class Pools:
    def __init__(self, nodes: Mapping[str, Node], policy: Policy | None) -> None:
        self._nodes = nodes
        of_tiers = {key for tier in policy.all_tiers for key in tier.selects} if policy else set()
        self._keys = (of_tiers, set(policy.pool_labels if policy else POOL_LABELS) - {HOSTNAME})

    def name(self, location: Location) -> str:
        """By the labels that the policy's tiers go by, or else by the cloud's own."""
        if node := self._nodes.get(location.node_name or ""):
            groups = (self._keys[0].union(dict(location.given)), self._keys[1])
            found = ({key: (node.labels[key],) for key in keys & node.labels.keys()} for keys in groups)
            return spelled(next(filter(None, found), {})) or NO_POOL
        return spelled(dict(location.given)) or (UNKNOWN_POOL if location.node_name else NO_NODE)

    def keeps(self, location: Location, tiers: Sequence[Tier], tolerations: Sequence[Toleration]) -> bool:
        """Whether a pod may be where it is, on one of these tiers or else with these tolerations. Unknown is yes."""
        selecting = [tier for tier in tiers if tier.selects]
        if node := self._nodes.get(location.node_name or ""):
            return (
                any(node.matches(tier.wanted) for tier in selecting) if selecting else not node.untolerated(tolerations)
            )
        given = {key: set(values) for key, values in location.given}
        return not (given and selecting) or any(
            all(not values.isdisjoint(tier.selects[key]) for key, values in given.items() if key in tier.selects)
            and not given.keys().isdisjoint(tier.selects)
            for tier in selecting
        )
