"""Moves the listed pods, under the user's own rights."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from webhook.cluster.api import Api, ClusterError
from webhook.cluster.dry_run import PROBE, dry_run
from webhook.cluster.informer import Informer
from webhook.cluster.installation import Installation
from webhook.cluster.live import LiveCluster
from webhook.cluster.resources import NODES
from webhook.commands.move.listing import Entry, Listing, list_moves
from webhook.engine.tiers.policy import Policy
from webhook.fleet.move.census import Census
from webhook.fleet.move.evict import NOT_READY, why_not_whole
from webhook.fleet.move.lease import announce
from webhook.fleet.move.mover import NO_ROOM, Mover, Pace
from webhook.fleet.move.placeholders import Placeholders
from webhook.fleet.move.progress import Move, Progress
from webhook.fleet.move.verify import TROUBLES, Result
from webhook.fleet.running import annotations_read_by, running_pods
from webhook.policy.faults import PolicyError
from webhook.runtime.jobs import Jobs

_BLOCKED_SECONDS = 10  # How long to wait for what does not pass by itself, such as a budget or a missing right.


class WebhookError(Exception):
    """The webhook would not place a replacement as the listing says."""


def check_webhook(api: Api, installation: Installation, policy: Policy, namespace: str) -> None:
    """A replacement goes where the running webhook sends it, and that gets a new policy only after a minute or so."""
    try:
        record, _ = dry_run(api, namespace, PROBE)
    except ClusterError as error:
        if error.status is None:
            raise
        # The user may not create pods, or a quota refuses this one. If the webhook lags, a replacement will tell.
        with suppress(ClusterError, PolicyError):
            if (installed := installation.policy(api)) and installed.policy.digest != policy.digest:
                raise WebhookError(f"ConfigMap {installation.config_map} holds another policy than this one") from None
        return
    if record is None and namespace not in policy.skip_namespaces:
        raise WebhookError("the webhook did not answer a dry run, so it would not place the replacements")
    if record and record.policy != policy.digest:
        raise WebhookError(
            f"the webhook runs policy {record.policy}, and this one is {policy.digest}; "
            "apply it, and wait until the kubelet has passed it on"
        )


class Application:
    def __init__(self, api: Api, installation: Installation, census: Census, listing: Listing) -> None:
        """`listing` was made from `census`, and is kept up to date."""
        self._api, self._policy, self._scope, self._listing = api, census.policy, census.snapshot.scope, listing
        self._installation, self._announces = installation, census.policy.move_back is not None
        workloads = {entry.workload for entry in listing.to_move}
        self._consented = {pod.uid for workload in workloads for pod in census.live(workload)}
        """No other pod is evicted, so a run ends whatever becomes of the replacements."""
        self._cluster = LiveCluster(api, installation, lambda: self._policy, slots=False)
        self._pods = Informer(api, running_pods(annotations_read_by(self._policy)))
        placeholders = Placeholders(api, installation, "command", workloads)
        self._mover = Mover(api, installation, placeholders, self._ended, self._before_eviction)
        self._advanced_at = self._blocked_since = time.monotonic()
        self._failing_since: float | None = None

    def run(self, pace: Pace, show: Callable[[str], None]) -> None:
        """`show` is told what goes on. Placeholders are removed at the end, also after an interrupt."""
        stop, jobs = threading.Event(), Jobs()
        jobs.start("snapshot", lambda: self._cluster.run(stop, jobs.start))
        jobs.start("pods", lambda: self._pods.run(stop))
        try:
            while activity := self._attempt(pace):
                show(activity)
                time.sleep(0.2)
        except WebhookError as error:
            self._listing.notes.append(f"Stopped: {error}.")
        finally:
            stop.set()
            evicted = {move.uid for move in self._mover.progress.moves}
            for entry in self._left():
                obstacle = self._mover.obstacles.get(entry.workload, "its turn did not come")
                entry.fail("it was evicted, and its replacement is not ready yet" if entry.uid in evicted else obstacle)
            with suppress(ClusterError):
                self._mover.placeholders.keep_only(())

    def _left(self) -> list[Entry]:
        return [entry for entry in self._listing.to_move if entry.moved is None]

    def _attempt(self, pace: Pace) -> str | None:
        """Returns what goes on, or None at the end. An API server that restarts is waited for."""
        try:
            activity = self._step(pace)
        except ClusterError as error:
            now = time.monotonic()
            self._failing_since = self._failing_since or now
            # A starting API server refuses everyone for a moment, so even a refusal is tried again.
            if now < self._failing_since + max(_BLOCKED_SECONDS, 0 if error.status == 403 else pace.patience):
                return f"trying again: {error}"
            self._listing.notes.append(f"Stopped: {error}")
            return None
        self._failing_since = None
        return activity

    def _step(self, pace: Pace) -> str | None:
        mover, nodes = self._mover, self._cluster.informers[NODES]
        if not (self._pods.watching and nodes.watching) or self._cluster.awaited():
            self._advanced_at = time.monotonic()
            if fault := self._pods.fault or nodes.fault:
                status = 403 if self._pods.refused or nodes.refused else None
                raise ClusterError(f"cannot follow the cluster: {fault}", status)
            return "reading the cluster"
        pods = list((self._pods.known or {}).values())
        census = Census(pods, dict(nodes.known or {}), replace(self._cluster.snapshot, scope=self._scope), self._policy)
        self._note_changes(census)
        left = self._left()
        uids, workloads = {entry.uid for entry in left}, dict.fromkeys(entry.workload for entry in left)
        mover.step(census, workloads, lambda pod: pod.running.uid in uids, pace)
        if moves := mover.progress.moves:
            self._advanced_at = time.monotonic()
            return f"moving {moves[0].workload}" + (f" and {len(moves) - 1} more" if moves[1:] else "")
        if {NO_ROOM, NOT_READY}.isdisjoint(mover.obstacles.values()):
            has_time = time.monotonic() < max(self._advanced_at, self._blocked_since) + _BLOCKED_SECONDS
        else:
            self._blocked_since = time.monotonic()
            has_time = time.monotonic() < self._advanced_at + pace.patience
        if self._left() and has_time and not mover.is_halted:
            return next((f"{workload} waits: {text}" for workload, text in mover.obstacles.items()), "looking")
        return "looking" if self._list_again(census) and not mover.is_halted else None

    def _note_changes(self, census: Census) -> None:
        """A listed pod may have gone by itself, or be in place now that its siblings have moved."""
        left, busy = self._left(), {move.workload for move in self._mover.progress.moves}
        whole = {name for name in {each.workload for each in left} - busy if not why_not_whole(name, census)}
        astray = {pod.running.uid for workload in whole for pod in census.judged(workload) if pod.is_astray}
        for entry in left:
            if entry.workload in whole and entry.uid not in astray:
                self._listing.entries.remove(entry)

    def _list_again(self, census: Census) -> bool:
        """Makes the listing say what is left now, and returns whether that has added pods to move.

        Pods may have come or gone meanwhile. In a split, a move can also make it a sibling's turn.
        """
        listing = self._listing
        fresh = list_moves(census, listing.selection, [])
        listing.entries, listing.going_with_nodes = listing.to_move, fresh.going_with_nodes
        known = {entry.uid for entry in listing.entries}
        failed = {entry.workload for entry in listing.entries if entry.moved is False}
        added = [entry for entry in fresh.entries if entry.uid not in known]
        for entry in added:
            if entry.stays is None and (entry.uid not in self._consented or entry.workload in failed):
                entry.fail("it was not on the list when the move began")
        listing.entries += added
        if has_more := any(entry.stays is None for entry in added):
            self._advanced_at = time.monotonic()
        return has_more

    def _before_eviction(self, progress: Progress) -> None:
        """The webhook may have gone down or got another policy since the last eviction."""
        check_webhook(self._api, self._installation, self._policy, progress.moves[-1].workload.namespace)
        if self._announces:
            self._announce(progress.moves[-1])

    def _announce(self, move: Move) -> None:
        try:
            announce(self._api, self._installation, move)
        except ClusterError as error:
            if error.status != 403:
                raise
            self._announces = False
            self._listing.notes.append(f"The controller was not told to stand back, and may move pods too: {error}")

    def _ended(self, move: Move, result: Result) -> None:
        self._advanced_at, trouble = time.monotonic(), TROUBLES.get(result)
        for entry in (each for each in self._left() if each.workload == move.workload):
            if trouble:
                entry.fail(f"it was evicted, but {trouble}" if entry.uid == move.uid else trouble)
            elif entry.uid == move.uid:
                entry.moved, entry.tier = True, move.tier
