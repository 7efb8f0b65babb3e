"""Finds nodes for pods that are made anew, one after another. Room that one has taken is not offered again."""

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

    def take(self, pod: Pod, added: Additions, origin: str | None) -> str | None:
        """Finds a node that takes the pod once it has left `origin`, and from then on counts the pod there."""
        self.occupancy.add(pod, origin, -1)
        name = self.find(Fit(self.occupancy, pod, added), (), origin)
        self.occupancy.add(pod, name or origin)
        return name

    def find(self, fit: Fit, among: Sequence[AnyOf], origin: str | None) -> str | None:
        """`origin` is tried even if it was full before, since a pod has just left it."""
        nodes, queue = self.occupancy.nodes, self._queue(fit, among)
        for _ in range(len(queue)):
            misfit = fit.misfit(nodes[name := queue.popleft()])
            if misfit not in (Misfit.TAINT, Misfit.ROOM):
                queue.append(name)
            if misfit is None:
                return name
        return origin if self.takes(origin, fit, among) else None

    def takes(self, name: str | None, fit: Fit, among: Sequence[AnyOf]) -> bool:
        node = self.occupancy.nodes.get(name or "")
        return node is not None and node.matches(among) and fit.misfit(node) is None

    def _queue(self, fit: Fit, among: Sequence[AnyOf]) -> deque[str]:
        """Pods that ask for the same share a queue of nodes, so that a full or unsuitable node is tried only once."""
        if (wanted := repr((fit.wanted, among))) not in self._matching:
            labels = [*fit.wanted, *among]
            self._matching[wanted] = [name for name, node in self.occupancy.nodes.items() if node.matches(labels)]
        if (asked := repr((wanted, fit.tolerations, fit.size))) not in self._candidates:
            self._candidates[asked] = deque(self._matching[wanted])
        return self._candidates[asked]
