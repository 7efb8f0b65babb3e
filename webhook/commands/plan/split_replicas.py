"""Divides the replicas of the workloads that a policy splits, as the webhook would."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from webhook.commands.plan.inventory import Group, Inventory, Template
from webhook.engine.decide import decide
from webhook.engine.steps.choose_part import Division
from webhook.engine.tiers.owners import owner_of
from webhook.engine.tiers.policy import Policy
from webhook.engine.tiers.slots import MOST_SLOTS, part_at
from webhook.fleet.location import Location
from webhook.fleet.split_balance import SplitBalance


def divided(inventory: Inventory, policies: Sequence[Policy]) -> Inventory:
    """Replicas stay in one group only where each of the policies gives them the same part."""
    splitting = [policy.enforcing() for policy in policies if policy.has_splits]
    if not splitting:
        return inventory
    groups: list[Group] = []
    counted: Counter[object] = Counter()
    siblings: defaultdict[object, list[Group]] = defaultdict(list)
    divisions: dict[Template, list[Division]] = {}
    for group in inventory.groups:
        template, snapshot = group.template, inventory.snapshot
        if template not in divisions:
            decisions = (
                decide(template.pod, snapshot.namespace(template.namespace), each, snapshot) for each in splitting
            )
            divisions[template] = [decision.division for decision in decisions if decision.division]
        owner = owner_of(template.pod)
        if divisions[template] and owner and group.exists:
            siblings[group.workload, owner, divisions[template][0].tiers].append(group)
        elif divisions[template] and (owner or group.workload.kind != "Pod" or group.pods > 1):
            groups += _by_part(group, divisions[template], counted[group.workload, owner])
            counted[group.workload, owner] += group.pods
        else:
            groups.append(group)
    for own in siblings.values():
        groups += _by_own_slot(own, divisions, inventory)
    return replace(inventory, groups=groups)


def _by_own_slot(
    groups: list[Group], divisions: dict[Template, list[Division]], inventory: Inventory
) -> Iterator[Group]:
    """Divides the running pods of one owner by the slots that they have, as `doctor` and `why` do."""
    locations = [location for group in groups for location in group.locations]
    slots = iter(SplitBalance(divisions[groups[0].template][0], locations, inventory.nodes).slots())
    for group in groups:
        parts: dict[tuple[int, ...], tuple[int | None, list[Location]]] = {}
        for location, slot in zip(group.locations, slots, strict=False):
            key = tuple([part_at(each.parts, slot or 0) for each in divisions[group.template]])
            parts.setdefault(key, (slot, []))[1].append(location)
        for slot, own in parts.values():
            yield Group(group.workload, Template(group.template.namespace, group.template.pod, slot), len(own), own)


def _by_part(group: Group, divisions: Sequence[Division], start: int) -> Iterator[Group]:
    """Divides a manifest's replicas by part. Any beyond MOST_SLOTS are shared out in the same proportions."""
    slots: dict[tuple[int, ...], list[int]] = {}
    looked_at = min(group.pods, MOST_SLOTS)
    for slot in range(start, start + looked_at):
        slots.setdefault(tuple([part_at(each.parts, slot) for each in divisions]), []).append(slot)
    left = group.pods
    for number, own in enumerate(slots.values(), 1):
        pods = left if number == len(slots) else len(own) * group.pods // looked_at
        left -= pods
        yield group._replace(template=Template(group.template.namespace, group.template.pod, own[0]), pods=pods)
