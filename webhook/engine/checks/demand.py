"""All that the checks know of a pod."""

from collections.abc import Collection, Mapping, Sequence
from enum import StrEnum

from msgspec import Struct

from webhook.engine.basics.tolerations import Toleration
from webhook.engine.nodes.selectors import AnyOf
from webhook.engine.nodes.storage import Reach
from webhook.engine.pod import PodSpec
from webhook.engine.quantity import Resources
from webhook.engine.tiers.conditions import Facts, measures_of

Picks = Sequence[Mapping[str, set[str]]]
"""Alternative sets of nodes, each as the values that some labels must have."""


class Tie(StrEnum):
    """Why a pod depends on all domains of a key. The value ends the sentence "the tier lacks a domain, which ..."."""

    AFFINITY = "the pod's required pod affinity may need"
    ANTI_AFFINITY = "the pod's required anti-affinity may need"
    SPREAD = "the pod's topology spread may need"
    CLAIM = "is where the volume of claim {claim} may be made"
    UNKNOWN_CLAIM = "may hold the volume of claim {claim}, of which too little is known"


class Domains(Struct, frozen=True, gc=False):
    key: str
    tie: Tie
    claim: str = ""
    honours_taints: bool = False


class Demand(Struct, frozen=True, gc=False):
    spec: PodSpec
    namespace: str
    size: Resources
    accelerators: tuple[str, ...]
    labels: Sequence[AnyOf] = ()
    """What the pod's own nodeSelector and required affinity ask of a node."""
    picked: Picks = ()
    """The nodes that the pod picks by pool labels. Empty if its nodeSelector is a tier's whole selector."""
    pool_labels: tuple[frozenset[str], ...] = ()
    """For each alternative in `picked`, the keys in it that name a pool."""
    volumes: Sequence[Reach] = ()
    domains: tuple[Domains, ...] = ()
    whitelist: Sequence[Toleration] = ()
    """The tolerations that its namespace allows; empty for all."""
    peer: str = ""
    """For a peer pod, the resource that stands for its VM. It takes nothing else of a node."""
    facts: Facts = {}
    drivers: tuple[str, ...] = ()
    """The CSI drivers of its volumes."""
    devices: tuple[str, ...] = ()
    """The resources in `size` that dynamic resource allocation serves, and that no node therefore lists."""

    @property
    def measures(self) -> dict[str, int]:
        return measures_of(self.size, self.accelerators, self.spec.grace_period)

    @property
    def labels_with_volumes(self) -> list[AnyOf]:
        """What the pod and its volumes together ask of a node's labels."""
        wanted = list(self.labels)
        for reach in self.volumes:
            wanted += reach.nodes
        return wanted


def picks(wanted: Sequence[AnyOf], keys: Collection[str]) -> Picks:
    """Returns the alternative sets of nodes that a pod picks by these keys, or nothing if it accepts others too."""
    alternatives: list[dict[str, set[str]]] = [{}]
    for any_of in wanted:
        earlier, alternatives = alternatives, []
        for picked, expressions in ((dict(each), expressions) for each in earlier for expressions in any_of):
            for expression in expressions:
                if expression.operator == "In" and expression.key in keys:
                    values = set(expression.values or ())
                    picked[expression.key] = values & picked.get(expression.key, values)
            alternatives.append(picked)
    return alternatives if all(alternatives) else []


def chosen_by(picked: Picks) -> dict[str, set[str]]:
    """Returns the keys that every alternative limits, each with the values that some alternative allows."""
    return {
        key: set[str]().union(*(each[key] for each in picked))
        for key in picked[0]
        if all(key in each for each in picked)
    }


def as_chosen(selector: Mapping[str, str] | None) -> dict[str, set[str]]:
    return {key: {value} for key, value in (selector or {}).items()}
