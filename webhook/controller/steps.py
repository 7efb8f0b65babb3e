"""What the controller can do for a waiting pod. Steps follow from pods and detours, so a restart loses none."""

from msgspec import Struct

from webhook.engine.basics.tolerations import Toleration
from webhook.engine.snapshot.detours import LOOSE, Detour
from webhook.engine.tiers.policy import Policy
from webhook.engine.tiers.tier import Tier


class Remedy(Struct, frozen=True):
    due: float
    origin: Tier | None
    """The tier that the policy gives the pod."""
    hastened_by: tuple[Tier, ...]
    """The wait ends once all of these tiers lack capacity. Only the wait for an overflow tier has any."""


class NoteUngated(Remedy, frozen=True):
    """Writes down when a pod began to wait. Its condition has the time of its scheduling gate, not of the removal."""


class Tolerate(Remedy, frozen=True):
    """Adds tolerations to the pod as it stands."""

    target: Tier | None
    """The tier that they open."""
    tolerations: tuple[Toleration, ...]


class Recreate(Remedy, frozen=True):
    """Deletes the pod once the detour is recorded, so that its owner makes one that is held less tightly."""

    detour: Detour
    is_recorded: bool


class Advise(Remedy, frozen=True):
    """Says in an Event why the pod is not helped, and what a person can do."""

    reason: str
    message: str


def destination(detour: Detour, policy: Policy) -> str:
    """Names what a detour opens, in few enough ways for a metric: a tier of the policy, `loose`, or `anew`."""
    tier = policy.tier(detour.tier) if detour.tier else None
    if detour.step >= LOOSE:
        return "loose"
    return tier.overflow[detour.step - 1] if tier and 0 < detour.step <= len(tier.overflow) else "anew"
