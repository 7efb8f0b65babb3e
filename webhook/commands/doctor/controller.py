"""Whether `after`, `rescue` and `moveBack` have the controller that they need, and what detours it has recorded."""

from collections import Counter
from collections.abc import Iterator, Sequence

from webhook.cluster.api import Api, ClusterError
from webhook.cluster.detours import MOST_DETOURS, NAME, read_stored
from webhook.cluster.heartbeat import CONTROLLER, MOVE_BACK, RESCUE, is_beating
from webhook.cluster.installation import Installation
from webhook.commands.doctor.finding import Finding, fault, note, ok
from webhook.engine.basics.wording import counted, listed, quoted
from webhook.engine.nodes.node import Node
from webhook.engine.tiers.policy import Policy


def check_controller(api: Api, installation: Installation, policy: Policy, nodes: Sequence[Node]) -> Iterator[Finding]:
    yield from _check_taints(policy, nodes) if policy.rescue_after is None else ()
    try:
        yield from _check_leases(api, installation, policy)
        yield from _check_detours(api, installation) if policy.rescue_after is not None else ()
    except ClusterError as error:
        yield note("controller-unchecked", str(error), "run doctor as someone who may read that")


def _check_taints(policy: Policy, nodes: Sequence[Node]) -> Iterator[Finding]:
    for tier in (each for each in policy.all_tiers if each.overflow_after):
        for target in policy.tiers_named(tier.overflow):
            own = [node for node in nodes if node.matches(target.wanted) and not node.matches(tier.wanted)]
            if bare := [node.name for node in own if not node.untolerated(tier.tolerations)]:
                message = f"tier {tier.name} is only preferred: no taint holds its pods back from {listed(bare, 3)}"
                yield note(
                    "tier-wait-idle", message, f"add rescue to the policy, or taint the nodes of tier {target.name}"
                )


def _check_leases(api: Api, installation: Installation, policy: Policy) -> Iterator[Finding]:
    if waiting := [tier.name for tier in policy.all_tiers if tier.overflow_after]:
        if is_beating(api, installation, CONTROLLER):
            yield ok("controller-runs", "a controller runs, and opens overflow tiers to pods that wait")
        else:
            message = f"tier {listed(waiting)} overflows after a wait, and no controller runs to end it"
            yield fault("controller-missing", message, "add the component controller, or set controller.enabled")
    wanted = (
        ("rescue", "rescue", RESCUE, policy.rescue_after is not None),
        ("moveBack", "move-back", MOVE_BACK, policy.move_back),
    )
    for key, component, lease, is_wanted in wanted:
        if is_wanted and is_beating(api, installation, lease):
            yield ok(f"{component}-runs", f"a controller runs with the rights that {key} needs")
        elif is_wanted:  # Pods are placed as safely as without the key, so this is no fault.
            message = f"the policy has {key}, and no controller runs with the rights for it"
            remedy = f"add the components controller and {component}, or set controller.enabled and {key}.enabled"
            yield note(f"{component}-missing", message, remedy)


def _check_detours(api: Api, installation: Installation) -> Iterator[Finding]:
    stored = read_stored(api, installation)
    for tier, count in sorted(Counter(each.tier for each in stored.by_key.values() if each.step).items()):
        message = (
            f"a detour leads out of tier {quoted(tier)} for {counted(count, 'owner')}, whose pods found no node there"
        )
        yield note("tier-detoured", message, "nothing, if that was a shortage; else correct the tier or its pool")
    if stored.damaged or len(stored.by_key) >= MOST_DETOURS:
        state = f"has {counted(stored.damaged, 'damaged line')}" if stored.damaged else "is full"
        yield note(
            "detours-unrecorded", f"ConfigMap {NAME} {state}, so some pods wait longer", "see the controller's log"
        )
