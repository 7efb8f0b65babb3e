"""The procedure that moves a pod: find room, evict, and verify. Each `step` does what is due, and returns."""

import time
from collections.abc import Callable, Collection
from enum import StrEnum
from typing import NamedTuple

from webhook.cluster import detours
from webhook.cluster.api import Api, ClusterError
from webhook.cluster.events import Events
from webhook.cluster.installation import Installation
from webhook.engine.pod import Metadata, Pod, PodSpec
from webhook.engine.tiers.slots import owner_of
from webhook.fleet.fit import Fit
from webhook.fleet.move.census import Census, Judged, Replacement
from webhook.fleet.move.evict import evict, objection_to, why_not_whole
from webhook.fleet.move.placeholders import LIFETIME, Placeholders
from webhook.fleet.move.progress import Move, Progress
from webhook.fleet.owners import WorkloadName
from webhook.fleet.room import Room
from webhook.fleet.running import Running, decoded

NO_ROOM = "its tier has no room for it"
_LEAST_PLACEHOLDERS = 3
_TRIED_A_STEP = 50
_PODS_TRIED = 8  # Of one workload. A spread may let one of them move and not another.
_UNEVICTED_SECONDS = 15
_PAUSE_SECONDS = {"StatefulSet": 120}  # It replaces a pod only once that has stopped, and the others at once.


class Result(StrEnum):
    MOVED = "moved"
    ELSEWHERE = "elsewhere"
    NOT_READY = "not-ready"
    UNDECIDED = "undecided"


_TROUBLES = {
    Result.ELSEWHERE: "a replacement landed elsewhere",
    Result.NOT_READY: "a replacement did not become ready in time",
    Result.UNDECIDED: "a replacement was admitted without a decision, so the webhook may be down",
}


class Pace(NamedTuple):
    at_once: int
    min_age: int = 0
    patience: int = LIFETIME
    """Seconds for a replacement to become ready."""
    retry: float = 1
    """Seconds before a workload that could not move is looked at again."""
    include_single: bool = False


class Mover:
    def __init__(
        self,
        api: Api,
        installation: Installation,
        maker: str,
        on_end: Callable[[Move, Result], None],
        commit: Callable[[Progress], None] = lambda _: None,
    ) -> None:
        """`commit` is called before each eviction, and prevents it by raising."""
        self.progress = Progress()
        self.placeholders = Placeholders(api, installation, maker)
        self.obstacles: dict[WorkloadName, str] = {}
        """Why each workload's next pod has not been moved."""
        self._api, self._installation, self._events = api, installation, Events(api, f"poolfit-{maker}")
        self._on_end, self._commit = on_end, commit
        self._tried_at: dict[WorkloadName, float] = {}
        self._reserved: dict[WorkloadName, tuple[Pod, str]] = {}
        self._halted_until = 0.0

    @property
    def is_halted(self) -> bool:
        return time.time() < self._halted_until

    def step(
        self, census: Census, workloads: Collection[WorkloadName], wants: Callable[[Judged], bool], pace: Pace
    ) -> None:
        """`wants` picks the pods to move among those of `workloads`. Earlier workloads go first."""
        self.placeholders.see(census.workloads)
        for move in list(self.progress.moves):
            self._verify(move, census, pace)
        self._tried_at = {name: at for name, at in self._tried_at.items() if name in workloads}
        self.obstacles = {name: text for name, text in self.obstacles.items() if name in workloads}
        self.placeholders.keep_only(
            name for name, text in self.obstacles.items() if text == NO_ROOM and not self.is_halted
        )
        busy, now, room = {move.workload for move in self.progress.moves}, time.monotonic(), None
        turns = {name: self._turn(name, pace) for name in workloads if name not in busy}
        for workload in sorted((name for name in turns if turns[name] <= now), key=turns.__getitem__)[:_TRIED_A_STEP]:
            if len(self.progress.moves) >= pace.at_once or self.is_halted:
                break
            self._tried_at[workload] = now
            if pods := self._movable(workload, census, wants, pace):
                room = room or self._room(census)
                if obstacle := self._try(pods, census, room, pace):
                    self.obstacles[workload] = obstacle

    def _turn(self, workload: WorkloadName, pace: Pace) -> float:
        """A workload whose placeholder has found a node need not wait for its next turn."""
        own = self.placeholders.own
        has_node = own and (placeholder := own.get(self.placeholders.name_for(workload))) and placeholder.node
        tried_at = self._tried_at.get(workload)
        return 0 if tried_at is None else tried_at + (min(pace.retry, 1) if has_node else pace.retry)

    def _movable(
        self, workload: WorkloadName, census: Census, wants: Callable[[Judged], bool], pace: Pace
    ) -> list[Judged]:
        history, now = self.progress.histories.get(str(workload)), time.time()
        if history and now < history.not_before:
            return []
        self.obstacles.pop(workload, None)
        pods = [
            pod
            for pod in census.judged(workload)
            if pod.is_astray and wants(pod) and now >= self.progress.due(workload, pod.running.created, pace.min_age)
            if not census.why_it_stays(pod, include_single=pace.include_single)
        ]
        if pods and (obstacle := why_not_whole(census.live(workload))):
            self.obstacles[workload] = obstacle
            return []
        return sorted(pods, key=lambda pod: not pod.is_under_floor)

    def _room(self, census: Census) -> Room:
        for move in self.progress.moves:
            replacement = _replacement_of(move, census)
            if move.workload in self._reserved and not (replacement and replacement.node):
                census.occupancy.add(*self._reserved[move.workload])
        return Room(census.occupancy)

    def _try(self, pods: list[Judged], census: Census, room: Room, pace: Pace) -> str | None:
        """Starts to move one of a workload's pods, or else says why not."""
        found = ((pod, census.replacement(pod)) for pod in pods)
        useful = list(zip(range(_PODS_TRIED), ((pod, each) for pod, each in found if each), strict=False))
        if not useful:
            return "its replacement would get the same place"
        for _, (pod, replacement) in useful:
            if node := room.take(pod.verdict.pod, replacement.decision.added, pod.running.node, replacement.target):
                return self._objection(pod, census) or self._evict(pod, replacement, node, census)
        return self._ask_for_room(*useful[0][1], census, pace)

    def _objection(self, pod: Judged, census: Census) -> str | None:
        owner = owner_of(pod.verdict.pod)
        assert owner
        return objection_to(self._api, pod.running, owner, len(census.live(pod.running.template.workload)))

    def _ask_for_room(self, pod: Judged, replacement: Replacement, census: Census, pace: Pace) -> str:
        workload, own = pod.running.template.workload, self.placeholders.own
        if (name := self.placeholders.name_for(workload)) in own:
            if (placeholder := own[name]) and time.time() > placeholder.created + LIFETIME:
                self.placeholders.remove(name)
                if placeholder.node:  # A node was bought that does not take the pod, and that must not go on.
                    self.progress.back_off(workload, pace.min_age)
        elif len(own) < max(pace.at_once, _LEAST_PLACEHOLDERS):
            if objection := self._objection(pod, census):
                return objection
            census.occupancy.add(pod.verdict.pod, pod.running.node, -1)
            try:
                fit = Fit(census.occupancy, pod.verdict.pod, replacement.decision.added)
                self.placeholders.make(workload, fit, replacement.target)
            except ClusterError as error:
                return f"{NO_ROOM}, and no placeholder could ask for a node: {error}"
            finally:
                census.occupancy.add(pod.verdict.pod, pod.running.node)
        return NO_ROOM

    def _evict(self, pod: Judged, replacement: Replacement, node: str, census: Census) -> str | None:
        running, owner, tier = pod.running, owner_of(pod.verdict.pod), replacement.decision.tier
        assert owner
        workload, siblings = running.template.workload, census.live(running.template.workload)
        if tier and (key := (running.namespace, owner.uid, tier.name)) in census.snapshot.detours.by_key:
            try:
                detours.pause(self._api, self._installation, key, _PAUSE_SECONDS.get(owner.kind, 5))
            except ClusterError as error:
                if error.status != 403:  # Without that right, the replacement only prefers its tier.
                    return f"its detour could not be paused: {error}"
            if objection := self._objection(pod, census):
                return objection
        newest = max(each.created for each in siblings)
        move = Move(
            workload,
            owner,
            running.name,
            running.uid,
            tier.name if tier else None,
            [[list(expressions) for expressions in any_of] for any_of in replacement.target],
            time.time(),
            (newest, [each.uid[-6:] for each in siblings if each.created == newest]),
        )
        self.progress.begin(move, running.created)
        self._commit(self.progress)
        for name, placeholder in list(self.placeholders.own.items()):
            if name == self.placeholders.name_for(workload) or (placeholder and placeholder.node == node):
                self.placeholders.remove(name)
        if refusal := evict(self._api, running):
            self.progress.moves.remove(move)
            return refusal
        self._reserved[workload] = pod.verdict.pod, node
        del self._tried_at[workload]
        self._tell(
            move, "Moving", f"poolfit evicted pod {move.pod}, which was {pod.verdict.state}, to move it {_to(move)}"
        )
        return None

    def _verify(self, move: Move, census: Census, pace: Pace) -> None:
        pods, waited = census.live(move.workload), time.time() - move.at
        replacement = _replacement_of(move, census)
        if any(pod.uid == move.uid for pod in pods):
            if waited > _UNEVICTED_SECONDS:  # Whoever began the move stopped before the eviction.
                self.progress.moves.remove(move)
            return
        if replacement and move.tier and not decoded(replacement.template).location.decided:
            result, self._halted_until = Result.UNDECIDED, time.time() + LIFETIME
        elif replacement and replacement.ready and (node := census.nodes.get(replacement.node or "")):
            result = Result.MOVED if node.matches(move.target) else Result.ELSEWHERE
        elif waited > pace.patience:
            result = Result.NOT_READY
        else:
            return
        self.progress.moves.remove(move)
        self._reserved.pop(move.workload, None)
        if result is Result.MOVED:
            self._tell(move, "Moved", f"The replacement of pod {move.pod} is ready, and has gone {_to(move)}")
        else:
            self.progress.back_off(move.workload, pace.min_age)
            self.obstacles[move.workload] = _TROUBLES[result]
            self._tell(move, "MoveFailed", f"poolfit stops moving these pods for now: {_TROUBLES[result]}")
        self._on_end(move, result)

    def _tell(self, move: Move, reason: str, message: str) -> None:
        pod = Pod(PodSpec(), Metadata(move.pod, namespace=move.workload.namespace, owner_references=[move.owner]))
        self._events.tell(pod, move.uid, reason, message, warns=reason == "MoveFailed")


def _replacement_of(move: Move, census: Census) -> Running | None:
    newest, known = move.newest
    younger = (pod for pod in census.live(move.workload) if pod.created >= newest and pod.uid[-6:] not in known)
    return min(younger, key=lambda pod: pod.created, default=None)


def _to(move: Move) -> str:
    return f"to tier {move.tier}" if move.tier else "off its former tier"
