"""Turns the verdicts on a cluster's pods into findings, one for each workload and cause."""

from collections.abc import Iterable, Iterator, Mapping

import msgspec

from webhook.cluster.api import Object
from webhook.commands.doctor.finding import Finding, Level, fault, note, ok
from webhook.commands.doctor.restart import risk_of_restarting
from webhook.engine.basics.wording import counted, shorten
from webhook.engine.nodes.node import Node
from webhook.engine.nodes.selectors import of_pod
from webhook.engine.pod import Pod
from webhook.engine.record.record import record_of
from webhook.engine.snapshot.snapshot import Snapshot
from webhook.engine.tiers.policy import Policy
from webhook.engine.tiers.tier import Tier
from webhook.fleet.api_defaults import ApiDefaults
from webhook.fleet.fit import Occupancy
from webhook.fleet.location import Location, Pools, spelled
from webhook.fleet.owners import WorkloadName, edited_owner
from webhook.fleet.room import Room
from webhook.fleet.split_balance import SplitBalance
from webhook.fleet.submitted import as_submitted, schedulers_complaint
from webhook.fleet.verdict import State, Verdict, verdicts

_MOVE = "`poolfit move` lists them, and with --apply moves each once there is room for it"
_REDIVIDE = f"{_MOVE}; keepOnScaleDown: true keeps a Deployment divided"
_BLIND = "the webhook cannot see all of the cluster, and might send them where they cannot run"
_KINDS = {
    "pod-pending": (
        Level.FAULT,
        "unless the pool is just scaling up, `poolfit why POD` names the constraint and the remedy",
    ),
    "pod-missed": (Level.FAULT, _MOVE),
    "pod-unplaceable": (
        Level.FAULT,
        "change the pod or the policy; `kubectl get pod -o yaml | poolfit explain -` has each step",
    ),
    "pod-overflowed": (Level.NOTE, f"nothing, with moveBack in the policy; else {_MOVE}"),
    "pod-detoured": (Level.NOTE, f"check that their tier has nodes, and is spelled right; {_MOVE}, as does moveBack"),
    "pod-outdated": (Level.NOTE, f"nothing, or {_MOVE}"),
}


class PodCheck:
    def __init__(self, policy: Policy, snapshot: Snapshot, nodes: Mapping[str, Node]) -> None:
        self._policy, self._snapshot, self._nodes = policy, snapshot, nodes
        self._occupancy = Occupancy(nodes, snapshot)
        self._pools = Pools(nodes, policy)
        self._seen = 0
        self._waiting: dict[Location, str] = {}
        self._audited: set[Location] = set()
        self._drifted: dict[WorkloadName, SplitBalance] = {}
        self._troubles: dict[str, dict[tuple[WorkloadName, str], list[Verdict]]] = {code: {} for code in _KINDS}
        self.computed_tiers: dict[str, Tier] = {}
        """The tiers that rules compute for these pods, which no list in the policy names."""

    def examine(self, manifests: Iterable[Object], defaults: ApiDefaults) -> None:
        for verdict in verdicts(self._in_scope(manifests, defaults), self._policy, self._snapshot, self._nodes):
            self._seen += 1
            pod, tier = verdict.pod, verdict.decision.tier
            workload = edited_owner(WorkloadName("Pod", pod.meta.namespace or "", pod.meta.name or ""), pod.meta)
            if tier and tier.computed:
                self.computed_tiers[tier.name] = tier
            if verdict.balance and verdict.balance.drifted:
                self._drifted[workload] = verdict.balance
            if trouble := self._trouble(verdict):
                self._troubles[trouble[0]].setdefault((workload, trouble[1]), []).append(verdict)

    def findings(self, *, webhook_is_blind: bool) -> Iterator[Finding]:
        if not any(self._troubles.values()):
            yield ok("pods-placed", f"of {counted(self._seen, 'pod')}, none missed placement or waits on a tier")
        for workload, split in sorted(self._drifted.items()):
            counts = ", ".join(f"{split.actual[tier]} on tier {tier.name} for {n}" for tier, n in split.wanted.items())
            message = f"{workload} has drifted from split {split.division.split.name}: {counts}"
            if split.under_floor:
                yield fault("split-under-floor", f"{message}, which is under its floor", _REDIVIDE, *workload)
            else:
                yield note("split-drifted", message, _REDIVIDE, *workload)
        room = Room(self._occupancy)
        for code, (level, usual) in _KINDS.items():
            for (workload, what), pods in sorted(self._troubles[code].items()):
                is_stale = code in ("pod-missed", "pod-outdated")
                risk = is_stale and (_BLIND if webhook_is_blind else risk_of_restarting(pods, room))
                remedy = f"do not re-create them yet: {risk}; `poolfit move` waits for room" if risk else usual
                # Audit mode is the way to begin, so what it left behind is no fault.
                own = Level.NOTE if code == "pod-missed" and pods[0].location in self._audited else level
                yield Finding(own, code, f"{workload}, {counted(len(pods), 'pod')}: {what}", remedy, *workload)

    def _in_scope(self, manifests: Iterable[Object], defaults: ApiDefaults) -> Iterator[tuple[Pod, Location]]:
        """Yields the pods to judge. Every pod takes room on its node, whether it is judged or not."""
        for manifest in manifests:
            pod = msgspec.convert(manifest, Pod)
            self._occupancy.add(pod, pod.spec.node_name)
            namespace = self._snapshot.namespace(pod.meta.namespace or "")
            if self._snapshot.calls_webhook(namespace, pod.labels) and not pod.meta.deletion_timestamp:
                location = Location.of(pod)
                if location.tier and (why := self._why_pending(manifest, pod)):
                    self._waiting[location] = f"Pending on tier {shorten(location.tier, 70)}: {why}"
                if not location.decided and (record := record_of(pod)) and not record.applied:
                    self._audited.add(location)
                yield defaults.pod(as_submitted(pod, manifest), namespace.name), location

    def _trouble(self, verdict: Verdict) -> tuple[str, str] | None:
        """Returns the code of the finding that tells of the verdict, and its words."""
        state, location, decision, now = verdict.state, verdict.location, verdict.decision, verdict.target.record
        destination = " and ".join(filter(None, (now.tier and f"tier {now.tier}", now.machine_type))) or "no tier"
        if now.split and location.slot is None:
            destination = f"a part of split {now.split}"
        elif decision.tier and decision.tier.selects and location.tier == now.tier:
            destination += f" ({spelled(decision.tier.selects)})"
        if waiting := self._waiting.get(location):
            helps = state.is_misplaced and now.applied
            return "pod-pending", f"{waiting}; re-created, they would get {destination}" if helps else waiting
        if not now.applied or (state is State.OFF_SPLIT and verdict.balance and verdict.balance.drifted):
            return None
        if decision.unplaceable:
            return "pod-unplaceable", decision.message
        if state is State.MISSED:
            when = "in audit mode" if location in self._audited else "without a decision"
            return "pod-missed", f"admitted {when}, and should have {destination}"
        if state is State.OVERFLOWED:
            node = self._nodes[location.node_name or ""]
            host = next((name for name in decision.overflow if node.matches(self._policy.tiers[name].wanted)), None)
            return "pod-overflowed", f"on tier {host}, as overflow from tier {now.tier}"
        if state is State.DETOURED and location.node_name:
            how = "by a detour from" if location.added.detour else "loose, and away from"
            return "pod-detoured", f"on {self._pools.name(location)}, {how} tier {now.tier}"
        if state.is_misplaced:
            return "pod-outdated", f"on {self._pools.name(location)}, and would now get {destination}"
        return None

    def _why_pending(self, manifest: Object, pod: Pod) -> str | None:
        if pod.spec.node_name or not (wanted := of_pod(pod.spec)) or pod.spec.scheduling_gates:
            return None
        if complaint := schedulers_complaint(manifest):
            return shorten(complaint, 300)
        if not any(node.matches(wanted) for node in self._nodes.values()):
            return "no node has the labels that it selects"
        return None
