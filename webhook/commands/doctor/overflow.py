"""Whether each overflow with `after` has the taints and the controller that it needs."""

from collections.abc import Iterator, Sequence

from webhook.cluster.api import Api, ClusterError
from webhook.cluster.heartbeat import is_beating
from webhook.cluster.installation import Installation
from webhook.commands.doctor.finding import Finding, fault, note, ok
from webhook.engine.basics.wording import listed
from webhook.engine.nodes.node import Node
from webhook.engine.tiers.policy import Policy


def check_overflow(api: Api, installation: Installation, policy: Policy, nodes: Sequence[Node]) -> Iterator[Finding]:
    waiting = [tier for tier in policy.all_tiers if tier.overflow_after]
    for tier in waiting:
        for target in policy.tiers_named(tier.overflow):
            own = [node for node in nodes if node.matches(target.wanted) and not node.matches(tier.wanted)]
            if bare := [node.name for node in own if not node.untolerated(tier.tolerations)]:
                message = f"tier {tier.name} is only preferred: no taint holds its pods back from {listed(bare, 3)}"
                yield note("tier-wait-idle", message, f"taint the nodes of tier {target.name}, or remove after")
    if not waiting:
        return
    try:
        beating = is_beating(api, installation)
    except ClusterError as error:
        yield note("controller-unchecked", str(error), "run doctor as someone who may read that Lease")
        return
    if beating:
        yield ok("controller-runs", "a controller runs, and opens overflow tiers to pods that wait")
    else:
        message = (
            f"tier {listed([tier.name for tier in waiting])} overflows after a wait, and no controller runs to end it"
        )
        yield fault(
            "controller-missing", message, "add the component manifests/components/controller, or controller.enabled"
        )
