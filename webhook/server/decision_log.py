"""The line that the log has for each decision."""

from datetime import UTC, datetime

from msgspec import Struct

from webhook.admission.review import Review
from webhook.engine.decision import Decision
from webhook.engine.quantity import CPU, MEMORY
from webhook.engine.tiers.policy import Policy

_LONGEST_NAME = 253


class _DecisionLine(Struct, omit_defaults=True, rename="camel", gc=False):
    """Names, codes and totals. Not the message, which may quote the pod's labels and annotations."""

    time: datetime
    level: str
    msg: str
    uid: str
    namespace: str
    pod: str | None
    outcome: str
    reason: str
    tier: str | None
    machine_type: str | None
    policy: str
    duration_ms: float
    rule: str | None = None
    cpu_milli: int | None = None
    memory_bytes: int | None = None
    audit: bool = False
    dry_run: bool = False


def decision_line(review: Review, decision: Decision, policy: Policy, seconds: float) -> _DecisionLine:
    meta = review.pod.meta if review.pod else None
    name = (meta.name or meta.generate_name) if meta else None
    tier, demand = decision.tier, decision.demand
    return _DecisionLine(
        datetime.now(UTC),
        "info",
        "decision",
        review.uid[:_LONGEST_NAME],
        review.namespace[:_LONGEST_NAME],
        name[:_LONGEST_NAME] if name else None,
        decision.outcome,
        decision.reason,
        tier.name if tier else None,
        decision.machine_type,
        policy.digest,
        int(seconds * 1e6) / 1e3,
        decision.naming.rule if decision.naming else None,
        demand.size.get(CPU, 0) if demand else None,
        demand.size.get(MEMORY, 0) if demand else None,
        decision.audit,
        review.dry_run,
    )
