"""Chooses how many pools to have, and says why."""

from collections.abc import Iterator, Mapping
from math import inf

from webhook.commands.generated import Generated
from webhook.commands.plan.collector import NO_NODES
from webhook.commands.plan.inventory import Inventory
from webhook.commands.plan.progress import Progress
from webhook.commands.plan.usage import HOURS_A_MONTH
from webhook.commands.suggest.clouds import Cloud
from webhook.commands.suggest.needs import needs_of, reserved_on_each_node
from webhook.commands.suggest.node_types import node_types
from webhook.commands.suggest.search import Search, SuggestedPool
from webhook.commands.suggest.text import policy_text
from webhook.documents.text import InputError
from webhook.engine.basics.wording import counted
from webhook.engine.nodes.node_kind import ARCH, OS, ZONE
from webhook.engine.quantity import Resources, format_resources
from webhook.engine.tiers.machine_types import MachineType

_LEAST_GAIN = 0.05  # A further pool is more to run, and has spare room of its own.
# By default a node is at most this share of the cores that the pods request, and has at most so many vCPUs.
_BEARABLE_SHARE = 0.1
_BEARABLE_VCPUS = 64


def suggest_pools(
    inventory: Inventory,
    machines: Mapping[MachineType, Resources],
    cloud: Cloud,
    most_pools: int,
    most_vcpus: int | None,
    progress: Progress,
) -> Generated:
    """`machines` are of one architecture, and each comes with its allocatable."""
    labels = {OS: "linux", ARCH: next(iter(machines)).arch}
    reserved = reserved_on_each_node(inventory, labels)
    types = [each for each in node_types(machines, reserved) if each.vcpus <= (most_vcpus or inf)]
    if not types:
        limit = f" of at most {counted(most_vcpus, 'vCPU')}" if most_vcpus else ""
        raise InputError(f"no machine type{limit} has room for pods beside the system and the DaemonSets")
    needs = needs_of(inventory, labels, types, progress)
    if not needs.sizes:
        raise InputError("\n".join(["there is no pod to find pools for", *needs.notes, *needs.findings]))

    smallest = min(each.vcpus for each in types)
    cores = sum(cpu * pods for (cpu, _), pods in needs.sizes.items()) / 1000
    usual_vcpus = most_vcpus or max(min(int(cores * _BEARABLE_SHARE), _BEARABLE_VCPUS), smallest)
    search, counts = Search(needs.sizes, types, usual_vcpus), range(1, most_pools + 1)
    layouts = list(filter(None, map(search.best, progress.track(counts, "Trying pools", most_pools))))
    if not layouts:
        raise InputError(f"the largest pods need more machine types than {counted(most_pools, 'pool')}; raise --pools")
    weights = [sum(pool.nodes * search.weight(pool.node_type) for pool in pools) for pools in layouts]
    _, chosen = min(zip(weights, layouts, strict=True), key=lambda each: each[0] / (1 - _LEAST_GAIN) ** len(each[1]))

    notes = [*(each for each in inventory.notes if each != NO_NODES), *needs.notes, _on_daemons(reserved)]
    if not most_vcpus:
        limit = f"Nodes have at most {counted(usual_vcpus, 'vCPU')} unless a pod needs more"
        notes.append(f"{limit}, so that losing one is bearable. --max-vcpus sets another limit.")
    zones = sorted({node.labels[ZONE] for node in inventory.nodes.values() if ZONE in node.labels})
    text = policy_text(chosen, cloud, {**labels, ZONE: zones} if zones else labels, reserved)
    return Generated(text, [*notes, "", *_table(layouts), "", _verdict(chosen, layouts)], needs.findings)


def _on_daemons(reserved: Resources) -> str:
    if reserved:
        return f"DaemonSets and static pods take {format_resources(reserved)} of each node."
    return "The input has no DaemonSet, so small nodes look cheaper than they are."


def _cost(pools: list[SuggestedPool]) -> float:
    return sum(pool.nodes * pool.node_type.price for pool in pools)


def _table(layouts: list[list[SuggestedPool]]) -> Iterator[str]:
    yield f"Pools {'Hourly':>10} {'Monthly':>12}   Gain  Nodes"
    for before, pools in zip([None, *layouts], layouts, strict=False):
        cost = _cost(pools)
        gain = f"{1 - cost / _cost(before):z.1%}" if before else ""
        nodes = ", ".join(f"{pool.nodes:,} {pool.node_type.name}" for pool in pools)
        yield f"{len(pools):5} {cost:10,.2f} {cost * HOURS_A_MONTH:12,.2f} {gain:>6}  {nodes}"


def _verdict(chosen: list[SuggestedPool], layouts: list[list[SuggestedPool]]) -> str:
    if len(chosen) == 1:
        more = f", as no further pool gains over {_LEAST_GAIN:.0%}" if layouts[1:] else ""
        return f"The answer is one pool of {chosen[0].node_type.name}{more}."
    if len(layouts[0]) > 1:
        return f"The answer is {len(chosen)} pools. No one machine type holds every pod."
    gain = 1 - _cost(chosen) / _cost(layouts[0])
    if gain <= _LEAST_GAIN:
        return f"The answer is {len(chosen)} pools. That is not for the cost, but to keep most pods off large nodes."
    return f"The answer is {len(chosen)} pools, which cost {gain:.1%} less than a single one."
