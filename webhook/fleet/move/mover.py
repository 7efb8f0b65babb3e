"""The procedure that moves a pod: find room, evict, and verify. Each `step` does what is due, and returns."""

import time
from collections.abc import Callable, Collection
from itertools import islice
from typing import NamedTuple

from webhook.cluster import detours
from webhook.cluster.api import Api, ClusterError
from webhook.cluster.events import Events
from webhook.cluster.installation import Installation
from webhook.engine.pod import Metadata, Pod, PodSpec
from webhook.engine.snapshot.detours import Detour
from webhook.engine.tiers.slots import owner_of
from webhook.fleet.fit import Fit
from webhook.fleet.move.census import Census, Destination, Judged
from webhook.fleet.move.evict import evict, mark_leaving, objection_to, tied_by_neighbour, why_not_whole
from webhook.fleet.move.placeholders import LIFETIME, Placeholders
from webhook.fleet.move.progress import Move, Progress
from webhook.fleet.move.verify import TROUBLES, Result, evicted_pod, replacement_of, result_of
from webhook.fleet.owners import WorkloadName
from webhook.fleet.room import Room

NO_ROOM = "its tier has no room for it"
_LEAST_PLACEHOLDERS = 3
_TRIED_A_STEP = 50
_FRESH_SECONDS = 5  # An older census might lack a new mark against eviction, or show room that has been taken.
_PODS_TRIED = 8  # Of one workload. A spread may let one of them move and not another.
_UNEVICTED_SECONDS = 15
_PAUSE_SECONDS = 12  # A detour is paused for so long, and again until the replacement exists.


class Pace(NamedTuple):
    at_once: int
    min_age: int = 0
    patience: int = LIFETIME
    """Seconds for a replacement to become ready."""
    retry: float = 1
    """Seconds before a workload that could not move is looked at again."""
    include_single: bool = False
    rehearses: bool = False
    """Whether to try each replacement as a dry run first. The controller may not create teams' pods."""


class Mover:
    def __init__(
        self,
        api: Api,
        installation: Installation,
        placeholders: Placeholders,
        on_end: Callable[[Move, Result], None],
        commit: Callable[[Progress], None] = lambda _: None,
    ) -> None:
        """`commit` is called before each eviction, and prevents it by raising."""
        self.progress = Progress()
        self.placeholders = placeholders
        self.obstacles: dict[WorkloadName, str] = {}
        """Why each workload's next pod has not been moved."""
        self._api, self._installation, self._events = api, installation, Events(api, f"poolfit-{placeholders.maker}")
        self._on_end, self._commit = on_end, commit
        self._tried_at: dict[WorkloadName, float] = {}
        self._reserved: dict[WorkloadName, tuple[Pod, str | None]] = {}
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
            if len(self.progress.moves) >= pace.at_once or self.is_halted or time.monotonic() > now + _FRESH_SECONDS:
                break
            self._tried_at[workload] = now
            if pods := self._movable(workload, census, wants, pace):
                room = room or self._room(census)
                try:
                    if obstacle := self._try(pods, census, room, pace):
                        self.obstacles[workload] = obstacle
                except ClusterError as error:
                    self.obstacles[workload] = str(error)
                    raise

    def _turn(self, workload: WorkloadName, pace: Pace) -> float:
        """Returns when to look at the workload next. That is sooner once its placeholder has found a node."""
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
        if pods and (obstacle := why_not_whole(workload, census)):
            self.obstacles[workload] = obstacle
            return []
        return sorted(pods, key=lambda pod: not pod.is_under_floor)

    def _room(self, census: Census) -> Room:
        """The room that was found for a replacement stays taken until that has a node."""
        for move in self.progress.moves:
            replacement = replacement_of(move, census)
            if move.workload in self._reserved and not (replacement and replacement.node):
                census.occupancy.add(*self._reserved[move.workload])
        return Room(census.occupancy)

    def _try(self, pods: list[Judged], census: Census, room: Room, pace: Pace) -> str | None:
        """Starts to move one of a workload's pods, or else says why not."""
        useful = ((pod, destinations) for pod in pods if (destinations := census.destinations(pod)))
        lacking, obstacle = None, "its replacement would get the same place"
        for pod, destinations in islice(useful, _PODS_TRIED):
            if tie := tied_by_neighbour(self._api, pod.running, census):
                obstacle = tie
                continue
            submitted, origin = pod.verdict.pod, pod.running.node
            nodes = [room.find(submitted, each.decision.added, origin, each.nodes) for each in destinations]
            if all(nodes):
                return self._objection(pod, census, pace) or self._evict(pod, destinations[-1], nodes[-1], census, pace)
            lacking = lacking or (pod, destinations[nodes.index(None)])
        return self._ask_for_room(*lacking, census, pace) if lacking else obstacle

    def _objection(self, pod: Judged, census: Census, pace: Pace) -> str | None:
        owner = owner_of(pod.verdict.pod)
        assert owner
        return objection_to(self._api, pod.running, owner, census, rehearses=pace.rehearses)

    def _ask_for_room(self, pod: Judged, destination: Destination, census: Census, pace: Pace) -> str:
        workload, own = pod.running.template.workload, self.placeholders.own
        if (name := self.placeholders.name_for(workload)) in own:
            if (placeholder := own[name]) and time.time() > placeholder.created + LIFETIME:
                self.placeholders.remove(name)
                if placeholder.node:  # A node was bought that does not take the pod, and that must not go on.
                    self.progress.back_off(workload, pace.min_age)
        elif len(own) < max(pace.at_once, _LEAST_PLACEHOLDERS):
            if objection := self._objection(pod, census, pace):
                return objection
            try:
                with census.occupancy.without(pod.verdict.pod, pod.running.node):
                    fit = Fit(census.occupancy, pod.verdict.pod, destination.decision.added)
                    self.placeholders.make(workload, fit, destination.nodes)
            except ClusterError as error:
                return f"{NO_ROOM}, and no placeholder could ask for a node: {error}"
        return NO_ROOM

    def _evict(self, pod: Judged, destination: Destination, node: str | None, census: Census, pace: Pace) -> str | None:
        """First tells the webhook what it must know for the replacement, and gives it a moment to hear that."""
        move = _move_of(pod, destination, census)
        is_paused = bool((detour := _detour_of(move, census)) and self._pause(detour))
        is_marked = bool(pod.verdict.location.added.slot) and mark_leaving(self._api, pod.running, leaving=True)
        obstacle: str | None = "the eviction failed"
        try:
            if is_paused or is_marked:
                time.sleep(detours.NEWS_SECONDS / 2)
            objection = self._objection(pod, census, pace) if is_paused or is_marked else None
            obstacle = objection or self._begin(move, pod, node, census, pace)
        finally:
            if is_marked and obstacle:
                mark_leaving(self._api, pod.running, leaving=False)
        return obstacle

    def _begin(self, move: Move, pod: Judged, node: str | None, census: Census, pace: Pace) -> str | None:
        for name, placeholder in list(self.placeholders.own.items()):
            if name == self.placeholders.name_for(move.workload) or (placeholder and placeholder.node == node):
                self.placeholders.remove(name)
        self.progress.begin(move, pod.running.created)
        try:
            self._commit(self.progress)
        except BaseException:
            self._end(move)
            raise
        self._reserved[move.workload] = pod.verdict.pod, node
        if refusal := evict(self._api, pod.running):
            self._end(move)
            self.progress.back_off(move.workload, pace.min_age)  # The dry run passed, so it would pass again.
            return refusal
        census.occupancy.add(pod.verdict.pod, node)  # Its old room is not free before it has stopped.
        del self._tried_at[move.workload]
        self._tell(
            move, "Moving", f"poolfit evicted pod {move.pod}, which was {pod.verdict.state}, to move it {_to(move)}"
        )
        return None

    def _pause(self, detour: Detour) -> bool:
        """Has the webhook pin the replacement. A user who may not do that gets one that only prefers its tier."""
        try:
            detours.pause(self._api, self._installation, detour.key, _PAUSE_SECONDS)
        except ClusterError as error:
            if error.status != 403:
                raise
            return False
        return True

    def _verify(self, move: Move, census: Census, pace: Pace) -> None:
        if pod := evicted_pod(move, census):
            move.stops_by = max(move.stops_by, pod.stops_by)
            if not pod.stops_by:
                if time.time() > move.at + _UNEVICTED_SECONDS:  # Whoever began the move stopped before the eviction.
                    self._end(move)
                return
        if (result := result_of(move, census, pace.patience, self._api)) is None:
            detour = _detour_of(move, census) if pod and not replacement_of(move, census) else None
            if detour and move.at < detour.paused_until < time.time() + _PAUSE_SECONDS / 2:
                self._pause(detour)
            return
        self._end(move)
        if result is Result.UNDECIDED:
            self._halted_until = time.time() + LIFETIME
        if trouble := TROUBLES.get(result):
            self.progress.back_off(move.workload, pace.min_age)
            self.obstacles[move.workload] = trouble
            self._tell(move, "MoveFailed", f"poolfit stops moving these pods for now: {trouble}")
        elif result is Result.MOVED:
            self._tell(move, "Moved", f"The replacement of pod {move.pod} is ready, and has gone {_to(move)}")
        self._on_end(move, result)

    def _end(self, move: Move) -> None:
        self.progress.moves.remove(move)
        self._reserved.pop(move.workload, None)

    def _tell(self, move: Move, reason: str, message: str) -> None:
        pod = Pod(PodSpec(), Metadata(move.pod, namespace=move.workload.namespace, owner_references=[move.owner]))
        self._events.tell(pod, move.uid, reason, message, warns=reason == "MoveFailed")


def _move_of(pod: Judged, destination: Destination, census: Census) -> Move:
    running, owner, tier = pod.running, owner_of(pod.verdict.pod), destination.decision.tier
    assert owner
    siblings = census.live(running.template.workload)
    newest = max(each.created for each in siblings)
    return Move(
        running.template.workload,
        owner,
        running.name,
        running.uid,
        tier.name if tier else None,
        [[list(expressions) for expressions in any_of] for any_of in destination.nodes],
        time.time(),
        (newest, [each.uid[-6:] for each in siblings if each.created == newest]),
    )


def _detour_of(move: Move, census: Census) -> Detour | None:
    return census.snapshot.detours.by_key.get((move.workload.namespace, move.owner.uid, move.tier or ""))


def _to(move: Move) -> str:
    return f"to tier {move.tier}" if move.tier else "off its former tier"
