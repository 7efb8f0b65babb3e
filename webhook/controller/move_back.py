"""Moves back the pods that overflowed or took a detour, and mends splits that drifted."""

import logging
import threading
import time
from collections import Counter
from functools import partial

from webhook.cluster.api import Api, ClusterError
from webhook.cluster.informer import Informer
from webhook.cluster.installation import Installation
from webhook.cluster.resources import NODES
from webhook.controller.leader import Leader
from webhook.controller.metrics import ControllerMetrics, label_of
from webhook.controller.outage import Outage
from webhook.controller.policy_lag import PolicyLag
from webhook.controller.view import ClusterView
from webhook.engine.tiers.move_back import MoveBack
from webhook.engine.tiers.policy import Policy
from webhook.fleet.move.census import Census, Judged
from webhook.fleet.move.mover import Mover, Pace
from webhook.fleet.move.placeholders import Placeholders
from webhook.fleet.move.progress import Move
from webhook.fleet.move.verify import Result
from webhook.fleet.owners import WorkloadName
from webhook.fleet.running import Running, annotations_read_by, running_pods
from webhook.fleet.verdict import State
from webhook.runtime.jobs import Jobs
from webhook.runtime.reload import LivePolicy

log = logging.getLogger(__name__)

_RETRY_SECONDS = 10
_IDLE_SECONDS = 30  # With nothing to move, there is only a crashed command's placeholder to look for.
_REST = 15  # After a look at all pods, the thread rests this many times as long.
_OFF = MoveBack(1, 0)


class MovingBack:
    def __init__(
        self, api: Api, installation: Installation, view: ClusterView, policy: LivePolicy, metrics: ControllerMetrics
    ) -> None:
        self._api, self._view, self._policy, self._metrics = api, view, policy, metrics
        self._leader = Leader(api, installation)
        placeholders = Placeholders(api, installation, "controller")
        self._mover = Mover(api, installation, placeholders, self._count, self._leader.commit)
        self._pods: Informer[Running] | None = None
        self._next_look = 0.0
        self._is_held = False
        self._lag = PolicyLag()
        self._astray: dict[WorkloadName, None] = {}
        """The workloads with a pod to move, those under their floor first."""

    def survey(self, jobs: Jobs, stop: threading.Event) -> None:
        """Follows all pods, and judges them again and again."""
        keys, following, pause = None, threading.Event(), 0.0
        while not stop.wait(max(pause, 1)):
            if keys != (keys := annotations_read_by(self._policy.current)):  # Pods are kept without other annotations.
                following.set()
                following, self._pods = threading.Event(), Informer(self._api, running_pods(keys))
                jobs.start("running pods", partial(self._pods.run, following))
            started = time.thread_time()
            if census := self._census(self._policy.current):
                self._judge_all(census)
            pause = (time.thread_time() - started) * _REST
        following.set()

    def move(self, stop: threading.Event) -> None:
        pause, complaint = 0.0, None
        while not stop.wait(min(max(pause, 0.25), 2)):
            started = time.thread_time()
            try:
                self._step()
                complaint, pause = None, (time.thread_time() - started) * _REST
            except ClusterError as error:
                if error.status != 409 and complaint != str(error):  # A conflict means that another mover was first.
                    log.error("cannot move pods back, and will try again: %s", error)
                complaint, pause = str(error), 2
            except Exception as error:  # One odd workload must not end the process, which also rescues pods.
                if complaint != repr(error):
                    log.exception("a step of moving pods back failed because of this bug; please report it")
                complaint, pause = repr(error), 2

    def _census(self, policy: Policy) -> Census | None:
        pods, nodes = self._pods, self._view.cluster.informers[NODES]
        if not (pods and pods.watching and nodes.watching and self._view.sees_all):
            return None
        return Census(list((pods.known or {}).values()), dict(nodes.known or {}), self._view.snapshot(), policy)

    def _judge_all(self, census: Census) -> None:
        counts, astray, outage = Counter[tuple[str, str]](), {}, Outage()
        for workload in census.workloads:
            try:
                pods = census.judged(workload)
            except Exception:
                log.exception("%s is passed over because of this bug; please report it", workload)
                continue
            counts.update(
                (label_of(tier) if (tier := pod.verdict.decision.tier) else "", pod.verdict.state) for pod in pods
            )
            for pod in pods:
                outage.see(pod)
            if movable := [pod for pod in pods if goes_back(pod) and not census.why_it_stays(pod)]:
                astray[workload] = any(pod.is_under_floor for pod in movable)
        self._metrics.counts["running_pods"] = counts
        is_held = bool(astray) and time.time() < outage.end
        if is_held and not self._is_held:
            log.warning("no pod is moved back for now: the newest pods have no decision, so the webhook may be down")
        self._is_held = is_held
        self._astray = {} if is_held else dict.fromkeys(sorted(astray, key=lambda workload: not astray[workload]))

    def _step(self) -> None:
        mover, policy = self._mover, self._policy.current
        self._lag.see(policy)
        if not (self._pods and self._pods.watching and self._view.sees_all):
            return
        mover.progress = self._leader.keep_up(mover.progress)
        workloads = self._astray if self._may_start(policy.move_back) else {}
        is_busy = workloads or mover.progress.moves or mover.placeholders.own or time.monotonic() >= self._next_look
        if self._leader.leads and is_busy and (census := self._census(policy)):
            self._next_look = time.monotonic() + _IDLE_SECONDS
            at_once, min_age, _ = policy.move_back or _OFF
            earlier = dict(mover.obstacles)
            mover.step(census, workloads, goes_back, Pace(at_once, min_age, retry=_RETRY_SECONDS))
            for workload, obstacle in mover.obstacles.items() - earlier.items():
                log.info("%s is not moved back for now: %s", workload, obstacle)
        self._metrics.counts["placeholders"] = {(): len(mover.placeholders.own) if self._leader.leads else 0}

    def _may_start(self, settings: MoveBack | None) -> bool:
        if settings is None or self._leader.stands_back or not settings.is_open_at(time.time()):
            return False
        return time.time() >= self._lag.end(settings.min_age)

    def _count(self, move: Move, result: Result) -> None:
        self._metrics.moves.labels(label_of(self._policy.current.tier(move.tier or "")), result).inc()
        log.info("move of pod %s/%s to tier %s: %s", move.workload.namespace, move.pod, move.tier, result)


def goes_back(pod: Judged) -> bool:
    """A pod that the policy has given another tier stays: a person previews that, and runs `poolfit move`."""
    verdict = pod.verdict
    if verdict.state is State.OFF_SPLIT:
        return bool(verdict.balance and verdict.balance.drifted)
    location = verdict.location
    was_free_to_leave = bool(location.added.node_affinity.preferred) and location.tier == verdict.target.record.tier
    return was_free_to_leave and verdict.state in (State.OVERFLOWED, State.DETOURED)
