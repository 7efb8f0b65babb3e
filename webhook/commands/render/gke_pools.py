"""Turns tiers and `cloud.gke` into node pools whose labels and taints are the ones that the tiers expect."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from webhook.documents.yaml_reader import KeyPath
from webhook.engine.basics.wording import listed, quoted
from webhook.engine.nodes.arm import architecture_of
from webhook.engine.nodes.node_kind import ARCH, OS, ZONE
from webhook.engine.nodes.selectors import matches
from webhook.engine.nodes.taints import Taint
from webhook.engine.tiers.policy import Policy
from webhook.engine.tiers.tier import Tier
from webhook.policy.cloud_schema import GkePoolSection, GkeSection, GkeSystemPoolSection
from webhook.policy.faults import Fault

GPU = "nvidia.com/gpu"
_POOL = "cloud.google.com/gke-nodepool"
_SANDBOX = "sandbox.gke.io/runtime"
_POOL_NAME = re.compile(r"[a-z]([-a-z0-9]{0,38}[a-z0-9])?")
# GKE sets the labels of these domains itself. The compute class is the one that it leaves to a pool's owner.
_GKE_LABEL = re.compile(r"(.*\.)?(kubernetes\.io|k8s\.io|gke\.io|cloud\.google\.com)/(?!compute-class$).*")
# GKE sets these taints itself, and refuses a pool that names one.
_GKE_TAINT = re.compile(r"((.*\.)?gke\.io|(node\.)?kubernetes\.io)/.*|google\.com/tpu")


@dataclass(frozen=True)
class GkePool:
    name: str
    settings: GkePoolSection
    labels: dict[str, str] = field(default_factory=dict)
    taints: list[Taint] = field(default_factory=list)
    zones: list[str] = field(default_factory=list)
    gpus: int = 0
    gvisor: bool = False

    @property
    def given_labels(self) -> dict[str, str | None]:
        """What GKE puts on the nodes by itself; None for a label that it does not put on these."""
        settings, family = self.settings, self.settings.machine_type.partition("-")[0]
        return {
            _POOL: self.name,
            ARCH: architecture_of(settings.machine_type),
            OS: "linux",
            "node.kubernetes.io/instance-type": settings.machine_type,
            "cloud.google.com/machine-family": "n1" if family == "custom" else family,
            "cloud.google.com/gke-spot": "true" if settings.spot else None,
            "cloud.google.com/gke-accelerator": settings.gpu_type,
            _SANDBOX: "gvisor" if self.gvisor else None,
        }

    @property
    def given_taints(self) -> list[Taint]:
        """Returns the taints that GKE adds, but not that of GPU nodes, which pods that request a GPU tolerate.

        That of gVisor's nodes is left out too, since the pods of its RuntimeClass tolerate it.
        """
        return [Taint(ARCH, "arm64", "NoSchedule")] if self.given_labels[ARCH] == "arm64" else []

    def admits(self, tier: Tier) -> bool:
        selected = matches(
            tier.wanted, {key: value for key, value in (self.labels | self.given_labels).items() if value is not None}
        )
        taints = [*self.taints, *self.given_taints]
        return selected and all(taint.is_tolerated_by(tier.tolerations) for taint in taints if taint.repels)


def plan_pools(policy: Policy, gke: GkeSection, faults: list[Fault]) -> list[GkePool]:
    """Returns the pools to create, with the system pool first."""
    system = gke.system_pool or GkeSystemPoolSection.model_validate({})
    pools: dict[KeyPath, GkePool] = {("cloud", "gke", "systemPool"): GkePool(system.name or "system-pool", system)}
    for name, settings in sorted(gke.pools.items()):
        at: KeyPath = ("cloud", "gke", "pools", name)
        pools[at] = _pool(policy.tiers[name], settings)
        faults += [Fault(at, message) for message in _disagreements(policy.tiers[name], pools[at])]
    names: set[str] = set()
    for at, pool in pools.items():
        if not _POOL_NAME.fullmatch(pool.name):
            rule = "give it a name of at most 40 characters from a-z, 0-9 and '-', beginning with a letter"
            faults.append(Fault(at, f"GKE takes no pool named {quoted(pool.name)}: {rule}"))
        elif pool.name in names:
            faults.append(Fault(at, f"another pool is named {pool.name} too"))
        if pool.settings.gpu_type and not pool.gpus:
            faults.append(Fault((*at, "gpuType"), f"needs a tier with {GPU} in its allocatable, for the number"))
        names.add(pool.name)
    for tier in policy.tiers.values():
        if tier.name not in gke.pools and not any(pool.admits(tier) for pool in pools.values()):
            example = f"{tier.name}: {{ machineType: e2-standard-4, maxNodes: 10 }}"
            faults.append(Fault(("cloud", "gke", "pools"), f"tier {tier.name} would have no nodes; add `{example}`"))
    return list(pools.values())


def unchecked_labels(tier: Tier, pools: list[GkePool]) -> list[str]:
    """The labels that the tier selects, and that a pool can neither set nor foretell from its settings."""
    return [key for key in tier.selects if _GKE_LABEL.fullmatch(key) and key not in (*pools[0].given_labels, ZONE)]


def _pool(tier: Tier, settings: GkePoolSection) -> GkePool:
    taints: dict[tuple[str, str], Taint] = {}  # A node has one taint for a key and an effect.
    for toleration in tier.tolerations:
        taint = Taint(toleration.key, toleration.value, toleration.effect or "NoSchedule")
        if taint.key not in ("", GPU) and not (taint.is_transient or _GKE_TAINT.fullmatch(taint.key)):
            taints.setdefault((taint.key, taint.effect), taint)
    return GkePool(
        settings.name or tier.node_selector.get(_POOL) or tier.name,
        settings,
        labels={key: min(values) for key, values in tier.labels.items() if not _GKE_LABEL.fullmatch(key)},
        taints=list(taints.values()),
        zones=sorted(tier.labels.get(ZONE, ())),
        gpus=tier.room.get(GPU, 0),
        gvisor=_SANDBOX in tier.labels or any(toleration.key == _SANDBOX for toleration in tier.tolerations),
    )


def _disagreements(tier: Tier, pool: GkePool) -> Iterator[str]:
    if not tier.selects:
        yield "the tier has no nodeSelector, so nothing would send its pods to this pool"
    for key, values in tier.labels.items():
        if key in pool.labels and len(values) > 1:
            yield f"the tier has several values of {key} ({listed(sorted(values))}), and a pool can have only one"
        elif key in pool.given_labels and (given := pool.given_labels[key]) not in values:
            actual = f"label this pool's nodes {key}={given}" if given else "not put that label on this pool's nodes"
            yield f"the tier expects {key}={listed(sorted(values))}, but GKE will {actual}"
    for taint in pool.given_taints:
        if not taint.is_tolerated_by(tier.tolerations):
            yield f"GKE gives {pool.settings.machine_type} nodes the taint {taint}, which the tier does not tolerate"
    if pool.gpus and not pool.settings.gpu_type:
        yield f"the tier lists {GPU}, so the pool needs a gpuType, such as nvidia-l4"
