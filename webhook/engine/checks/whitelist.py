"""Under PodTolerationRestriction, a toleration outside the namespace's whitelist gets the whole pod refused."""

from collections.abc import Sequence
from functools import lru_cache

import msgspec
from msgspec.structs import replace

from webhook.engine.basics.reasons import Reason
from webhook.engine.basics.tolerations import Toleration
from webhook.engine.checks.demand import Demand
from webhook.engine.checks.rejection import Rejection
from webhook.engine.pod import Namespace
from webhook.engine.tiers.tier import Tier

WHITELIST = "scheduler.alpha.kubernetes.io/tolerationsWhitelist"


class NotWhitelisted(Rejection, frozen=True):
    toleration: Toleration
    reason = Reason.ALONE_WHITELIST
    firm = True

    def __str__(self) -> str:
        return f"needs the toleration {self.toleration}, which the namespace does not allow"

    @property
    def advice(self) -> str:
        return f"add it to the namespace's {WHITELIST}"


def check_whitelist(demand: Demand, tier: Tier) -> NotWhitelisted | None:
    for wanted in tier.tolerations if demand.whitelist else ():
        if not wanted.is_covered_by(demand.spec.tolerations or ()) and not allowed_form(wanted, demand.whitelist):
            return NotWhitelisted(wanted)
    return None


def allowed_form(toleration: Toleration, whitelist: Sequence[Toleration]) -> Toleration | None:
    """Returns the toleration in a form that the whitelist accepts, if any. That form may need `Equal` spelled out."""
    if not whitelist or toleration in whitelist:
        return toleration
    covering = [allowed for allowed in whitelist if allowed.covers(toleration)]
    if any(allowed.operator == "Exists" for allowed in covering):
        return toleration
    return replace(toleration, operator="Equal") if covering else None


def whitelist_of(namespace: Namespace) -> Sequence[Toleration]:
    return _parse(namespace.annotations[WHITELIST]) if WHITELIST in namespace.annotations else ()


@lru_cache(maxsize=256)
def _parse(text: str) -> Sequence[Toleration]:
    try:
        return msgspec.json.decode(text, type=list[Toleration])
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return ()  # With a malformed whitelist the API server refuses every pod, whatever we do.
