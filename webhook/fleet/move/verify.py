"""How a move has ended, judged by the evicted pod's replacement."""

import time
from enum import StrEnum

from webhook.cluster.api import Api
from webhook.engine.record.record import record_of
from webhook.fleet.move.census import Census
from webhook.fleet.move.progress import Move
from webhook.fleet.replacing import read_owner
from webhook.fleet.running import Running, decoded


class Result(StrEnum):
    MOVED = "moved"
    UNREPLACED = "unreplaced"
    """The workload was scaled down or deleted meanwhile."""
    ELSEWHERE = "elsewhere"
    NOT_READY = "not-ready"
    UNDECIDED = "undecided"


TROUBLES = {
    Result.ELSEWHERE: "a replacement landed elsewhere",
    Result.NOT_READY: "a replacement did not become ready in time",
    Result.UNDECIDED: "a replacement was not decided by this policy, so the webhook may be down or have another",
}


def result_of(move: Move, census: Census, patience: int, api: Api) -> Result | None:
    """Returns None while the move goes on. The replacement has `patience` seconds to come, and as many to be ready."""
    replacement = replacement_of(move, census)
    if replacement is None:
        if not evicted_pod(move, census) and not _lacks_a_pod(move, census, api):
            return Result.UNREPLACED
        return Result.NOT_READY if time.time() > max(move.at, move.stops_by) + patience else None
    given, _, location = decoded(replacement.template)
    if move.tier and not location.decided:
        return Result.UNDECIDED
    if replacement.ready and (node := census.nodes.get(replacement.node or "")):
        if node.matches(move.target):
            return Result.MOVED
        failure = Result.ELSEWHERE
    elif time.time() > max(move.at, replacement.created) + patience:
        failure = Result.NOT_READY
    else:
        return None
    # If the webhook has another policy, the move of every other workload would fail in the same way.
    record = record_of(given)
    return Result.UNDECIDED if record and record.policy != census.policy.digest else failure


def evicted_pod(move: Move, census: Census) -> Running | None:
    return next((pod for pod in census.workloads.get(move.workload, ()) if pod.uid == move.uid), None)


def replacement_of(move: Move, census: Census) -> Running | None:
    pods, (newest, known) = census.live(move.workload), move.newest
    if move.owner.kind == "StatefulSet":
        return next((pod for pod in pods if pod.name == move.pod and pod.uid != move.uid), None)
    younger = (pod for pod in pods if pod.created >= newest and pod.uid[-6:] not in known)
    return min(younger, key=lambda pod: pod.created, default=None)


def _lacks_a_pod(move: Move, census: Census, api: Api) -> bool:
    owner = read_owner(api, move.workload.namespace, move.owner)
    return not isinstance(owner, str) and owner["spec"].get("replicas", 1) > len(census.live(move.workload))
