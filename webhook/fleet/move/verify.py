"""Watches a move's placeholder and its replacement, and says whether they hold what was hoped."""

import time
from typing import NamedTuple

from webhook.cluster.api import Api
from webhook.fleet.census import Census
from webhook.fleet.move.record import Ending, History, Move, MoveRecord
from webhook.fleet.objection import Objection
from webhook.fleet.owners import WorkloadName
from webhook.fleet.replacing import failure_to_create, read_owner
from webhook.fleet.running import Running, decoded

BINDING_SECONDS = 30  # The room was there, so a pod that has no node after this long will not get one soon.
_WATCH_LAG_SECONDS = 2


class Upshot(NamedTuple):
    ending: Ending
    cause: str


def old_pod(move: Move, census: Census) -> Running | None:
    return next((pod for pod in census.workloads.get(move.workload, ()) if pod.uid == move.uid), None)


def newcomers(move: Move, census: Census) -> list[Running]:
    """Returns the pods that the owner has made since the move began, the oldest first."""
    pods = [pod for pod in census.live(move.workload) if pod.template.owner == move.owner.uid]
    newest, known = move.newest
    if move.owner.kind == "StatefulSet":
        return [pod for pod in pods if pod.name == move.pod and pod.uid != move.uid]
    younger = (pod for pod in pods if pod.created >= newest and pod.uid[-6:] not in known)
    return sorted(younger, key=lambda pod: (pod.created, pod.name))


def replacement_of(move: Move, census: Census) -> Running | None:
    return next((pod for pod in newcomers(move, census) if move.replacement in ("", pod.uid)), None)


def fault_of(move: Move, replacement: Running | None, census: Census, patience: int, api: Api) -> Upshot | None:
    since = max(move.at, move.stops_by)
    if any(pod.template.owner != move.owner.uid for pod in census.live(move.workload)):
        return Upshot(Ending.UNREPLACED, "its workload is being rolled out")
    if replacement is None:
        return _why_missing(move, census, api, is_overdue=time.time() > since + patience)
    if move.tier and not decoded(replacement.template).location.decided:
        return Upshot(Ending.UNDECIDED, "its replacement missed the webhook")
    if replacement.node is None:
        is_overdue = time.time() > max(since, replacement.created) + min(patience, BINDING_SECONDS)
        cause = f"its replacement found no node: {replacement.complaint or 'no scheduler has tried it'}"
        return Upshot(Ending.UNSCHEDULED, cause) if is_overdue else None
    if (node := census.nodes.get(replacement.node)) and not node.matches(move.target):
        return Upshot(Ending.ELSEWHERE, f"its replacement landed on {node.name}, which is not where it belongs")
    return unsteadiness_of(move, replacement, "its replacement", max(since, replacement.created) + patience)


def unsteadiness_of(move: Move, pod: Running, what: str, deadline: float) -> Upshot | None:
    """Also notes when the pod is first seen ready. One that crashes and is back between two looks has a later time."""
    if move.ready:
        is_steady = pod.ready_since == move.ready[0]
        return None if is_steady else Upshot(Ending.NOT_READY, f"{what} failed after it was ready")
    if pod.ready_since is not None:
        move.ready = pod.ready_since, time.time()
    elif time.time() > deadline:
        return Upshot(Ending.NOT_READY, f"{what} did not become ready in time")
    return None


def failed_since(record: MoveRecord, census: Census) -> list[WorkloadName]:
    """Returns the workloads of which a pod has failed that replaced another in the last minutes."""

    def has_failed(workload: WorkloadName, history: History) -> bool:
        made, ready = history.newest
        replacements = (pod for pod in census.live(workload) if history.round_at - 1 <= pod.created <= made)
        return any(pod.ready_since is None or pod.ready_since > ready for pod in replacements)

    seen_by = time.time() - _WATCH_LAG_SECONDS  # Another mover may have seen a replacement ready before this one has.
    recent = {WorkloadName.parsed(name): each for name, each in record.histories.items() if each.is_recent}
    return [name for name, history in recent.items() if history.moved_at <= seen_by and has_failed(name, history)]


def has_settled(move: Move) -> bool:
    return move.ready is not None and time.time() >= move.ready[1] + move.settle


def _why_missing(move: Move, census: Census, api: Api, *, is_overdue: bool) -> Upshot | None:
    if move.owner.kind == "StatefulSet" and old_pod(move, census):
        return None
    owner = read_owner(api, move.workload.namespace, move.owner)
    # A newcomer here is the owner's second try, after the replacement has gone.
    others = len(census.live(move.workload)) - bool(move.replacement and newcomers(move, census))
    if isinstance(owner, Objection) or owner["spec"].get("replicas", 1) <= others:
        return Upshot(Ending.UNREPLACED, "its workload has shrunk, or is gone")
    if move.replacement:
        return Upshot(Ending.NOT_READY, "its replacement has gone again")
    refusal = failure_to_create(owner)
    if is_overdue or (refusal and move.surges):
        return Upshot(Ending.REFUSED, f"its replacement was not made: {refusal or 'its owner gives no reason'}")
    return None
