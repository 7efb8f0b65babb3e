"""Moves back the pods that overflowed or took a detour, and mends splits that drifted."""

import logging
import threading
import time
from collections import Counter

from webhook.cluster.api import Api, ClusterError
from webhook.cluster.complaints import Complaints
from webhook.cluster.installation import Installation
from webhook.controller.metrics import ControllerMetrics, label_of
from webhook.controller.view import ClusterView
from webhook.engine.tiers.move_back import MoveBack
from webhook.fleet.census import Census, Judged
from webhook.fleet.live_census import LiveCensus
from webhook.fleet.move.mover import Mover
from webhook.fleet.move.prospect import Consent, why_it_stays
from webhook.fleet.move.record import Ending, Move, Phase
from webhook.fleet.move.starter import MoveOptions, road_to
from webhook.fleet.owners import WorkloadName
from webhook.fleet.running import annotations_read_by
from webhook.fleet.verdict import State
from webhook.runtime.jobs import Jobs
from webhook.runtime.reload import LivePolicy

log = logging.getLogger(__name__)

_RETRY_SECONDS = 10
_IDLE_SECONDS = 30  # With nothing to move, there is only a crashed command's placeholder to look for.
_REST = 15  # After a look at all pods, the thread rests this many times as long.


class MovingBack:
    def __init__(
        self, api: Api, installation: Installation, view: ClusterView, policy: LivePolicy, metrics: ControllerMetrics
    ) -> None:
        self._api, self._view, self._policy, self._metrics = api, view, policy, metrics
        self._mover = Mover(api, installation, "controller", self._count)
        self._live: LiveCensus | None = None
        self._next_look = 0.0
        self.is_able = False
        """Whether the policy has `moveBack`, and the controller has shown that it has the rights for that."""
        self._astray: dict[WorkloadName, None] = {}
        """The workloads with a pod to move, those under their floor first."""

    def survey(self, jobs: Jobs, stop: threading.Event) -> None:
        """Follows all pods, and judges them again and again."""
        following, pause = threading.Event(), 0.0
        while not stop.wait(max(pause, 1)):
            if self._live is None or self._live.annotations != annotations_read_by(self._policy.current):
                following.set()
                following = threading.Event()
                self._live = LiveCensus(self._api, self._view.cluster, self._policy.current)
                self._live.start(jobs.start, following)
            started = time.thread_time()
            if census := self._census():
                self._judge_all(census)
            pause = (time.thread_time() - started) * _REST
        following.set()

    def move(self, stop: threading.Event) -> None:
        pause, complaints = 0.0, Complaints()
        while not stop.wait(min(max(pause, 0.25), 2)):
            started = time.thread_time()
            try:
                is_busy = self._step()
                pause = (time.thread_time() - started) * _REST if is_busy else 1
            except ClusterError as error:
                pause = 0 if error.status == 409 else 2  # A conflict means that another mover was first.
                if pause and complaints.is_due(str(error)):
                    log.error("cannot move pods back, and will try again: %s", error)
            except Exception as error:  # One odd workload must not end the process, which also rescues pods.
                pause = 2
                if complaints.is_due(repr(error)):
                    log.exception("a step of moving pods back failed because of this bug; please report it")

    def _census(self) -> Census | None:
        live = self._current()
        return live.take(self._view.snapshot(), self._policy.current) if live else None

    def _current(self) -> LiveCensus | None:
        return live if (live := self._live) and live.is_current and self._view.sees_all else None

    def _judge_all(self, census: Census) -> None:
        counts, astray, consent = Counter[tuple[str, str]](), {}, _options(census.policy.move_back).consent
        for workload in census.workloads:
            try:
                pods = [pod for pod in census.judged(workload) if pod.running.node]
            except Exception:
                log.exception("%s is passed over because of this bug; please report it", workload)
                continue
            counts.update(
                (label_of(tier) if (tier := pod.verdict.decision.tier) else "", pod.verdict.state) for pod in pods
            )
            if movable := [pod for pod in pods if goes_back(pod) and not why_it_stays(pod, census, consent)]:
                astray[workload] = any(pod.is_under_floor for pod in movable)
        self._metrics.counts["running_pods"] = counts
        self._astray = dict.fromkeys(sorted(astray, key=lambda workload: not astray[workload]))

    def _step(self) -> bool:
        """Returns whether there is work. Once `moveBack` is gone, the moves under way are still brought to an end."""
        mover, journal, settings = self._mover, self._mover.journal, self._policy.current.move_back
        if not self._current():
            return False
        journal.read()
        leads = journal.leads()
        self.is_able = settings is not None and leads
        if leads:
            policy, short = self._policy.current, self._view.cluster.snapshot.short
            journal.record.note_shortages({road_to(policy.tier(name), policy): since for name, since in short.items()})
            journal.write()
        workloads = self._astray if leads and settings and settings.is_open_at(time.time()) else {}
        is_busy = bool(journal.own or (leads and (workloads or journal.record.moves or mover.placeholders.own)))
        if (is_busy or (leads and time.monotonic() >= self._next_look)) and (census := self._census()):
            self._next_look, earlier = time.monotonic() + _IDLE_SECONDS, dict(mover.objections)
            mover.step(census, self._view.cluster.replicas, workloads, goes_back, _options(settings))
            for workload, objection in mover.objections.items() - earlier.items():
                log.info("%s is not moved back for now: %s", workload, objection)
        braked = (road.partition(" ")[0] for road, brake in journal.record.brakes.items() if brake.is_on)
        self._metrics.counts["braked_tiers"] = {(label_of(self._policy.current.tier(name)),): 1 for name in braked}
        self._metrics.counts["placeholders"] = {(): len(mover.placeholders.own) if leads else 0}
        return is_busy

    def _count(self, move: Move) -> None:
        if move.phase is Phase.BEGUN or move.ending is not Ending.CALLED_OFF:
            self._metrics.moves.labels(label_of(self._policy.current.tier(move.tier or "")), move.ending).inc()
            result = move.cause or move.ending
            log.info("move of pod %s/%s to tier %s: %s", move.workload.namespace, move.pod, move.tier, result)


def _options(settings: MoveBack | None) -> MoveOptions:
    at_once, min_age, settle, include_single, _ = settings or MoveBack(1, 0, 0)
    return MoveOptions(at_once, settle, min_age, retry=_RETRY_SECONDS, consent=Consent(include_single))


def goes_back(pod: Judged) -> bool:
    """A pod that the policy has given another tier or split stays: a person previews that, and runs `poolfit move`."""
    (state, _, location, target, decision, balance), now = pod.verdict, pod.verdict.target.record
    home = decision.kept_off.tier.name if decision.kept_off else now.tier
    was_kept_off = home is not None and location.kept_off == home and location.split in (None, now.split)
    was_free_to_leave = bool(location.added.node_affinity.preferred) and location.tier == home
    if target.kept_off:
        return state is State.KEPT_OFF and decision.kept_off is not None and (was_kept_off or was_free_to_leave)
    if was_kept_off:
        return pod.is_astray
    if state is State.OFF_SPLIT:
        return bool(balance and balance.drifted) and location.split == now.split
    return was_free_to_leave and state in (State.OVERFLOWED, State.DETOURED)
