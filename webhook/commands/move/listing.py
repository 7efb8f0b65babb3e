"""Which running pods would move, and which stay."""

from dataclasses import dataclass
from typing import NamedTuple

from webhook.cluster.api import Api
from webhook.cluster.informer import list_all
from webhook.cluster.installation import Installation
from webhook.cluster.objects import FOR_DECISIONS, Objects
from webhook.cluster.resources import NAMESPACES, NODES, WEBHOOKS
from webhook.engine.basics.reasons import Reason
from webhook.engine.tiers.policy import Policy
from webhook.fleet.location import Pools
from webhook.fleet.move.census import ONLY_REPLICA, Census, Destination, Judged
from webhook.fleet.owners import WorkloadName
from webhook.fleet.room import Room
from webhook.fleet.running import annotations_read_by, running_pods
from webhook.fleet.verdict import State


class Selection(NamedTuple):
    namespace: str | None
    node_label: tuple[str, str] | None
    include_single: bool


@dataclass(eq=False)
class Entry:
    workload: WorkloadName
    pod: str
    uid: str
    node: str
    pool: str
    verdict: State
    tier: str | None
    stays: str | None = None
    """Why the pod is not moved."""
    has_room: bool = False
    moved: bool | None = None
    """None unless a move was tried."""

    def fail(self, reason: str) -> None:
        self.moved, self.stays = False, reason


@dataclass
class Listing:
    selection: Selection
    entries: list[Entry]
    going_with_nodes: int
    """The pods of DaemonSets and the static pods on the nodes of `--from`."""
    notes: list[str]

    @property
    def to_move(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.stays is None or entry.moved is not None]


def take_census(api: Api, installation: Installation, policy: Policy) -> tuple[Census, list[str]]:
    """Room depends on every namespace's pods, so all are read whatever is selected."""
    objects = Objects((*FOR_DECISIONS, WEBHOOKS))
    objects.read(api, required=(NAMESPACES, NODES))
    pods = list_all(api, running_pods(annotations_read_by(policy)), {})[0]
    return Census(pods.values(), objects[NODES], objects.snapshot(installation), policy), objects.notes()


def list_moves(census: Census, selection: Selection, notes: list[str]) -> Listing:
    listing, pools, room = Listing(selection, [], 0, notes), Pools(census.nodes, census.policy), Room(census.occupancy)
    found = (
        pod
        for name in sorted(census.workloads)
        if selection.namespace in (None, name.namespace)
        for pod in census.judged(name)
    )
    for pod in sorted(
        (pod for pod in found if _is_selected(pod, census, selection)), key=lambda pod: not pod.is_under_floor
    ):
        running, verdict, decision = pod.running, pod.verdict, pod.verdict.decision
        if running.template.workload.kind == "DaemonSet" or decision.reason is Reason.MIRROR_POD:
            listing.going_with_nodes += 1
            continue
        tier, pool = decision.tier.name if decision.tier else None, pools.name(verdict.location)
        entry = Entry(
            running.template.workload, running.name, running.uid, running.node or "", pool, verdict.state, tier
        )
        if not pod.is_astray:
            entry.stays = _why_in_place(pod)
        elif stays := census.why_it_stays(pod, include_single=selection.include_single):
            entry.stays = f"{stays}; --include-single moves it, with a gap" if stays == ONLY_REPLICA else stays
        else:
            entry.has_room = bool(room.take(verdict.pod, decision.added, running.node, Destination(decision).nodes))
        listing.entries.append(entry)
    return listing


def _is_selected(pod: Judged, census: Census, selection: Selection) -> bool:
    if selection.node_label is None:
        return pod.is_astray
    node, (key, value) = census.nodes.get(pod.running.node or ""), selection.node_label
    return node is not None and node.labels.get(key) == value


def _why_in_place(pod: Judged) -> str:
    decision = pod.verdict.decision
    if not pod.verdict.target.record.applied:
        return "its namespace is in audit mode"
    if pod.verdict.state is State.IN_PLACE and decision.reason is not Reason.POD_SELECTOR:
        return f"the policy puts it there: {decision.message}"
    return decision.message
