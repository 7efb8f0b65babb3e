"""Chooses the next pods to move, at the pace that is allowed. Each `step` does what is due, and returns."""

import time
from collections.abc import Callable, Collection
from functools import cache

from webhook.cluster.api import Api, ClusterError
from webhook.cluster.installation import Installation
from webhook.cluster.replicas import BEAT_SECONDS, Replicas
from webhook.fleet.census import Census, Judged
from webhook.fleet.move.carrier import Carrier, Scene
from webhook.fleet.move.journal import Journal
from webhook.fleet.move.placeholders import Placeholders
from webhook.fleet.move.record import Ending, Move, Phase
from webhook.fleet.move.starter import NO_ROOM, STOPPING, MoveOptions, Starter
from webhook.fleet.move.verify import failed_since
from webhook.fleet.move.waitlist import Waitlist
from webhook.fleet.objection import Objection
from webhook.fleet.owners import WorkloadName

_TRIED_A_STEP = 50
_FAILING_SECONDS = 30
FAILED_SINCE = Objection("a replacement has failed since it was ready")


class Mover:
    def __init__(self, api: Api, installation: Installation, maker: str, on_end: Callable[[Move], None]) -> None:
        self.journal, self.placeholders = Journal(api, installation), Placeholders(api, installation, maker)
        self.carrier = Carrier(api, self.journal, self.placeholders)
        self._waitlist = Waitlist(api, self.journal, self.placeholders)
        self._without_room: set[WorkloadName] = set()
        self.objections: dict[WorkloadName, Objection] = {}
        """Why each workload's next pod has not been moved."""
        self.failed_late: list[WorkloadName] = []
        """The workloads of which the last step found a replacement to have failed after its move."""
        self._api, self._installation, self._on_end = api, installation, on_end
        self._tried_at: dict[WorkloadName, float] = {}
        self._failing_since: dict[str, float] = {}

    def step(
        self,
        census: Census,
        replicas: Replicas,
        workloads: Collection[WorkloadName],
        wants: Callable[[Judged], bool],
        options: MoveOptions,
    ) -> None:
        """Read the journal first. `wants` picks among the pods of `workloads`, of which the earlier go first."""
        journal, scene = self.journal, Scene(census, replicas, options.patience, options.min_age)
        journal.claim()
        busy = {move.workload for move in journal.record.moves}  # Also those that end below, as the census is older.
        at_home = (pods[0] for name, pods in census.workloads.items() if name.namespace == self._installation.namespace)
        self.placeholders.see(at_home, [move.uid for move in journal.record.moves])
        self._tried_at = {name: at for name, at in self._tried_at.items() if name in workloads}
        self.objections = {name: each for name, each in self.objections.items() if name in workloads}
        self._heed_late_failures(scene)
        errors = self._advance_all(scene)

        now, why_hands_off, turns = time.monotonic(), cache(scene.why_hands_off), {}
        starter = Starter(self._api, self._installation, journal, self.placeholders, scene, options)
        for workload in (each for each in workloads if each not in busy and each not in self.failed_late):
            if objection := why_hands_off(workload.namespace):  # That is no try, so it goes on once this is over.
                self.objections[workload] = objection
            else:
                turns[workload] = self._turn(workload, options)
        # A Deployment can mostly be moved without a gap, and so is the better one to try a tier with.
        due = sorted(
            (name for name in turns if turns[name] <= now), key=lambda name: (turns[name], name.kind != "Deployment")
        )
        for workload in due[:_TRIED_A_STEP]:
            if len(self.under_way(options)) >= options.at_once or time.monotonic() > now + BEAT_SECONDS:
                break
            self._tried_at[workload] = now
            self.objections.pop(workload, None)
            self._without_room.discard(workload)
            if (objection := starter.start(workload, wants)) is NO_ROOM:
                self._without_room.add(workload)
            elif objection:
                self.objections[workload] = objection
        unpaused = dict.fromkeys(name for name in workloads if not why_hands_off(name.namespace))
        self._without_room &= unpaused.keys() - busy
        self._waitlist.renew(census, unpaused, self._without_room, wants, options)
        self.objections |= {name: self._waitlist.refusals.get(name, NO_ROOM) for name in self._without_room}
        self.placeholders.keep_only([*(move.uid for move in journal.record.moves), *self._waitlist.keys()])
        if errors:
            raise errors[0]

    def under_way(self, options: MoveOptions) -> list[Move]:
        """Returns the moves that take a place. One that is settling takes none, and nor does one that is stalled."""
        moves = (move for move in self.journal.record.moves if not move.is_stalled(options.patience))
        return [move for move in moves if not (move.phase is Phase.BEGUN and move.ready and move.settle)]

    def _heed_late_failures(self, scene: Scene) -> None:
        record = self.journal.record
        failed = failed_since(record, scene.census)
        for workload in failed:
            record.note_failure(record.history(workload).road, scene.min_age, is_late=True)
            record.back_off(workload, scene.min_age)
            for move in (each for each in self.journal.own if each.workload == workload):
                self.carrier.call_off(move, FAILED_SINCE.text)
        self.journal.write()
        self.failed_late = failed
        self.objections |= dict.fromkeys(failed, FAILED_SINCE)

    def _advance_all(self, scene: Scene) -> list[ClusterError]:
        """A call that fails in one namespace must not keep the other moves from being started, finished or undone."""
        errors, earlier, self._failing_since = [], self._failing_since, {}
        for move in self.journal.own:
            try:
                if self.carrier.advance(move, scene):
                    if move.cause:
                        passes = move.phase is not Phase.BEGUN and move.ending is Ending.CALLED_OFF
                        self.objections[move.workload] = Objection(move.cause, passes)
                    else:
                        self._tried_at.pop(move.workload, None)
                    self._on_end(move)
            except ClusterError as error:
                if error.status == 409:
                    raise
                errors.append(error)
                since = self._failing_since[move.id] = earlier.get(move.id, time.time())
                is_refusal = error.status is not None and error.status < 500  # That would only be repeated.
                if is_refusal or time.time() > since + _FAILING_SECONDS:
                    self.carrier.call_off(move, str(error))
                    self.journal.write()
        return errors

    def _turn(self, workload: WorkloadName, options: MoveOptions) -> float:
        """Returns when to look at the workload next. That is sooner between its moves, and once it has a node."""
        is_near = self.objections.get(workload) is STOPPING or self._waitlist.has_node(workload)
        tried_at = self._tried_at.get(workload)
        return 0 if tried_at is None else tried_at + (min(options.retry, 1) if is_near else options.retry)
