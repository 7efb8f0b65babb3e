"""Some pods depend on where other pods or new volumes land. Then only a tier that keeps every domain is safe."""

from collections.abc import Callable, Iterable, Sequence

from webhook.engine.basics.reasons import Reason
from webhook.engine.basics.wording import listed, quoted
from webhook.engine.checks.demand import Domains, Tie
from webhook.engine.checks.evidence import Unproven
from webhook.engine.checks.rejection import Rejection
from webhook.engine.nodes.node_kind import HOSTNAME, NodeKind
from webhook.engine.snapshot.grouped_nodes import GroupedNodes

_UNLABELLED = frozenset(("(none)",))


class LostDomains(Rejection, frozen=True):
    domains: Domains
    lost: frozenset[str]
    reason = Reason.ALONE_SPREAD

    def __str__(self) -> str:
        key, cause = listed([self.domains.key]), self.domains.tie.format(claim=quoted(self.domains.claim))
        lacks = f"lacks {key}={listed(sorted(self.lost), 4)}" if self.lost else f"is not every {key}"
        return f"{lacks}, which {cause}"

    @property
    def advice(self) -> str:
        return (
            f"if it can have nodes there, declare {listed([self.domains.key])} in its nodeLabels" if self.lost else ""
        )


class ApartFromPartner(LostDomains, frozen=True):
    reason = Reason.ALONE_AFFINITY


class ApartFromVolume(LostDomains, frozen=True):
    reason = Reason.ALONE_VOLUME


_REJECTIONS = {Tie.AFFINITY: ApartFromPartner, Tie.CLAIM: ApartFromVolume, Tie.UNKNOWN_CLAIM: ApartFromVolume}


def check_domains(
    domains: Domains,
    usable: Sequence[NodeKind],
    unsteered: Callable[[], Iterable[NodeKind]],
    kinds: GroupedNodes,
    by_name: bool,
) -> Rejection | None:
    """`usable` are the tier's kinds that take the pod, and `unsteered` those that it could have without a tier."""
    key, rejection = domains.key, _REJECTIONS.get(domains.tie, LostDomains)
    if by_name and domains.tie is Tie.UNKNOWN_CLAIM:
        return None
    if key == HOSTNAME:
        return rejection(domains, frozenset())
    values, everywhere = kinds.values(key)
    if not usable[0].complete and key not in usable[0].labels:
        return None if by_name or not values or (everywhere and len(values) == 1) else Unproven(key, "nodeLabels")
    kept = values_among(usable, domains)
    if values <= kept and (everywhere or domains.tie is not Tie.ANTI_AFFINITY):
        return None
    lost = values_among(unsteered(), domains) - kept
    return rejection(domains, lost) if lost else None


def values_among(kinds: Iterable[NodeKind], domains: Domains) -> frozenset[str]:
    """An anti-affinity lets any number of pods onto the nodes without its label, so to it they are a domain too."""
    absent = _UNLABELLED if domains.tie is Tie.ANTI_AFFINITY else ()
    return frozenset[str]().union(*(kind.labels.get(domains.key, absent) for kind in kinds))
