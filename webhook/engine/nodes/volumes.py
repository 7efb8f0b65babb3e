"""Persistent volumes, and an index of those that no claim has yet."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache, partial
from typing import cast

from msgspec import Struct

from webhook.engine.basics.bit_sets import Thresholds, first
from webhook.engine.nodes.label_index import LabelIndex
from webhook.engine.nodes.selectors import AnyOf, of_map, of_selector
from webhook.engine.pod import ClaimSpec, Expression
from webhook.engine.quantity import Quantity, QuantityError, parse_milli


class Vacancy(Struct, frozen=True, gc=False):
    """What a claim goes by in choosing among volumes that are not bound yet."""

    storage_class: str
    size: Quantity
    labels: Mapping[str, str]
    access_modes: frozenset[str]
    volume_mode: str
    kept_for: str = ""


class Volume(Struct, frozen=True, gc=False):
    nodes: Sequence[AnyOf]
    vacancy: Vacancy | None = None
    driver: str = ""


class FreeVolumes:
    def __init__(self, volumes: Iterable[Volume]) -> None:
        unbound = [(volume, volume.vacancy) for volume in volumes if volume.vacancy]
        free = [(volume, vacancy) for volume, vacancy in unbound if not vacancy.kept_for]
        self.kept = {vacancy.kept_for: volume for volume, vacancy in unbound if vacancy.kept_for}
        """By the `namespace/name` of the claim that each is kept for."""
        self.are_tied_to_nodes = any(volume.nodes for volume, _ in free)
        self.nodes_with = lru_cache(64)(partial(_nodes_with, [volume for volume, _ in free]))
        self._drivers = [volume.driver for volume, _ in free]
        self._sizes = Thresholds(_amount(vacancy.size) for _, vacancy in free)
        self._index = LabelIndex()
        for position, (_, vacancy) in enumerate(free):
            facts = _as_labels(vacancy.storage_class, vacancy.volume_mode, vacancy.access_modes)
            self._index.toggle(1 << position, {**vacancy.labels, **facts})

    def driver_of(self, volumes: int) -> str:
        """The CSI driver of the first of these volumes. Those that suit one claim are of one class, and so alike."""
        return self._drivers[first(volumes)]

    def suiting(self, claim: ClaimSpec, class_name: str) -> int:
        """The volumes that the claim could be bound to, as a bit set."""
        wanted = [of_map(_as_labels(class_name, claim.volume_mode or "Filesystem", claim.access_modes or ()))]
        wanted += [of_selector(claim.selector)] if claim.selector else []
        return self._index.matching(wanted) & self._sizes.at_least(
            _amount((claim.resources.requests or {}).get("storage", 0))
        )


def _as_labels(class_name: str, volume_mode: str, access_modes: Iterable[str]) -> dict[str, str]:
    """Spells a volume's properties as labels, for the label index. The brackets keep them apart from real ones."""
    return {"(class)": class_name, "(mode)": volume_mode, **{f"({mode})": "" for mode in access_modes}}


def _amount(size: Quantity) -> float:
    try:
        return parse_milli(size)
    except QuantityError:  # The API server takes sizes that no disk has.
        return math.inf


def _nodes_with(free: list[Volume], among: int, needed: int) -> Sequence[AnyOf]:
    """Returns a selector for the nodes that reach at least `needed` of the volumes, with one expression a key."""
    volumes = [volume for volume, bit in zip(free, reversed(f"{among:b}"), strict=False) if bit == "1"]
    if not all(volume.nodes for volume in volumes):
        return []
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    others = {}
    for expressions in (expressions for volume in volumes for expressions in volume.nodes[0]):
        if len(expressions) == 1 and expressions[0].operator == "In":
            counts[expressions[0].key].update(expressions[0].values or ())
        else:
            others[repr(expressions)] = expressions
    # Frozen, so that the matchers need not walk through them for each pod.
    enough = {key: frozenset(value for value, n in found.items() if n >= needed) for key, found in counts.items()}
    return [[*([Expression(key, "In", cast(list[str], values))] for key, values in enough.items()), *others.values()]]
