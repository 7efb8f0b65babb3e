"""Moves the listed pods, under the user's own rights."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from webhook.cluster.api import Api, ClusterError
from webhook.cluster.dry_run import dry_run
from webhook.cluster.informer import Informer
from webhook.cluster.installation import Installation
from webhook.cluster.live import LiveCluster
from webhook.cluster.resources import NODES
from webhook.commands.move.listing import Entry
from webhook.engine.snapshot.snapshot import Scope
from webhook.engine.steps.name_tier import TIER
from webhook.engine.tiers.policy import Policy
from webhook.fleet.move.census import Census
from webhook.fleet.move.mover import NO_ROOM, Mover, Pace, Result
from webhook.fleet.move.progress import Move
from webhook.fleet.running import annotations_read_by, running_pods
from webhook.runtime.jobs import Jobs

_BLOCKED_SECONDS = 10  # With nothing under way and no node to wait for, a budget or an unready pod gets this long.


def check_webhook(api: Api, policy: Policy, namespace: str) -> None:
    """A replacement goes where the running webhook sends it, and that gets a new policy only after a minute or so."""
    container = {
        "name": "probe",
        "image": "probe",
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    security = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
    metadata = {"generateName": "poolfit-move-", "annotations": {TIER: "(a probe)"}}  # Any policy answers that.
    try:
        record, _ = dry_run(
            api, namespace, {"metadata": metadata, "spec": {"containers": [container], "securityContext": security}}
        )
    except ClusterError as error:
        if error.status is None:
            raise
        return  # The user may not create pods, or a quota refuses this one. The first replacement will tell.
    if record is None and namespace not in policy.skip_namespaces:
        raise ClusterError(
            "nothing was moved: the webhook did not answer a dry run, so it would not place the replacements"
        )
    if record and record.policy != policy.digest:
        raise ClusterError(
            f"nothing was moved: the webhook runs policy {record.policy}, and this one is {policy.digest}; "
            "apply it, and wait until the kubelet has passed it on"
        )


class Application:
    def __init__(
        self, api: Api, installation: Installation, policy: Policy, scope: Scope | None, entries: list[Entry]
    ) -> None:
        self._policy, self._scope = policy, scope
        self._entries = {entry.uid: entry for entry in entries}
        self._cluster = LiveCluster(api, installation, lambda: policy, slots=False)
        self._pods = Informer(api, running_pods(annotations_read_by(policy)))
        self._mover = Mover(api, installation, "command", self._ended)
        self._failed: set[object] = set()
        self._advanced_at = time.monotonic()

    def run(self, pace: Pace, show: Callable[[int, str], None]) -> None:
        """`show` gets the number of pods that are done, and what goes on. Placeholders go on an interrupt too."""
        stop, jobs = threading.Event(), Jobs()
        jobs.start("snapshot", lambda: self._cluster.run(stop, jobs.start))
        jobs.start("pods", lambda: self._pods.run(stop))
        try:
            while self._step(pace):
                show(sum(entry.moved is not None for entry in self._entries.values()), self._activity())
                time.sleep(0.2)
        finally:
            stop.set()
            for entry in (each for each in self._entries.values() if not each.moved):
                is_evicted = any(move.uid == entry.uid for move in self._mover.progress.moves)
                obstacle = "it was evicted, and its replacement is not ready yet" if is_evicted else None
                entry.moved = False
                entry.stays = (
                    entry.stays or obstacle or self._mover.obstacles.get(entry.workload, "its turn did not come")
                )
            with suppress(ClusterError):
                self._mover.placeholders.keep_only(())

    def _step(self, pace: Pace) -> bool:
        """Returns whether to go on."""
        mover, nodes, idle = self._mover, self._cluster.informers[NODES], time.monotonic() - self._advanced_at
        if not (self._pods.watching and nodes.watching) or self._cluster.awaited():
            if self._pods.refused or nodes.refused or idle > pace.patience:
                raise ClusterError(f"cannot follow the cluster: {self._pods.fault or nodes.fault}")
            return True
        pods = list((self._pods.known or {}).values())
        census = Census(pods, dict(nodes.known or {}), replace(self._cluster.snapshot, scope=self._scope), self._policy)
        left = [entry for entry in self._entries.values() if entry.moved is None and entry.workload not in self._failed]
        self._note_changes(left, census)
        workloads = dict.fromkeys(entry.workload for entry in self._entries.values() if entry.moved is None)
        mover.step(census, workloads, lambda pod: self._wants(pod.running.uid), pace)
        if mover.progress.moves:
            self._advanced_at = time.monotonic()
            return True
        may_come = any(text == NO_ROOM for text in mover.obstacles.values())
        is_left = any(entry.moved is None and entry.workload not in self._failed for entry in left)
        return is_left and not mover.is_halted and idle < (pace.patience if may_come else _BLOCKED_SECONDS)

    def _wants(self, uid: str) -> bool:
        return uid in self._entries and self._entries[uid].workload not in self._failed

    def _note_changes(self, left: list[Entry], census: Census) -> None:
        """A listed pod may have gone by itself, or be in place now that its siblings have moved."""
        idle = {entry.workload for entry in left} - {move.workload for move in self._mover.progress.moves}
        astray = {pod.running.uid for workload in idle for pod in census.judged(workload) if pod.is_astray}
        for entry in left:
            if (
                entry.workload in idle
                and entry.uid not in astray
                and all(pod.ready for pod in census.live(entry.workload))
            ):
                entry.moved = True

    def _ended(self, move: Move, result: Result) -> None:
        self._advanced_at = time.monotonic()
        entry = self._entries[move.uid]
        if result is Result.MOVED:
            entry.moved = True
        else:
            self._failed.add(move.workload)
            entry.stays = f"it was evicted, but {self._mover.obstacles[move.workload]}"

    def _activity(self) -> str:
        if moves := self._mover.progress.moves:
            return f"moving {moves[0].workload}" + (f" and {len(moves) - 1} more" if moves[1:] else "")
        return next((f"{workload} waits: {text}" for workload, text in self._mover.obstacles.items()), "looking")
