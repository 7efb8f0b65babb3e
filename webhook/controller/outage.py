"""Tells from the newest pods whether the webhook is down, so that no pod is evicted only to miss its place again."""

from webhook.fleet.move.census import Judged

_LEAST_SECONDS = 600
_MOST_SECONDS = 6 * 3600


class Outage:
    """The controller may not create pods in teams' namespaces, so it cannot ask the webhook by a dry run."""

    def __init__(self) -> None:
        self._last_decided = 0
        self._undecided: set[int] = set()

    def see(self, pod: Judged) -> None:
        verdict, created = pod.verdict, pod.running.created
        if verdict.location.decided:
            self._last_decided = max(self._last_decided, created)
        elif verdict.target.record.applied and verdict.decision.tier:
            self._undecided.add(created)

    @property
    def end(self) -> int:
        """When to try a move again. A quiet cluster may make no other pod that would show that the webhook is back."""
        since_last = [created for created in self._undecided if created > self._last_decided]
        if not since_last:
            return 0
        return max(since_last) + min(max(max(since_last) - min(since_last), _LEAST_SECONDS), _MOST_SECONDS)
