"""Detours: the owners whose new pods start on a later rung of their ladder, because earlier pods found no node."""

from webhook.engine.pod import View
from webhook.engine.tiers.policy import Policy

DETOUR = "poolfit.dev/detour"
"""The label of a pod that was admitted by a detour. The controller ends a detour when no such pod needs it."""
LOOSE = 99
"""The last step of a detour. Step 1 opens the tier's first overflow tier, step 2 the second too, and so on."""

Key = tuple[str, str, str]
"""A namespace, an owner's UID and a tier. Anyone can name any owner, so the namespace is part of it."""


class Detour(View, frozen=True, omit_defaults=True):
    namespace: str
    owner: str
    tier: str
    step: int
    """0 changes nothing in a decision. It notes that the owner's pods were made again for a changed policy."""
    fingerprint: str
    """The tier's fingerprint when the step was taken. The detour is disregarded once the tier has another."""
    at: int
    """When the step was taken, in seconds since 1970."""
    name: str = ""
    """The owner's kind and name, for people."""

    @property
    def key(self) -> Key:
        return self.namespace, self.owner, self.tier

    def counts_under(self, policy: Policy) -> bool:
        tier = policy.tier(self.tier) if self.tier else None
        return policy.rescue_after is not None and self.fingerprint == (policy.fingerprint(tier) if tier else "")
