"""The time in which the controller and the webhook may have different policies."""

import time

from webhook.engine.tiers.policy import Policy

_LAG_SECONDS = 180  # Each kubelet brings a changed ConfigMap to its pods in its own time, of a minute or two.


class PolicyLag:
    """A pod that is deleted or evicted in that time may only be replaced by one that is placed as before."""

    def __init__(self) -> None:
        self._digest, self._seen_at = "", 0.0

    def see(self, policy: Policy) -> None:
        if policy.digest != self._digest:
            self._digest, self._seen_at = policy.digest, time.time()

    def end(self, at_most: int, since: float = 0) -> float:
        """Counts from the controller's start or its last change of policy, or from `since` if that is later."""
        return max(self._seen_at, since) + min(at_most, _LAG_SECONDS)
