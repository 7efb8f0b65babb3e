"""The pools that a pod should have to ask for, which `auto` must therefore not choose."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from webhook.commands.init.pools import Pool
from webhook.engine.basics.globs import Globs
from webhook.engine.basics.wording import listed
from webhook.engine.checks.system import WINDOWS
from webhook.engine.nodes.node import Node
from webhook.engine.nodes.node_kind import ARCH, OS
from webhook.engine.nodes.spot import is_spot
from webhook.engine.nodes.taints import Taint
from webhook.policy.schema import ACCELERATORS

_SYSTEM = {"kubernetes.azure.com/mode": "system", "node-role.kubernetes.io/control-plane": ""}
_NAMES_AN_ACCELERATOR = re.compile(r"[gt]pu|neuron|gaudi|accelerator", re.IGNORECASE)


def usual_architecture(nodes: Sequence[Node]) -> str | None:
    """Returns the architecture of most Linux nodes. A tie goes to the first by name, which is amd64."""
    counts = Counter(node.labels[ARCH] for node in nodes if ARCH in node.labels and node.labels.get(OS) != WINDOWS)
    return max(sorted(counts), key=counts.__getitem__, default=None)


def reasons_to_ask(pool: Pool, usual_arch: str | None) -> Iterator[str]:
    if pool.is_for_system or _has_any(pool, _SYSTEM):
        yield "it is for the cluster's own pods"
    elif taints := [str(each) for each in pool.taints if each.repels and not _is_for_accelerator(each, pool)]:
        yield f"it has the taint {listed(taints, 3)}"
    if pool.is_made_to_measure:
        yield "its nodes are made to measure, and dividing pods by size among such pools costs more"
    if any(is_spot(node.labels) for node in pool.nodes):
        yield "its nodes are spot, and can be taken away"
    if _has_any(pool, {OS: WINDOWS}):
        yield "it runs Windows"
    others = sorted({node.labels[ARCH] for node in pool.nodes if ARCH in node.labels} - {usual_arch})
    if usual_arch and others:
        yield f"it is {listed(others)}, where most nodes are {usual_arch}"


def _has_any(pool: Pool, labels: dict[str, str]) -> bool:
    return any(key in n.labels and n.labels[key].lower() == value for n in pool.nodes for key, value in labels.items())


def _is_for_accelerator(taint: Taint, pool: Pool) -> bool:
    accelerators = Globs(ACCELERATORS)
    has_some = any(amount and resource in accelerators for resource, amount in pool.allocatable.items())
    return has_some and (
        taint.key in accelerators or _NAMES_AN_ACCELERATOR.search(f"{taint.key} {taint.value}") is not None
    )
