"""Writes pools as the text of a policy, with the comments that its first reader needs."""

from collections.abc import Iterator, Sequence

from webhook.cluster.installation import Installation
from webhook.cluster.resources import DAEMONSETS
from webhook.commands.init.caution import reasons_to_ask, usual_architecture
from webhook.commands.init.pools import Pool
from webhook.commands.init.survey import Survey
from webhook.documents.text import InputError
from webhook.documents.yaml_writer import comment, inline
from webhook.engine.basics.wording import counted, listed
from webhook.engine.nodes.arm import AMD64
from webhook.engine.nodes.node import Node, is_auto_provisioned, is_made_to_measure
from webhook.engine.nodes.node_kind import ARCH, INSTANCE_TYPE
from webhook.engine.nodes.taints import Taint
from webhook.policy.load import MAX_BYTES
from webhook.policy.values import amounts_as_written

_SYSTEM_NAMESPACE = "kube-system"

_NO_AUTO = "\n# First take `auto: false` off the tiers that any pod may be sent to: every tier below has it."
_HEAD = """\
# Made by `poolfit init` from {nodes} and {daemonsets}.
# A pool that is scaled to zero has no node to learn from: unless it is a NodePool, add its tier by hand.
apiVersion: poolfit.dev/v1

# audit records each decision on its pod, and steers nothing. Once the records look right, write enforce.
mode: audit

# A pod asks for a tier with the annotation or label poolfit.dev/tier, on itself or on its namespace.
# To have poolfit choose by size for the pods that ask for none, write auto.{no_auto}
defaultTier: default

# A pod that finds no node for this long is made again, held less tightly. This needs the component rescue.
rescue: {{ after: 5m }}

skip:
  namespaces: {skipped}

# allocatable is what one node offers to pods, and reserved is what DaemonSets and static pods take of that.
# A tier can also have a price, a fallback, the namespaces that may use it, and warm nodes.
tiers:"""


def policy_text(survey: Survey, pools: Sequence[Pool], unpooled: Sequence[Node]) -> str:
    arch = usual_architecture(survey.nodes)
    reasons = {pool.name: list(reasons_to_ask(pool, arch)) for pool in pools}
    # Beside an amd64 node, auto takes a pod to be for amd64, and would never choose the cluster's usual pools.
    chosen = arch if arch != AMD64 and any(node.labels.get(ARCH) == AMD64 for node in survey.nodes) else None
    head = _HEAD.format(
        no_auto=_NO_AUTO if all(reasons.values()) else "",
        nodes=counted(len(survey.nodes), "node"),
        daemonsets=counted(len(survey.objects[DAEMONSETS]), "DaemonSet"),
        skipped=inline([_SYSTEM_NAMESPACE, Installation.namespace]),
    )
    lines = [head, *(f"  {line}" for pool in pools for line in _tier(pool, reasons[pool.name], chosen))]
    lines.append("  default: {} # Schedule anywhere.")
    if unpooled:
        lines.append(f"  {comment(in_no_tier(unpooled))}")
    text = "\n".join(lines) + "\n"
    if len(text.encode()) > MAX_BYTES:
        advice = "name a label that more nodes share, with --by"
        raise InputError(
            f"{survey.origin}: {len(pools):,} pools are more than a policy's {MAX_BYTES >> 20}MiB; {advice}"
        )
    return text


def in_no_tier(nodes: Sequence[Node]) -> str:
    cause = "for lack of the pool label"
    if any(is_auto_provisioned(node.labels) for node in nodes):
        cause += ", or as GKE makes and deletes their nap- pool by itself"
    return f"In no tier, {cause}: {listed([node.name for node in nodes], 4)}."


def _tier(pool: Pool, reasons: Sequence[str], chosen_arch: str | None) -> Iterator[str]:
    types = sorted({node.labels[INSTANCE_TYPE] for node in pool.nodes if INSTANCE_TYPE in node.labels})
    summary = counted(len(pool.nodes), "node") + (f": {listed(types, 4)}" if types else "")
    yield f"{inline(pool.name)}: {comment(summary)}"
    yield from (f"  {comment(remark)}" for remark in pool.remarks)
    yield f"  nodeSelector: {inline(pool.selector)}"
    if pool.taints:
        yield "  tolerations:"
        yield from (f"    - {inline(toleration_for(taint))}" for taint in pool.taints)
    amounts = {"allocatable": amounts_as_written(pool.allocatable), "reserved": amounts_as_written(pool.reserved)}
    yield from (f"  {key}: {inline(value)}" for key, value in amounts.items() if value)
    if pool.is_made_to_measure and not is_made_to_measure(pool.selector):
        yield "  elastic: true"
    if pool.labels:
        yield "  nodeLabels:"
        yield from (f"    {inline(key)}: {inline(each if each[1:] else each[0])}" for key, each in pool.labels.items())
    if pool.is_for_system:
        yield f"  namespaces: [{_SYSTEM_NAMESPACE}] # Its taint keeps it for the cluster's own pods."
    if reasons:
        yield f"  auto: false {comment('A pod must ask for it: ' + '; '.join(reasons) + '.')}"
    elif chosen_arch:
        yield f"  auto: true {comment(f'Most nodes are {chosen_arch}, so every image is taken to run on that.')}"


def toleration_for(taint: Taint) -> dict[str, str]:
    match = {"value": taint.value} if taint.value else {"operator": "Exists"}
    return {"key": taint.key, **match, "effect": taint.effect}
