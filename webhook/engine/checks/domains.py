"""Some pods depend on where other pods or new volumes land. Then only a tier that keeps every domain is safe."""

from collections.abc import Callable, Iterable

from webhook.engine.basics.reasons import Reason
from webhook.engine.basics.wording import listed, quoted
from webhook.engine.checks.demand import Domains, Tie
from webhook.engine.checks.evidence import Unproven
from webhook.engine.checks.rejection import Rejection
from webhook.engine.checks.sieve import Candidates
from webhook.engine.nodes.node_kind import HOSTNAME


class LostDomains(Rejection, frozen=True):
    domains: Domains
    lost: frozenset[str]
    reason = Reason.ALONE_SPREAD

    def __str__(self) -> str:
        key, cause = listed([self.domains.key]), self.domains.tie.format(claim=quoted(self.domains.claim))
        lacks = f"lacks {key}={listed(sorted(self.lost), 4)}" if self.lost else f"is not every {key}"
        return f"{lacks}, which {cause}"

    @property
    def is_passing(self) -> bool:
        return bool(self.lost)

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
    usable: Candidates,
    unsteered: Callable[[], Iterable[Candidates]],
    elsewhere: Iterable[Candidates],
    by_name: bool,
) -> Rejection | None:
    """Rejects a tier that lacks a domain, such as a zone, which the pod could use without a tier.

    `usable` are the tier's nodes that take the pod, and `unsteered` gives the nodes that take it without a tier.
    `elsewhere` are future nodes that would take it without a tier, in domains that have no node yet.
    """
    key, rejection, labels = domains.key, _REJECTIONS.get(domains.tie, LostDomains), usable.index.labels
    if by_name and domains.tie is Tie.UNKNOWN_CLAIM:
        return None
    if key == HOSTNAME:
        return rejection(domains, frozenset())
    values, everywhere = labels.by_value(key).keys(), labels.with_key(key) == labels.all
    if not (usable.now or usable.later) and all(key not in kind.labels for kind in usable.declared):
        is_moot = not values or (everywhere and len(values) == 1)
        return None if is_moot and not list(elsewhere) else Unproven(key, "nodeLabels")
    kept = usable.domains(domains)
    has_all = values <= kept and (everywhere or domains.tie is not Tie.ANTI_AFFINITY)
    rivals = [*elsewhere, *(() if has_all else unsteered())]
    lost = frozenset[str]().union(*(each.domains(domains) for each in rivals)) - kept
    return rejection(domains, lost) if lost else None
