"""The moves that are under way, and each workload's past troubles. The controller stores this, for its successor."""

import time

from msgspec import Struct

from webhook.engine.pod import Expression, Owner
from webhook.fleet.owners import WorkloadName

_LEAST_PAUSE = 60
_LONGEST_PAUSE = 6 * 3600
_FORGOTTEN_SECONDS = 4 * _LONGEST_PAUSE
_MOST_REMEMBERED = 500


class Move(Struct):
    workload: WorkloadName
    owner: Owner
    pod: str
    uid: str
    tier: str | None
    target: list[list[list[Expression]]]
    at: float
    newest: tuple[int, list[str]]
    """When the workload's youngest pods were made, and how their UIDs end. Any younger one is the replacement."""
    stops_by: int = 0
    """When the evicted pod's grace period ends. A StatefulSet makes the replacement only once that pod has gone."""


class History(Struct):
    round_at: float = 0
    """When poolfit began to move the pods that were astray then. A younger pod that is astray has relapsed."""
    strikes: int = 0
    not_before: float = 0

    @property
    def is_forgotten(self) -> bool:
        return time.time() > max(self.round_at, self.not_before) + _FORGOTTEN_SECONDS


class Progress(Struct):
    moves: list[Move] = []
    histories: dict[str, History] = {}

    def due(self, workload: WorkloadName, created: int, min_age: int) -> float:
        """Returns when a pod may be moved. Each failure and each relapse of its workload doubles the wait."""
        history = self.histories.get(str(workload))
        if history is None or history.is_forgotten:
            return created + min_age
        age = _pause(min_age, history.strikes + 1) if created > history.round_at > 0 else min_age
        return max(created + age, history.not_before)

    def begin(self, move: Move, created: int) -> None:
        history = self._history(move.workload)
        if created > history.round_at:
            history.strikes += history.round_at > 0
            history.round_at = move.at
        self.moves.append(move)

    def back_off(self, workload: WorkloadName, min_age: int) -> None:
        history = self._history(workload)
        history.not_before = time.time() + _pause(min_age, history.strikes)
        history.strikes += 1

    def _history(self, workload: WorkloadName) -> History:
        """Puts the workload last, so that the one whose last trouble is the oldest is dropped first."""
        recent = {name: each for name, each in self.histories.items() if not each.is_forgotten}
        history = recent.pop(str(workload), History())
        self.histories = dict([*recent.items(), (str(workload), history)][-_MOST_REMEMBERED:])
        return history


def _pause(min_age: int, strikes: int) -> int:
    return max(min(max(min_age, _LEAST_PAUSE) << min(strikes, 16), _LONGEST_PAUSE), min_age)
