"""The line that the log has for each decision."""

from datetime import UTC, datetime

from webhook.admission.review import Review
from webhook.engine.decision import Decision
from webhook.engine.quantity import CPU, MEMORY
from webhook.engine.tiers.policy import Policy

_LONGEST_NAME = 253


def decision_line(review: Review, decision: Decision, policy: Policy, seconds: float) -> dict[str, object]:
    """The decision's message is left out, since it may quote the pod's labels and annotations."""
    name = review.pod and (review.pod.meta.name or review.pod.meta.generate_name)
    line: dict[str, object] = {
        "time": datetime.now(UTC),
        "level": "info",
        "msg": "decision",
        "uid": review.uid[:_LONGEST_NAME],
        "namespace": review.namespace[:_LONGEST_NAME],
        "pod": name[:_LONGEST_NAME] if name else None,
        "outcome": decision.outcome,
        "reason": decision.reason,
        "tier": decision.tier.name if decision.tier else None,
        "machineType": decision.machine_type,
        "policy": policy.digest,
        "durationMs": int(seconds * 1e6) / 1e3,
    }
    if decision.naming and decision.naming.rule is not None:
        line["rule"] = decision.naming.rule
    if decision.demand:
        line["cpuMilli"], line["memoryBytes"] = decision.demand.size.get(CPU, 0), decision.demand.size.get(MEMORY, 0)
    if decision.audit:
        line["audit"] = True
    if review.dry_run:
        line["dryRun"] = True
    return line
