"""Which running pods would move, and which stay."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from webhook.cluster.api import Api
from webhook.engine.basics.reasons import Reason
from webhook.engine.nodes.node import Node
from webhook.fleet.census import Census, Judged
from webhook.fleet.location import Pools
from webhook.fleet.move.berth import berth_for
from webhook.fleet.move.prospect import (
    LOCAL_DATA,
    ONLY_REPLICA,
    Consent,
    Prospect,
    Prospector,
    why_it_stays,
    why_not_taken,
)
from webhook.fleet.move.slots import lacks_its_slot
from webhook.fleet.objection import Objection
from webhook.fleet.owners import WorkloadName
from webhook.fleet.rehearse import UNREHEARSED
from webhook.fleet.room import Room
from webhook.fleet.running import decoded
from webhook.fleet.verdict import State

_FLAGS = {ONLY_REPLICA: "; --include-single moves it", LOCAL_DATA: "; --delete-local-data moves it"}


class Selection(NamedTuple):
    namespace: str | None
    node_labels: Sequence[tuple[str, str]]
    """A node is selected if it has any of these."""
    consent: Consent

    def has(self, node: Node | None) -> bool:
        return node is not None and any(node.labels.get(key) == value for key, value in self.node_labels)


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
    gap: str | None = None
    """Why it is evicted before its replacement is ready."""
    waits: str | None = None
    """What its move would have to wait for, apart from room."""
    moved: bool | None = None
    """None unless a move was tried."""

    def fail(self, reason: str) -> None:
        self.moved, self.stays = False, reason


@dataclass
class Listing:
    selection: Selection
    notes: list[str]
    entries: list[Entry] = field(default_factory=list)
    going_with_nodes: int = 0
    """The pods of DaemonSets and the static pods on the nodes of `--from`."""
    slotted: list[Judged] = field(default_factory=list)
    """The pods that are on the right part of a split, and take their slot there."""

    @property
    def to_move(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.stays is None or entry.moved is not None]


def list_moves(api: Api, census: Census, selection: Selection, notes: list[str]) -> Listing:
    listing, pools, room = Listing(selection, notes), Pools(census.nodes, census.policy), Room(census.occupancy)
    prospector, chosen = Prospector(api, census), []
    for name in sorted(name for name in census.workloads if selection.namespace in (None, name.namespace)):
        pods = [pod for pod in census.judged(name) if pod.running.node]
        own = [
            pod
            for pod in pods
            if (selection.has(census.nodes.get(pod.running.node or "")) if selection.node_labels else pod.is_astray)
        ]
        listing.slotted += filter(lacks_its_slot, pods if own or not selection.node_labels else ())
        chosen += own
    for pod in sorted(chosen, key=lambda pod: not pod.is_under_floor):
        running, verdict, decision = pod.running, pod.verdict, pod.verdict.decision
        if running.template.workload.kind == "DaemonSet" or decision.reason is Reason.MIRROR_POD:
            listing.going_with_nodes += 1
            continue
        tier, pool = decision.tier.name if decision.tier else None, pools.name(verdict.location)
        entry = Entry(
            running.template.workload, running.name, running.uid, running.node or "", pool, verdict.state, tier
        )
        listing.entries.append(entry)
        if not pod.is_astray:
            entry.stays = _why_in_place(pod)
        elif objection := why_it_stays(pod, census, selection.consent) or why_not_taken(pod):
            entry.stays = objection.text + _FLAGS.get(objection, "")
        elif isinstance(prospect := prospector.of(pod), Objection):
            entry.stays = prospect.text
        else:
            _foresee(entry, pod, prospect, room)
    listing.entries += _released(census, selection, pools)
    return listing


def _foresee(entry: Entry, pod: Judged, prospect: Prospect, room: Room) -> None:
    waits = UNREHEARSED if prospect.gap and prospect.rehearsal.pod is None else prospect.budget
    entry.gap, entry.waits = prospect.gap, waits and waits.text
    if node := berth_for(pod, prospect.pod, room, surges=not prospect.gap).node:
        entry.has_room = True
        room.occupancy.add(decoded(pod.running.template).given, pod.running.node, -1)
        room.occupancy.add(prospect.pod, node)


def _released(census: Census, selection: Selection, pools: Pools) -> list[Entry]:
    """These belong to no ReplicaSet just now, and must not be missed by someone who is about to delete a pool."""
    pods = (
        pod for pods in census.workloads.values() for pod in pods if pod.template.is_released and not pod.is_stopping
    )
    return [
        Entry(
            pod.template.workload,
            pod.name,
            pod.uid,
            pod.node or "",
            pools.name(replace(decoded(pod.template).location, node_name=pod.node)),
            State.OUTDATED,
            None,
            "an earlier move has released it; --apply finishes or undoes that move, unless it is still under way",
        )
        for pod in pods
        if selection.namespace in (None, pod.namespace)
        and (not selection.node_labels or selection.has(census.nodes.get(pod.node or "")))
    ]


def _why_in_place(pod: Judged) -> str:
    decision = pod.verdict.decision
    if pod.running.template.is_cut:
        return "it is too large for poolfit to follow"
    if not pod.verdict.target.record.applied:
        return "its namespace is in audit mode"
    if pod.verdict.state is State.IN_PLACE and decision.reason is not Reason.POD_SELECTOR:
        return f"the policy puts it there: {decision.message}"
    return decision.message
