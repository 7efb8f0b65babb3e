"""Workloads whose pods need a node each, on a tier that has fewer nodes than that."""

from collections import Counter
from collections.abc import Iterator

from webhook.commands.plan.estimate import Estimate
from webhook.commands.plan.inventory import Inventory, Template
from webhook.commands.plan.trouble import Trouble
from webhook.engine.basics.wording import counted
from webhook.engine.nodes.node_kind import HOSTNAME
from webhook.engine.tiers.tier import Tier
from webhook.fleet.fit import Occupancy
from webhook.fleet.owners import WorkloadName


def host_shortages(inventory: Inventory, estimate: Estimate) -> Iterator[Trouble]:
    """A tier that makes its nodes to measure, or has none yet, is taken to grow as far as it must."""
    members, cluster = estimate.pricing.members, Occupancy({}, inventory.snapshot)
    pods: Counter[tuple[WorkloadName, Tier, str, int | None]] = Counter()
    for workload, template, count, *_ in inventory.groups if inventory.nodes else ():
        tier = estimate.forecasts[template].tier
        if tier and members.get(tier.name) and not tier.elastic:
            if workload in inventory.with_host_ports:
                pods[workload, tier, "host port", None] += count
            elif need := _need(template, cluster):
                pods[workload, tier, *need] += count
    for (workload, tier, cause, most), count in pods.most_common():
        hosts = len({node.name for name in (tier.name, *tier.overflow) for node in members.get(name, ())})
        if (needed := min(count, most or count)) > hosts:
            has = f"tier {tier.name}{' with its overflow' if tier.overflow else ''} has {counted(hosts, 'node')}"
            message = f"their {cause} needs {needed:,} nodes, and {has}; the other pods wait unless it grows"
            yield Trouble(workload, count, "too-few-hosts", message)


def _need(template: Template, cluster: Occupancy) -> tuple[str, int | None] | None:
    """Returns what keeps the replicas apart, and the most nodes that it asks for, or None for one a pod."""
    pod, namespace = template.pod, template.namespace
    for term in pod.spec.anti_affinity_terms:
        if term.topology_key == HOSTNAME and cluster.selects(term, namespace, namespace, pod.labels):
            return "anti-affinity", None
    for spread in pod.spec.topology_spread_constraints or ():
        if spread.is_required and spread.topology_key == HOSTNAME and spread.min_domains and spread.max_skew == 1:
            return "topology spread", spread.min_domains
    return None
