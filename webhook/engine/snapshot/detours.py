"""Detours: the owners whose new pods are held less tightly, because their earlier pods found no node."""

import time
from collections.abc import Mapping

from msgspec import Struct

from webhook.engine.pod import Owner, View

DETOUR = "poolfit.dev/detour"
"""The label of a pod that was admitted by a detour. The controller ends a detour when no such pod needs it."""
LOOSE = 99
"""The last step of a detour. Step 1 opens the tier's first overflow tier, step 2 the second too, and so on."""
_REPLACING = frozenset(("ReplicaSet", "StatefulSet", "ReplicationController"))
_BUILT_IN = ("apps/v1", "v1", "")  # OpenKruise has a StatefulSet too. A pod in a file of tests may name no version.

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
    paused_until: int = 0
    """While a pod is moved back, its replacement must be pinned, or the scheduler might prefer an emptier node."""

    @property
    def key(self) -> Key:
        return self.namespace, self.owner, self.tier

    @property
    def is_paused(self) -> bool:
        return time.time() < self.paused_until


class Detours(Struct, frozen=True):
    by_key: Mapping[Key, Detour] = {}
    served_until: float = 0
    """Until when a controller that can record detours is taken to run."""

    @property
    def are_served(self) -> bool:
        return time.time() < self.served_until


NO_DETOURS = Detours()


def always_replaces(owner: Owner | None) -> bool:
    """False for a Job, which counts a deleted pod as a failure, and may have no retries left."""
    return bool(owner and owner.kind in _REPLACING and owner.api_version in _BUILT_IN and owner.controller is not False)
