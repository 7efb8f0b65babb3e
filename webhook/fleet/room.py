"""Finds nodes for pods that are made anew, one after another. Room that is found for one is not offered again."""

from collections import deque
from collections.abc import Sequence

from webhook.engine.nodes.selectors import AnyOf
from webhook.engine.pod import Pod
from webhook.engine.record.record import Additions
from webhook.fleet.fit import Fit, Misfit, Occupancy


class Room:
    def __init__(self, occupancy: Occupancy) -> None:
        self.occupancy = occupancy
        self._matching: dict[str, list[str]] = {}
        self._candidates: dict[str, deque[str]] = {}

    def take(self, pod: Pod, added: Additions, origin: str | None, among: Sequence[AnyOf] = ()) -> str | None:
        """Returns a node that takes the pod once it has left `origin`, and from then on counts the pod there."""
        occupancy = self.occupancy
        occupancy.add(pod, origin, -1)
        fit = Fit(occupancy, pod, added)
        if (wanted := repr((fit.wanted, among))) not in self._matching:
            labels = [*fit.wanted, *among]
            self._matching[wanted] = [name for name, node in occupancy.nodes.items() if node.matches(labels)]
        # Pods that ask for the same share a queue of nodes, so that a full or unsuitable node is tried only once.
        if (asked := repr((wanted, fit.tolerations, fit.size))) not in self._candidates:
            self._candidates[asked] = deque(self._matching[wanted])
        queue = self._candidates[asked]
        for _ in range(len(queue)):
            misfit = fit.misfit(occupancy.nodes[name := queue.popleft()])
            if misfit not in (Misfit.TAINT, Misfit.ROOM):
                queue.append(name)
            if misfit is None:
                occupancy.add(pod, name)
                return name
        own = occupancy.nodes.get(origin or "")
        stays = own is not None and own.matches(among) and fit.misfit(own) is None
        occupancy.add(pod, origin)
        return origin if stays else None
