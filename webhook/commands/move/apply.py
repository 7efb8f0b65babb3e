"""Moves the listed pods under the user's own rights, and finishes or undoes what an earlier run has left."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from webhook.cluster.api import Api, ClusterError
from webhook.cluster.installation import Installation
from webhook.cluster.live import LiveCluster
from webhook.cluster.replicas import LIVE_SECONDS
from webhook.commands.move.listing import Entry, Listing, list_moves
from webhook.engine.tiers.owners import owner_of
from webhook.fleet.census import Census
from webhook.fleet.live_census import LiveCensus
from webhook.fleet.move.carrier import BRAKED, Scene
from webhook.fleet.move.evict import why_not_whole
from webhook.fleet.move.mover import FAILED_SINCE, Mover
from webhook.fleet.move.record import Ending, Move, Phase
from webhook.fleet.move.release import forgotten_among, give_back_all
from webhook.fleet.move.slots import give_slots
from webhook.fleet.move.starter import MoveOptions, road_to
from webhook.fleet.running import decoded
from webhook.runtime.jobs import Jobs

_REFUSED_SECONDS = 10  # A starting API server refuses everyone for a moment, so even a refusal is tried again.


class Application:
    def __init__(
        self, api: Api, installation: Installation, census: Census, listing: Listing, options: MoveOptions
    ) -> None:
        """`listing` was made from `census`, and is kept up to date."""
        self._api, self._policy, self._scope, self._listing = api, census.policy, census.snapshot.scope, listing
        self._options = options
        self._cluster = LiveCluster(api, installation, lambda: self._policy, admits=False)
        self._live = LiveCensus(api, self._cluster, self._policy)
        self._mover = Mover(api, installation, "command", self._ended)
        self._consented = {pod.uid for entry in listing.entries for pod in census.workloads[entry.workload]}
        """No other pod is moved, so a run ends whatever becomes of the replacements."""
        self._inherited: dict[str, float] | None = None
        """The moves that were under way at the start, with their claims. One that runs out falls to this run."""
        self._advanced_at = time.monotonic()
        self._failing_since: float | None = None
        self._is_stopping = False

    def run(self, show: Callable[[str], None]) -> None:
        """`show` is told what goes on. Whatever ends the run, its moves are undone and its placeholders removed."""
        stop, jobs = threading.Event(), Jobs()
        jobs.start("snapshot", lambda: self._cluster.run(stop, jobs.start))
        self._live.start(jobs.start, stop)
        try:
            while activity := self._attempt():
                show(activity)
                time.sleep(0.2)
        finally:
            self._leave()
            stop.set()

    def _left(self) -> list[Entry]:
        return [entry for entry in self._listing.to_move if entry.moved is None]

    def _attempt(self) -> str | None:
        """Returns what goes on, or None at the end. An API server that restarts is waited for."""
        try:
            activity = self._step()
        except ClusterError as error:
            now = time.monotonic()
            self._failing_since = self._failing_since or now
            if now < self._failing_since + max(_REFUSED_SECONDS, 0 if error.status == 403 else self._options.patience):
                return "taking turns with another mover" if error.status == 409 else f"trying again: {error}"
            self._listing.notes.append(f"Stopped: {error}")
            return None
        self._failing_since = None
        return activity

    def _census(self) -> Census:
        return self._live.take(replace(self._cluster.snapshot, scope=self._scope), self._policy)

    def _step(self) -> str | None:
        if not self._live.is_current:
            self._advanced_at = time.monotonic()
            if failing := next((each for each in self._live.needed if each.fault), None):
                raise ClusterError(f"cannot follow the cluster: {failing.fault}", 403 if failing.refused else None)
            return "reading the cluster"
        census, mover, journal, options = self._census(), self._mover, self._mover.journal, self._options
        journal.read()
        if self._inherited is None:
            self._begin()
        released = [pod for pods in census.workloads.values() for pod in pods if pod.template.is_released]
        journal.claim()
        serving = (f"{pod.namespace}/{pod.name}" for pod in released if not pod.is_stopping)
        give_back_all(self._api, forgotten_among(serving, journal.record))
        self._drop_what_is_in_place(census)
        has_time = not self._is_stopping and time.monotonic() < self._advanced_at + options.patience
        left = self._left() if has_time else []
        uids, workloads = {entry.uid for entry in left}, dict.fromkeys(entry.workload for entry in left)
        earlier = dict(mover.objections)
        mover.step(census, self._cluster.replicas, workloads, lambda pod: pod.running.uid in uids, options)
        if not has_time:
            mover.objections = earlier | mover.objections
        self._heed_objections()
        if own := [move for move in journal.own if not move.is_stalled(options.patience)]:
            if any(move.phase is Phase.BEGUN for move in own):
                self._advanced_at = time.monotonic()
            return f"moving {own[0].workload}" + (f" and {len(own) - 1} more" if own[1:] else "")
        if any((self._inherited or {}).get(move.id) == move.until for move in journal.record.moves):
            self._advanced_at = time.monotonic()
            return "waiting to see whether an earlier move is still under way"
        if has_time and self._left():
            return next((f"{workload} waits: {text}" for workload, text in mover.objections.items()), "looking")
        return "looking" if self._list_again(census) else None

    def _begin(self) -> None:
        """A person who runs the command wants another try, so back-offs and brakes begin anew."""
        record, listing = self._mover.journal.record, self._listing
        for entry in listing.to_move:
            record.histories.pop(str(entry.workload), None)
        for road in self._roads():
            record.brakes.pop(road, None)
            record.shortages.pop(road, None)
        self._mover.journal.write()
        give_slots(self._api, listing.slotted, self._policy.digest)
        self._inherited = {move.id: move.until for move in record.moves}

    def _roads(self) -> set[str]:
        names = {entry.tier for entry in self._listing.to_move}
        return {road_to(self._policy.tier(name) if name else None, self._policy) for name in names}

    def _heed_objections(self) -> None:
        record = self._mover.journal.record
        is_braked = any(record.brake(road).is_on for road in self._roads())
        disagreement = self._cluster.replicas.disagreement(self._policy.digest)
        if not self._is_stopping and (cause := BRAKED if is_braked else disagreement):
            self._listing.notes.append(f"Stopped: {cause}.")
            self._is_stopping = True
        for move in self._mover.journal.own if disagreement else ():
            self._mover.carrier.call_off(move, disagreement or "")
        self._mover.journal.write()
        for entry in (
            each for each in self._listing.to_move if each.moved and each.workload in self._mover.failed_late
        ):
            entry.fail(f"it was evicted, but {FAILED_SINCE}")
        for entry in self._left():
            objection = self._mover.objections.get(entry.workload)
            if (objection and not objection.passes) or time.time() < record.history(entry.workload).not_before:
                entry.fail(objection.text if objection else "another move of its workload has just failed")

    def _drop_what_is_in_place(self, census: Census) -> None:
        """A listed pod may have gone by itself, or have been moved by another."""
        left, busy = self._left(), {move.workload for move in self._mover.journal.record.moves}
        whole = {name for name in {each.workload for each in left} - busy if not why_not_whole(name, census)}
        astray = {pod.running.uid for name in whole for pod in census.judged(name, exact=True) if pod.is_astray}
        astray |= {
            pod.uid
            for name in whole
            for pod in census.workloads.get(name, ())
            if pod.template.is_released and not pod.is_stopping
        }
        for entry in left:
            if entry.workload in whole and entry.uid not in astray:
                self._listing.entries.remove(entry)

    def _list_again(self, census: Census) -> bool:
        """Makes the listing say what is left now, and returns whether that has added pods to move.

        Pods may have come or gone meanwhile, and one that an earlier run had released may have been given back.
        """
        listing = self._listing
        if self._is_catching_up(census):
            return True
        fresh = list_moves(self._api, census, listing.selection, [])
        listing.entries, listing.going_with_nodes = listing.to_move, fresh.going_with_nodes
        known = {entry.uid for entry in listing.entries}
        failed = {entry.workload for entry in listing.entries if not entry.moved}
        added = [entry for entry in fresh.entries if entry.uid not in known]
        for entry in added:
            if entry.stays is None and (entry.uid not in self._consented or entry.workload in failed):
                entry.fail("it was not on the list when the move began")
        listing.entries += added
        if has_more := not self._is_stopping and any(entry.stays is None for entry in added):
            self._advanced_at = time.monotonic()
        return has_more

    def _is_catching_up(self, census: Census) -> bool:
        """Whether the watch has yet to show that a pod was evicted, or given back and adopted."""
        own = self._consented.difference(move.uid for move in self._mover.journal.record.moves)
        pods = (pod for pods in census.workloads.values() for pod in pods if pod.uid in own and not pod.is_stopping)
        owners = (owner_of(decoded(pod.template).given) for pod in pods)
        is_behind = any(owner and owner.controller is False for owner in owners)
        return is_behind and time.monotonic() < self._advanced_at + LIVE_SECONDS

    def _ended(self, move: Move) -> None:
        has_begun = move.phase is Phase.BEGUN
        if has_begun or move.ending is not Ending.CALLED_OFF:
            self._advanced_at = time.monotonic()
        own = next((entry for entry in self._left() if entry.uid == move.uid), None)
        if own and move.ending is Ending.MOVED:
            own.moved, own.tier, own.gap = True, move.tier, None if move.surges else own.gap
        elif own and has_begun and not move.surges:
            own.fail(f"it was evicted, but {move.cause}")
        elif own and (has_begun or move.ending is not Ending.CALLED_OFF):
            own.fail(move.cause)

    def _leave(self) -> None:
        mover, journal = self._mover, self._mover.journal
        for _ in range(5):  # Another mover may write in between.
            with suppress(ClusterError):
                if self._inherited is not None:
                    journal.read()
                    scene = Scene(self._census(), self._cluster.replicas, self._options.patience, 0)
                    for move in journal.own:
                        mover.carrier.call_off(move, "the command was stopped")
                        if move.ending and mover.carrier.advance(move, scene):
                            self._ended(move)
                    for move in journal.own:
                        move.until = 0  # Any other may go on with it at once.
                    journal.write()
                    mover.placeholders.keep_only(move.uid for move in journal.record.moves)
                break
        evicted = {move.uid for move in journal.record.moves if move.phase is Phase.BEGUN and not move.surges}
        for entry in self._left():
            objection = str(mover.objections.get(entry.workload, "its turn did not come"))
            entry.fail("it was evicted, and its replacement has not settled yet" if entry.uid in evicted else objection)
