"""A whole plan, and what a reader must know to take its figures rightly."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from webhook.commands.plan.comparison import Comparison, compare
from webhook.commands.plan.estimate import Estimate, Trouble, estimate
from webhook.commands.plan.inventory import Inventory
from webhook.commands.plan.progress import SILENT, Progress
from webhook.commands.plan.running_pods import Line, running_lines
from webhook.commands.plan.split_replicas import divided
from webhook.commands.plan.teams import GroupBy, Team, teams_of
from webhook.commands.plan.usage import HOURS_A_MONTH, KUBELET_MAX_PODS
from webhook.engine.basics.reasons import Reason
from webhook.engine.basics.wording import counted, listed
from webhook.engine.quantity import CPU, MEMORY, PODS
from webhook.engine.tiers.policy import Policy

_LEFT_OUT = (
    "The estimate packs requests tightly, with all pods running at once. It leaves out pod affinity, topology spread, "
    "volumes, the spare nodes of warm, and time: autoscaling, rollouts and the gaps that churn leaves. "
    "Expect a real cluster to need more."
)


@dataclass(frozen=True)
class Report:
    inventory: Inventory
    estimate: Estimate
    comparison: Comparison | None
    group_by: GroupBy | None = None

    @cached_property
    def running(self) -> list[Line]:
        return running_lines(self.inventory, self.estimate)

    @cached_property
    def teams(self) -> list[Team]:
        return teams_of(self.inventory, self.estimate, self.group_by) if self.group_by else []

    @property
    def failures(self) -> list[Trouble]:
        """The unplaceable pods that make the command exit with 1."""
        return self.comparison.newly_unplaceable if self.comparison else self.estimate.unplaceable

    def notes(self) -> list[str]:
        before = self.comparison.before if self.comparison else None
        notes = [*_on_modes(self.estimate, before), *_on_tiers(self.estimate), *_on_pods(self.estimate)]
        if self.running:
            notes.append("poolfit moves no pod: one changes pool only when it is next created.")
        if self.group_by:
            notes.append(
                "A tier's cost, idle room included, is shared among its pods by their largest share of a node."
            )
        notes += self.inventory.notes
        if self.estimate.hourly_cost is not None:
            notes.append(f"Costs are in the currency of the policy's prices, and a month has {HOURS_A_MONTH} hours.")
        return [*notes, _LEFT_OUT]


def make_report(
    inventory: Inventory,
    policy: Policy,
    against: Policy | None = None,
    progress: Progress = SILENT,
    group_by: GroupBy | None = None,
    explained: bool = False,
) -> Report:
    """`explained` keeps the reason for each pod, for a report that lists every workload."""
    inventory = divided(inventory, [policy, against] if against else [policy])
    after = estimate(inventory, policy, progress, explained)
    comparison = compare(inventory, estimate(inventory, against, progress), after, progress) if against else None
    return Report(inventory, after, comparison, group_by)


def _on_modes(after: Estimate, before: Estimate | None) -> Iterator[str]:
    if after.policy.audits_any:
        yield f"The policy is in audit mode{_where(after.policy)}. This is what enforcing it would do."
    if before and before.policy.audits_any:
        yield f"The old policy is in audit mode{_where(before.policy)}. It is compared as if it were enforced."


def _where(policy: Policy) -> str:
    return "" if policy.has_one_mode else " in some namespaces"


def _on_tiers(estimate: Estimate) -> Iterator[str]:
    used = [use.tier for use in estimate.tiers.values() if use.requests.pods]
    sized = [tier for tier in used if tier.room]
    lacks = {
        "Nodes and cost are unknown for tiers without allocatable": [t.name for t in used if not t.room],
        "Cost is unknown for tiers without a price": [t.name for t in sized if t.price is None],
        "Cost is unknown for machine types without a price": [
            name for name, use in estimate.machines.items() if use.hourly_cost is None
        ],
        "Nodes may be too few for tiers whose allocatable lacks cpu or memory": [
            t.name for t in sized if CPU not in t.room or MEMORY not in t.room
        ],
        f"The kubelet's default of {KUBELET_MAX_PODS} pods a node is assumed for": [
            t.name for t in sized if PODS not in t.room
        ],
        "Pods are counted on their own tier, as if it never filled up, and not where these overflow to": [
            f"{t.name} (to {', '.join(t.overflow)})" for t in used if t.overflow
        ],
        "No pod goes to": [name for name, use in estimate.tiers.items() if not (use.requests.pods or use.tier.split)],
    }
    if computed := [tier.name for tier in used if tier.computed]:
        yield f"Rules compute these names, and each must exist as a node pool: {listed(computed, len(computed))}."
    yield from (f"{text}: {listed(names)}." for text, names in lacks.items() if names)


def _on_pods(estimate: Estimate) -> Iterator[str]:
    if Reason.DAEMONSET in estimate.unsteered:
        yield "DaemonSets take room only through each tier's reserved. A DaemonSet's manifest counts as one pod."
    if estimate.machines:
        yield "Each peer pod takes one VM. If it has a tier too, it counts there with the requests that it carries."
    if (unknown := estimate.pods - estimate.costed) and estimate.hourly_cost is not None:
        yield f"The cost and its lower bound leave out {counted(unknown, 'pod')}: unplaceable, not steered or unpriced."
