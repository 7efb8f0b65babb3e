"""Carries one move through its phases, and undoes it if it fails. Each act is written down first."""

import time
from typing import NamedTuple

import msgspec

from webhook.cluster.api import Api, Object
from webhook.cluster.events import Events
from webhook.cluster.replicas import LIVE_SECONDS, Replicas
from webhook.cluster.resources import PODS
from webhook.engine.pod import Metadata, Pod, PodSpec
from webhook.engine.record.record import record_of
from webhook.engine.snapshot.snapshot import Help
from webhook.engine.tiers.marks import mark_on
from webhook.engine.tiers.slots import ordinal_of
from webhook.fleet.census import Census
from webhook.fleet.move.evict import CHANGED, ROLLING_OUT, evict, why_not_whole, why_owner_disagrees
from webhook.fleet.move.journal import Journal
from webhook.fleet.move.placeholders import Placeholders
from webhook.fleet.move.record import Ending, Move, Phase
from webhook.fleet.move.release import give_back, release
from webhook.fleet.move.verify import (
    BINDING_SECONDS,
    Upshot,
    fault_of,
    has_settled,
    newcomers,
    old_pod,
    replacement_of,
    unsteadiness_of,
)
from webhook.fleet.objection import Objection
from webhook.fleet.owners import MOVING
from webhook.fleet.rehearse import rehearse
from webhook.fleet.replacing import read_owner, why_not_at_once
from webhook.fleet.running import Running, decoded

PAUSED = Objection("poolfit is paused")
BRAKED = Objection("two moves to its tier have failed in a row")
OTHER_POLICY = Objection("the policy has changed")
_ROOM_TAKEN = Objection("the room for it was taken")
_DONE = Upshot(Ending.MOVED, "")


class Scene(NamedTuple):
    census: Census
    replicas: Replicas
    patience: int
    """Seconds for a replacement to come, and as many for it to become ready."""
    min_age: int

    def why_hands_off(self, namespace: str) -> Objection | None:
        """Says why no pod of the namespace may be taken away now."""
        if self.census.snapshot.help_in(namespace) is Help.PAUSED:
            return PAUSED
        disagreement = self.replicas.disagreement(self.census.policy.digest)
        return Objection(disagreement, True) if disagreement else None


class Carrier:
    def __init__(self, api: Api, journal: Journal, placeholders: Placeholders) -> None:
        self._api, self._journal, self._placeholders = api, journal, placeholders
        self._events = Events(api, f"poolfit-{placeholders.maker}")

    def advance(self, move: Move, scene: Scene) -> bool:
        """Returns whether the move has ended, and has left the record."""
        if move.ending is None:
            step = {Phase.RESERVING: self._reserve, Phase.ANNOUNCED: self._begin, Phase.BEGUN: self._follow}[move.phase]
            if upshot := self._interruption(move, scene) or step(move, scene):
                (move.ending, move.cause), move.holds = upshot, False
                if upshot.ending.is_failure:
                    self._journal.record.note_failure(move.road, scene.min_age)
            self._journal.write()
        return move.ending is not None and self._close(move, scene)

    def call_off(self, move: Move, cause: str) -> None:
        """Has the next `advance` undo the move, unless its pod has been evicted already."""
        if move.ending is None and _can_be_undone(move):
            move.ending, move.cause, move.holds = Ending.CALLED_OFF, cause, False

    def _interruption(self, move: Move, scene: Scene) -> Upshot | None:
        old = old_pod(move, scene.census)
        if old is None or old.is_stopping:
            return None if move.phase is Phase.BEGUN else Upshot(Ending.UNREPLACED, "the pod has gone by itself")
        hindrances = {
            BRAKED: self._journal.record.brake(move.road).is_on,
            PAUSED: scene.why_hands_off(move.workload.namespace) is PAUSED,
            OTHER_POLICY: move.policy != scene.census.policy.digest,
        }
        hindrance = next(filter(hindrances.get, hindrances), None) if _can_be_undone(move) else None
        return Upshot(Ending.CALLED_OFF, hindrance.text) if hindrance else None

    def _reserve(self, move: Move, scene: Scene) -> Upshot | None:
        """A placeholder takes the room of a pod that will be evicted first, and shows that pods run there."""
        placeholder = self._placeholders.of(move.uid)
        if placeholder is None or placeholder.node is None:
            is_overdue = time.time() > move.at + min(scene.patience, BINDING_SECONDS)
            return Upshot(Ending.CALLED_OFF, _ROOM_TAKEN.text) if is_overdue else None
        move.node = placeholder.node
        if move.tries_tier:
            if failure := unsteadiness_of(move, placeholder, "a placeholder on its tier", move.at + scene.patience):
                return failure
            if not has_settled(move):
                return None
        move.phase, move.at, move.holds, move.ready = Phase.ANNOUNCED, time.time(), True, None
        return None

    def _begin(self, move: Move, scene: Scene) -> Upshot | None:
        old, siblings = old_pod(move, scene.census), scene.census.live(move.workload)
        assert old
        if not scene.replicas.all_webhooks(lambda each: move.id in each.arrivals):
            is_overdue = time.time() > move.at + 2 * LIVE_SECONDS
            return Upshot(Ending.CALLED_OFF, "a replica of the webhook has not seen the move") if is_overdue else None
        if isinstance(pod := self._spared(move, old, scene), Objection):
            return Upshot(Ending.CALLED_OFF, pod.text)
        newest = max(each.created for each in siblings)
        move.phase, move.at = Phase.BEGUN, time.time()
        move.newest = newest, [each.uid[-6:] for each in siblings if each.created == newest]
        self._journal.record.note_begun(move, old.created)
        if move.surges:
            self._placeholders.remove(move.uid)
        self._journal.write()
        if refusal := (None if release(self._api, pod) else CHANGED) if move.surges else evict(self._api, pod):
            move.phase = Phase.ANNOUNCED
            if refusal is CHANGED:
                return None
            self._journal.record.back_off(move.workload, scene.min_age)  # The dry run passed, so it would pass again.
            return Upshot(Ending.CALLED_OFF, refusal.text)
        how = "is making a replacement for" if move.surges else "evicted"
        self._tell(move, "Moving", f"poolfit {how} pod {move.pod}, to move it {_to(move)}")
        return None

    def _spared(self, move: Move, old: Running, scene: Scene) -> Object | Objection:
        """Returns the pod as it is at this moment, if its workload can do without it."""
        namespace, census = move.workload.namespace, scene.census
        if objection := scene.why_hands_off(namespace) or why_not_whole(move.workload, census):
            return objection
        if isinstance(owner := read_owner(self._api, namespace, move.owner), Objection):
            return owner
        if objection := why_owner_disagrees(owner, len(census.live(move.workload))):
            return objection
        if not move.surges and (objection := self._why_not_replaced(move, old, owner, census)):
            return objection
        pod = self._api.find(PODS.path_of(f"{namespace}/{move.pod}"))
        if pod is None or pod["metadata"]["uid"] != move.uid or "deletionTimestamp" in pod["metadata"]:
            return CHANGED
        if move.phase is Phase.BEGUN and MOVING not in pod["metadata"]["labels"]:  # Another has given it back.
            return CHANGED
        mark = mark_on(msgspec.convert(pod, Pod), old.age)
        return Objection(mark) if mark else pod

    def _why_not_replaced(self, move: Move, old: Running, owner: Object, census: Census) -> Objection | None:
        """A pod that is evicted first cannot be given back, and its move may have been planned minutes ago."""
        placeholder = self._placeholders.of(move.uid)
        if move.node != old.node and (placeholder is None or _is_closed(move.node, placeholder, census)):
            return _ROOM_TAKEN
        rehearsal = rehearse(self._api, owner, ordinal_of(decoded(old.template).given, move.owner))
        return rehearsal.objection(needs_decision=move.tier is not None)

    def _follow(self, move: Move, scene: Scene) -> Upshot | None:
        census, old, now = scene.census, old_pod(move, scene.census), time.time()
        if old and not (old.is_stopping or old.template.is_released):
            meta = (self._api.find(PODS.path_of(f"{old.namespace}/{old.name}")) or {}).get("metadata", {})
            if meta.get("uid") != move.uid or "deletionTimestamp" in meta or MOVING in meta.get("labels", ()):
                return None  # The watch is behind.
            move.phase = Phase.ANNOUNCED
            return Upshot(Ending.CALLED_OFF, "whoever began it stopped just before the pod was touched")
        if old and old.is_stopping and now > move.stops_by + 1:
            move.stops_by = int(now) + 2
        if replacement := replacement_of(move, census):
            move.replacement, move.holds = replacement.uid, False
            if replacement.node or not old:  # Not every pod may preempt the placeholder.
                self._placeholders.remove(move.uid)
            # A reclaim says nothing against the tier, and an autoscaler would buy nodes for a pod that nobody needs.
            if (
                move.surges
                and old
                and not old.is_stopping
                and replacement.complaint
                and _is_closed(move.node, replacement, census)
            ):
                return Upshot(Ending.CALLED_OFF, _ROOM_TAKEN.text)
        if failure := fault_of(move, replacement, census, scene.patience, self._api):
            return failure
        if not (move.ready and has_settled(move)):
            return None
        if old is None or old.is_stopping:
            return _DONE
        pod = self._spared(move, old, scene)
        if (objection := pod if isinstance(pod, Objection) else evict(self._api, pod)) is None:
            return _DONE
        if objection is ROLLING_OUT:
            return Upshot(Ending.UNREPLACED, objection.text)
        may_pass = objection.passes and now < move.ready[1] + move.settle + scene.patience
        return None if may_pass else Upshot(Ending.CALLED_OFF, objection.text)

    def _close(self, move: Move, scene: Scene) -> bool:
        assert move.ending
        record, namespace, has_begun = self._journal.record, move.workload.namespace, move.phase is Phase.BEGUN
        replacement = replacement_of(move, scene.census) if has_begun else None
        is_undone = has_begun and move.surges and move.ending is not Ending.MOVED
        if is_undone:
            give_back(self._api, f"{namespace}/{move.pod}", f"{namespace}/{replacement.name}" if replacement else None)
        self._placeholders.remove(move.uid)
        if not self._let_go(move, replacement if is_undone else None, scene):
            return False
        if move.ending is Ending.MOVED and replacement:
            ready = max(pod.ready_since or 0 for pod in scene.census.live(move.workload))
            record.note_success(move, (replacement.created, ready))
        elif move.ending.is_failure or (has_begun and move.ending is Ending.CALLED_OFF):
            record.back_off(move.workload, scene.min_age)
        record.moves.remove(move)
        self._journal.write()
        if move.ending is Ending.MOVED:
            self._tell(move, "Moved", f"The replacement of pod {move.pod} is ready, and has gone {_to(move)}")
        elif has_begun or move.ending.is_failure:
            fate = "was evicted" if has_begun and not move.surges else "stays"
            self._tell(move, "MoveFailed", f"Pod {move.pod} {fate}, and was not moved {_to(move)}: {move.cause}")
        return True

    def _let_go(self, move: Move, going: Running | None, scene: Scene) -> bool:
        """Has the pods made again that wait because they were held for the move. Returns False to be called again."""
        namespace = move.workload.namespace
        waiting = [
            (pod, decoded(pod.template).given)
            for pod in newcomers(move, scene.census)
            if pod.complaint and pod is not going
        ]
        held = [(pod, given) for pod, given in waiting if (record := record_of(given)) and record.for_move]
        if not held or isinstance(owner := read_owner(self._api, namespace, move.owner), Objection):
            return True
        if scene.why_hands_off(namespace) or not scene.replicas.all_webhooks(lambda each: move.id not in each.arrivals):
            return False
        if why_not_at_once(self._api, owner, held[0][1], move.at):
            return False
        for pod, _ in held:
            found = self._api.find(PODS.path_of(f"{namespace}/{pod.name}"))
            if found and "nodeName" not in found["spec"]:
                evict(self._api, found)
        return True

    def _tell(self, move: Move, reason: str, message: str) -> None:
        pod = Pod(PodSpec(), Metadata(move.pod, namespace=move.workload.namespace, owner_references=[move.owner]))
        self._events.tell(pod, move.uid, reason, message, warns=reason == "MoveFailed")


def _is_closed(name: str | None, pod: Running, census: Census) -> bool:
    node = census.nodes.get(name or "")
    return node is None or bool(node.repelling(decoded(pod.template).given.spec.tolerations or []))


def _can_be_undone(move: Move) -> bool:
    return move.surges or move.phase is not Phase.BEGUN


def _to(move: Move) -> str:
    return f"to tier {move.tier}" if move.tier else "off its former tier"
