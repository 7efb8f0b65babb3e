"""A pod's ladder: its tier, then each overflow tier, then anywhere. The webhook and the controller both read it."""

from collections.abc import Sequence
from enum import Enum, StrEnum, auto
from typing import NamedTuple

from msgspec import Struct

from webhook.engine.pod import Pod, PodSpec
from webhook.engine.snapshot.detours import LOOSE
from webhook.engine.snapshot.snapshot import Help
from webhook.engine.tiers.owners import gang_of, owner_of, replaces_pods
from webhook.engine.tiers.tier import Tier


class Way(Enum):
    """How a pod gets to a rung."""

    AT_ONCE = auto()
    TOLERATION = auto()
    REMAKING = auto()


class Rung(NamedTuple):
    tier: Tier | None
    """None stands for anywhere."""
    step: int
    """The step of a detour that leads here."""
    wait: int
    way: Way


class Limit(StrEnum):
    STRICT = "tier {} is strict"
    FORCE = "rule {} has force"
    PEER = "it is a peer pod"
    OWN_CHOICE = "the pod selects those nodes itself"
    NO_SELECTOR = "its tier has no nodeSelector to drop"
    NO_TOLERATIONS = "it would be left without tolerations, which would {}"
    NO_RESCUE = "the policy has no rescue"
    NO_OWNER = "nothing is known to replace the pod"
    GANG = "its whole {} could stop with it"
    PAUSED = "poolfit is paused"
    NO_CONTROLLER = "no controller runs with the rights for rescue"


class Cause(Struct, frozen=True, gc=False):
    limit: Limit
    subject: str = ""

    def __str__(self) -> str:
        return self.limit.format(self.subject)


class Ladder(Struct, frozen=True, gc=False):
    rungs: tuple[Rung, ...] = ()
    """Those after the pod's own tier."""
    end: Cause | None = None
    """Why anywhere is not among them."""
    kept: Cause | None = None
    """Why the pod is not deleted to have it made again."""


def ladder_of(
    pod: Pod, tier: Tier, overflow: Sequence[Tier], fixed: Cause | None, rescue_after: int | None, help: Help
) -> Ladder:
    """`overflow` are the tiers that pass the checks for this pod, and `fixed` says why it may not go anywhere."""
    kept, rungs = why_kept(pod, rescue_after, help), []
    if overflow:
        way = _way_to_overflow(pod, tier, kept, help)
        wait = 0 if way is Way.AT_ONCE else tier.overflow_after
        rungs = [Rung(each, tier.overflow.index(each.name) + 1, wait, way) for each in overflow]
    if not (fixed or kept):
        rungs.append(Rung(None, LOOSE, rescue_after or 0, Way.REMAKING))
    return Ladder(tuple(rungs), fixed or kept, kept)


def why_kept(pod: Pod, rescue_after: int | None, help: Help) -> Cause | None:
    if rescue_after is None:
        return Cause(Limit.NO_RESCUE)
    if not replaces_pods(owner_of(pod), or_job=True):
        return Cause(Limit.NO_OWNER)
    if gang := gang_of(pod):
        return Cause(Limit.GANG, gang)
    return None if help is Help.REMAKING else Cause(Limit.PAUSED if help is Help.PAUSED else Limit.NO_CONTROLLER)


def _way_to_overflow(pod: Pod, tier: Tier, kept: Cause | None, help: Help) -> Way:
    """A pod is held back only by what is sure to let it go."""
    if not tier.overflow_after or help in (Help.NONE, Help.PAUSED):
        return Way.AT_ONCE
    if not kept and is_surely_replaced(pod):
        return Way.REMAKING
    return Way.AT_ONCE if "Ignore" in counting_closed_pools(pod.spec).values() else Way.TOLERATION


def is_surely_replaced(pod: Pod) -> bool:
    """A Job may have no retries left, and a StatefulSet that has lost its quorum makes no pod."""
    owner = owner_of(pod)
    return bool(owner and replaces_pods(owner) and owner.kind != "StatefulSet")


def counting_closed_pools(spec: PodSpec) -> dict[int, str | None]:
    """Returns the nodeTaintsPolicy of each spread that would count a pool which is not open yet as an empty domain."""
    return {
        index: each.node_taints_policy
        for index, each in enumerate(spec.topology_spread_constraints or ())
        if each.is_required and each.node_taints_policy != "Honor" and each.node_affinity_policy != "Ignore"
    }
