"""Which running pods missed placement, and which wait on what we gave them."""

from collections.abc import Iterable, Iterator, Sequence

import msgspec

from webhook.cluster.api import Object
from webhook.commands.doctor.drift import Drift
from webhook.commands.doctor.finding import Finding, Level, ok
from webhook.commands.doctor.restart import Restarts
from webhook.engine.basics.reasons import Reason
from webhook.engine.basics.wording import counted, shorten
from webhook.engine.decide import decide
from webhook.engine.decision import Decision
from webhook.engine.nodes.node import Node
from webhook.engine.nodes.selectors import of_pod
from webhook.engine.pod import Owner, Pod
from webhook.engine.record.record import Record, record_of
from webhook.engine.snapshot.snapshot import Snapshot
from webhook.engine.tiers.policy import Policy
from webhook.engine.tiers.slots import owner_of
from webhook.engine.tiers.tier import Tier
from webhook.fleet.api_defaults import ApiDefaults
from webhook.fleet.location import Location, Pools, spelled
from webhook.fleet.submitted import as_submitted, schedulers_complaint

_RECREATE = "re-create them, as by `kubectl rollout restart`: a pod's nodeSelector cannot be changed"
_KINDS = {
    "pod-pending": (
        Level.FAULT,
        "unless the pool is just scaling up, `poolfit why POD` names the constraint and the remedy",
    ),
    "pod-missed": (Level.FAULT, _RECREATE),
    "pod-unplaceable": (
        Level.FAULT,
        "change the pod or the policy; `kubectl get pod -o yaml | poolfit explain -` has each step",
    ),
    "pod-overflowed": (Level.NOTE, "nothing; poolfit moves no pod back, and docs/overflow.md says what can"),
    "pod-outdated": (Level.NOTE, f"nothing, or to move them now, {_RECREATE}"),
}


class PodCheck:
    def __init__(
        self,
        policy: Policy,
        snapshot: Snapshot,
        defaults: ApiDefaults,
        nodes: Sequence[Node],
        *,
        webhook_is_blind: bool,
    ) -> None:
        self._defaults = defaults
        self._restarts = Restarts(snapshot, nodes, webhook_is_blind=webhook_is_blind)
        self._audits = policy.audits
        self._enforcing = policy.enforcing()
        self._snapshot = snapshot
        self._nodes = {node.name: node for node in nodes}
        self._pools = Pools(self._nodes, policy)
        self._seen = 0
        self._drift = Drift()
        self._troubles: dict[tuple[str, str, str], list[tuple[Pod, Decision]]] = {}
        self.computed_tiers: dict[str, Tier] = {}
        """The ones that these pods need, which no list in the policy names."""

    def examine(self, manifests: Iterable[Object]) -> None:
        for manifest in manifests:
            pod = msgspec.convert(manifest, Pod)
            self._restarts.count(pod)
            namespace = self._snapshot.namespace(pod.meta.namespace or "")
            if self._snapshot.calls_webhook(namespace, pod.labels) and "deletionTimestamp" not in manifest["metadata"]:
                self._seen += 1
                submitted = self._defaults.pod(as_submitted(pod, manifest), namespace.name)
                record, owner = record_of(pod), owner_of(pod) or Owner("Pod", pod.meta.name or "")
                slot = record.slot_for(pod) if record else None
                decision = decide(submitted, namespace, self._enforcing, self._snapshot, slot=slot)
                workload = f"{owner.kind} {namespace.name}/{owner.name}"
                if decision.division and owner.uid and not self._audits(namespace.name):
                    self._drift.add(workload, decision.division, record.tier if record and record.applied else None)
                if trouble := self._trouble(manifest, pod, record, decision):
                    code, what = trouble
                    self._troubles.setdefault((code, workload, what), []).append((pod, decision))

    def findings(self) -> Iterator[Finding]:
        if not self._troubles:
            yield ok("pods-placed", f"of {counted(self._seen, 'pod')}, none missed placement or waits on a tier")
        yield from self._drift.findings()
        for code, (level, usual) in _KINDS.items():
            for (kind, workload, what), pods in sorted(self._troubles.items(), key=lambda entry: entry[0]):
                if kind == code:
                    risk = self._restarts.risk(pods) if _RECREATE in usual else None
                    remedy = f"do not re-create them yet: {risk}" if risk else usual
                    yield Finding(level, code, f"{workload}, {counted(len(pods), 'pod')}: {what}", remedy)

    def _trouble(self, manifest: Object, pod: Pod, record: Record | None, decision: Decision) -> tuple[str, str] | None:
        if decision.tier and decision.tier.computed:
            self.computed_tiers[decision.tier.name] = decision.tier
        tier = decision.tier.name if decision.tier else None
        destination = " and ".join(filter(None, (tier and f"tier {tier}", decision.machine_type))) or "no tier"
        if decision.division and not (record and record.split):
            destination = f"a part of split {decision.division.split.name}"
        location = Location.of(pod)
        tiers = [decision.tier, *decision.placement.overflow] if decision.tier and decision.placement else []
        strays = bool(tiers and tiers[0].selects) and not self._pools.keeps(location, tiers, ())
        if strays and record and record.tier == tier:
            destination += f" ({spelled(tiers[0].selects)})"
        if record and record.applied and record.tier and (why := self._why_pending(manifest, pod)):
            now = f"; re-created, they would get {destination}" if tier != record.tier or strays else ""
            return "pod-pending", f"Pending on tier {shorten(record.tier, 70)}: {why}{now}"
        if self._audits(pod.meta.namespace or ""):
            return None
        if decision.unplaceable:
            return "pod-unplaceable", decision.message
        if record is None or not record.applied or record.reason == Reason.UNREADABLE_NAMESPACE:
            when = "in audit mode" if record and not record.applied else "without a decision"
            return (
                ("pod-missed", f"admitted {when}, and should have {destination}")
                if decision.added and (tier or decision.machine_type)
                else None
            )
        differs = (record.tier, record.machine_type) != (tier, decision.machine_type)
        if not differs and (overflowed := self._overflowed(pod, record)):
            return overflowed
        if strays or (differs and (record.added or decision.added)):
            return "pod-outdated", f"on {self._pools.name(location)}, and would now get {destination}"
        return None

    def _overflowed(self, pod: Pod, record: Record) -> tuple[str, str] | None:
        node, origin = self._nodes.get(pod.spec.node_name or ""), self._enforcing.tier(record.tier or "")
        if node and origin and record.overflow and not node.matches(origin.wanted):
            for target in self._enforcing.tiers_named(origin.overflow):
                if node.matches(target.wanted):
                    return "pod-overflowed", f"on tier {target.name}, as overflow from tier {origin.name}"
        return None

    def _why_pending(self, manifest: Object, pod: Pod) -> str | None:
        if pod.spec.node_name or not (wanted := of_pod(pod.spec)) or manifest["spec"].get("schedulingGates"):
            return None
        if complaint := schedulers_complaint(manifest):
            return shorten(complaint, 300)
        if not any(node.matches(wanted) for node in self._nodes.values()):
            return "no node has the labels that it selects"
        return None
