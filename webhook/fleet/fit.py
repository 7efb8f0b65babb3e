"""Whether a pod fits a node now, by the scheduler's filters. Host ports and limits on attached volumes are left out."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from enum import Enum
from functools import cached_property

from msgspec.structs import replace

from webhook.engine.basics.tolerations import Toleration
from webhook.engine.nodes.node import Node
from webhook.engine.nodes.node_kind import HOSTNAME
from webhook.engine.nodes.selectors import AnyOf, matches, of_pod, of_selector
from webhook.engine.pod import Expression, LabelSelector, Pod, PodTerm, Spread
from webhook.engine.quantity import PODS, QuantityError
from webhook.engine.record.record import NOTHING, Additions
from webhook.engine.size import pod_size
from webhook.engine.snapshot.snapshot import NO_CLUSTER, Snapshot

Misfit = Enum("Misfit", "LABELS TAINT ROOM VOLUME SPREAD AFFINITY ANTI_AFFINITY")
_Label = tuple[str, str] | None
_Alike = tuple[str, frozenset[tuple[str, str]], bool]
"""What selectors see of a pod: its namespace, its labels, and whether it is terminating."""


class Occupancy:
    """Nodes and the pods on them. Pods and terms are indexed by label, so that a selector visits few of them."""

    def __init__(self, nodes: Mapping[str, Node], snapshot: Snapshot = NO_CLUSTER) -> None:
        self.nodes, self.snapshot = nodes, snapshot
        self.taken = {name: Counter[str]() for name in nodes}
        self._hosts: defaultdict[_Alike, Counter[str]] = defaultdict(Counter)
        self._pods: defaultdict[_Label, set[_Alike]] = defaultdict(set)
        self._anti_affinities: defaultdict[_Label, dict[str, tuple[PodTerm, str, Counter[str]]]] = defaultdict(dict)
        self._domains: dict[str, tuple[dict[str, str], int]] = {}

    def add(self, pod: Pod, node: str | None, count: int = 1) -> None:
        """A count of -1 removes the pod. A pod that is on no known node takes nothing."""
        self.add_all(pod, {node: count})

    @contextmanager
    def supposing(self, pod: Pod, node: str | None, count: int) -> Iterator[None]:
        self.add(pod, node, count)
        try:
            yield
        finally:
            self.add(pod, node, -count)

    def add_all(self, pod: Pod, counts: Mapping[str | None, int]) -> None:
        """Adds so many such pods to each of these nodes."""
        hosts = {node: count for node, count in counts.items() if node is not None and node in self.nodes}
        if not hosts:
            return
        with suppress(QuantityError):
            size = {**pod_size(pod.spec), PODS: 1}
            for node, count in hosts.items():
                self.taken[node].update({name: count * amount for name, amount in size.items()})
        namespace = pod.meta.namespace or ""
        alike = (namespace, frozenset(pod.labels.items()), pod.meta.deletion_timestamp is not None)
        self._hosts[alike].update(hosts)
        for label in (None, *pod.labels.items()):
            self._pods[label].add(alike)
        for term in pod.spec.anti_affinity_terms:
            terms = self._anti_affinities[_labels_of(term)[-1]]
            terms.setdefault(repr((term, namespace)), (term, namespace, Counter()))[2].update(hosts)

    def selects(self, term: PodTerm, own_namespace: str, namespace: str, labels: Mapping[str, str]) -> bool:
        """Whether the term, of a pod in `own_namespace`, selects a pod in `namespace` that has these labels."""
        named = term.namespaces or ([] if term.namespace_selector else [own_namespace])
        in_scope = namespace in named or _matches(term.namespace_selector, self.snapshot.namespace(namespace).labels)
        return in_scope and _matches(term.label_selector, labels)

    def hosts(self, terms: Sequence[PodTerm], own_namespace: str, *, terminating: bool = True) -> Counter[str]:
        """Counts, on each node, the pods that all of the terms select."""
        found: Counter[str] = Counter()
        for alike in min((self._pods[label] for label in _labels_of(terms[0])), key=len):
            namespace, labels, is_terminating = alike
            if all(self.selects(term, own_namespace, namespace, dict(labels)) for term in terms):
                found.update(self._hosts[alike] if terminating or not is_terminating else ())
        return +found

    def anti_affinities(self, pod: Pod) -> Iterator[tuple[str, Counter[str]]]:
        """Yields a topology key and nodes for each anti-affinity, of the pod or against it."""
        own = pod.meta.namespace or ""
        yield from ((term.topology_key, self.hosts([term], own)) for term in pod.spec.anti_affinity_terms)
        for label in (None, *pod.labels.items()):
            for term, namespace, hosts in self._anti_affinities[label].values():
                if self.selects(term, namespace, own, pod.labels):
                    yield term.topology_key, +hosts

    def domains(
        self, key: str, wanted: Sequence[AnyOf], tolerations: Sequence[Toleration]
    ) -> tuple[dict[str, str], int]:
        """Returns the domain of each node that a spread counts, and the number of domains."""
        if (question := repr((key, wanted, tolerations))) not in self._domains:
            counted = (node for node in self.nodes.values() if node.matches(wanted) and not node.repelling(tolerations))
            found = {node.name: node.labels[key] for node in counted}
            self._domains[question] = found, len(set(found.values()))
        return self._domains[question]


class Fit:
    """One pod, with what a decision adds to it. Make a new one once the occupancy has changed."""

    def __init__(self, occupancy: Occupancy, pod: Pod, added: Additions = NOTHING) -> None:
        self._occupancy, self._pod, self._added, self._namespace = occupancy, pod, added, pod.meta.namespace or ""
        self.wanted = [*of_pod(pod.spec), *added.nodes]
        self.tolerations = [*(pod.spec.tolerations or ()), *added.tolerations]
        self.size = {name: amount for name, amount in {**pod_size(pod.spec), PODS: 1}.items() if amount}
        storage = occupancy.snapshot.storage
        reaches = storage.reaches(pod.spec, self._namespace) if storage and pod.spec.has_claims else []
        self.volumes = [each for reach in reaches for each in reach.nodes]
        self._spreads = {
            at: each for at, each in enumerate(pod.spec.topology_spread_constraints or ()) if each.is_required
        }

    def misfit(self, node: Node) -> Misfit | None:
        """Returns the first thing that keeps the pod off the node. A cordon counts through the taint that it brings."""
        taken, labels = self._occupancy.taken[node.name], node.labels
        if not node.matches(self.wanted):
            return Misfit.LABELS
        if node.repelling(self.tolerations):
            return Misfit.TAINT
        if any(taken[name] + amount > node.allocatable.get(name, 0) for name, amount in self.size.items()):
            return Misfit.ROOM
        if self.volumes and not node.matches(self.volumes):
            return Misfit.VOLUME
        if any(key not in labels or counts[labels[key]] > most for key, counts, most in self._spread_limits):
            return Misfit.SPREAD
        if any(key not in labels or (values and labels[key] not in values) for key, values in self._partners):
            return Misfit.AFFINITY
        return None if self.shunned.isdisjoint(labels.items()) else Misfit.ANTI_AFFINITY

    def host_anti_affinity(self) -> list[PodTerm]:
        """Returns terms that keep a pod of any namespace off the hosts that this pod shuns, or spreads away from."""
        spreads = (PodTerm(each.topology_key, each.label_selector) for each in self._spreads.values())
        return [
            term if term.namespaces or term.namespace_selector else replace(term, namespaces=[self._namespace])
            for term in (*self._pod.spec.anti_affinity_terms, *spreads)
            if term.topology_key == HOSTNAME
        ]

    def open_domains(self) -> list[Expression]:
        """Returns what the pod's spreads and affinities ask of a new node's labels, given where other pods run.

        Karpenter ignores a pod that names hosts, so those that `host_anti_affinity` covers are left out.
        """
        closed: defaultdict[str, set[str]] = defaultdict(set)
        for key, value in self.shunned:
            closed[key].add(value)
        for key, counts, most in self._spread_limits:
            closed[key].update(value for value, count in counts.items() if count > most)
        for term in self.host_anti_affinity():
            closed[HOSTNAME] -= self._values(HOSTNAME, self._occupancy.hosts([term], self._namespace))
        found = [Expression(key, "NotIn", sorted(values)) for key, values in sorted(closed.items()) if values]
        beside = ((key, sorted(filter(None, values))) for key, values in self._partners if values)
        return found + [
            Expression(key, "In", values) if values else Expression(key, "Exists") for key, values in beside
        ]

    def even_domains(self) -> dict[str, set[str]]:
        """For each spread that counts the pods of all tiers, returns the domains that may take the pod."""
        found = {}
        for (at, spread), (key, counts, most) in zip(self._spreads.items(), self._spread_limits, strict=True):
            if key != HOSTNAME and (at in self._added.ignore_affinity or spread.node_affinity_policy == "Ignore"):
                found[key] = {value for value in self._values(key, self._occupancy.nodes) if counts[value] <= most}
        return found

    def _values(self, key: str, hosts: Iterable[str]) -> set[str]:
        return {labels[key] for host in hosts if key in (labels := self._occupancy.nodes[host].labels)}

    @cached_property
    def shunned(self) -> set[tuple[str, str]]:
        found = self._occupancy.anti_affinities(self._pod)
        return {(key, value) for key, hosts in found for value in self._values(key, hosts)}

    @cached_property
    def _partners(self) -> list[tuple[str, set[str | None]]]:
        """For each affinity term, the domains that have a partner. An empty set allows any."""
        terms, own = self._pod.spec.affinity_terms, self._namespace
        hosts = self._occupancy.hosts(terms, own) if terms else ()
        found = [(term.topology_key, self._values(term.topology_key, hosts)) for term in terms]
        # The first of a group of pods that select each other may go anywhere, or none of them could ever start.
        alone = not any(values for _, values in found)
        is_first = alone and all(self._occupancy.selects(term, own, own, self._pod.labels) for term in terms)
        return [(key, set() if is_first else {None, *values}) for key, values in found]

    @cached_property
    def _spread_limits(self) -> list[tuple[str, Counter[str], int]]:
        """For each spread: its key, the pods in each domain, and the most that a domain may have before this pod."""
        return [self._spread_limit(each, at) for at, each in self._spreads.items()]

    def _spread_limit(self, spread: Spread, at: int) -> tuple[str, Counter[str], int]:
        wanted: list[AnyOf] = [[[Expression(each.topology_key, "Exists") for each in self._spreads.values()]]]
        wanted += [] if at in self._added.ignore_affinity or spread.node_affinity_policy == "Ignore" else self.wanted
        honours_taints = at in self._added.honour_taints or spread.node_taints_policy == "Honor"
        tolerations = self.tolerations if honours_taints else [Toleration(operator="Exists")]
        domain_of, domains = self._occupancy.domains(spread.topology_key, wanted, tolerations)
        labels, selector = self._pod.labels, spread.label_selector
        own = {key: labels[key] for key in spread.match_label_keys or () if key in labels}
        terms = [PodTerm(label_selector=selector), PodTerm(label_selector=LabelSelector(own))]
        counts: Counter[str] = Counter()
        for host, pods in self._occupancy.hosts(terms, self._namespace, terminating=False).items():
            if host in domain_of and (
                own or selector != LabelSelector()
            ):  # The scheduler counts none for an empty selector.
                counts[domain_of[host]] += pods
        least = (
            min(counts.values())
            if len(counts) == domains >= (spread.min_domains or self._added.min_domains.get(at, 1))
            else 0
        )
        return spread.topology_key, counts, least + spread.max_skew - _matches(selector, labels)


def _matches(selector: LabelSelector | None, labels: Mapping[str, str]) -> bool:
    return selector is not None and matches([of_selector(selector)], labels)


def _labels_of(term: PodTerm) -> list[_Label]:
    """Returns None, which stands for any pod, and then the labels that a pod must have for the term to select it."""
    expressions = of_selector(term.label_selector or LabelSelector())[0]
    return [
        None,
        *(
            (each.key, each.values[0])
            for each in expressions
            if each.operator == "In" and each.values and not each.values[1:]
        ),
    ]
