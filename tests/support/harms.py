"""What counts as harm to a workload. It goes by where the pods ended, and uses none of the engine's checks."""

import json
from dataclasses import dataclass
from fnmatch import fnmatch

from tests.support.clusters import ARCH, OS
from tests.support.pods import TIER, record_of
from tests.support.workloads import NAMESPACES, POOL


@dataclass
class Ending:
    """One workload's pods at the end of a run."""

    world: object
    workload: object
    pods: list
    nodes: dict
    # Only a run with rescue knows the rest.
    fault: str = ""
    seconds: float = 0
    """Until its last pod was bound."""
    deleted: int = 0

    @property
    def records(self):
        return [record_of(each) or {} for each in self.pods]

    @property
    def hold(self):
        """The loosest among its pods."""
        if not all("tier" in record for record in self.records) or not self.pods:
            return "alone"
        return "loose" if any(record.get("loose") for record in self.records) else "pinned"

    @property
    def unbound(self):
        if len(self.pods) < len(self.workload.pods):
            return "refused"
        waiting = [each for each in self.pods if "nodeName" not in each["spec"]]
        return f"Pending: {[c.get('message') for c in waiting[0]['status'].get('conditions', ())]}" if waiting else ""

    @property
    def runs(self):
        """For pods that poolfit has not touched."""
        return not self.unbound and all(self._labels(each)[OS] == _system(each) for each in self.pods)

    @property
    def spread(self):
        """How many domains of its hard spread have one of its pods."""
        spreads = self.pods[-1]["spec"].get("topologySpreadConstraints", ())
        if not spreads or "follower" in self.workload.features:
            return 0
        return len({self._labels(each)[spreads[0]["topologyKey"]] for each in self.pods})

    def misplaced(self):
        """Harm that no luck can excuse: poolfit brought a pod to a node on which it must not run."""
        for each in (each for each in self.pods if "nodeName" in each["spec"]):
            if harm := self._wrong_system(each) or self._second_architecture(each) or self._closed_tier(each):
                return f"{harm}, on {each['spec']['nodeName']}"
        return self.fault

    def is_on(self, pod, tier):
        return self._labels(pod)[POOL] in [pool.name for pool in self.world.pools_of(tier)]

    def _labels(self, pod):
        return self.nodes[pod["spec"]["nodeName"]]["metadata"]["labels"]

    def _is_our_doing(self, pod):
        """Whether poolfit opened the pod's node to it, or sent it there. Any other node is the scheduler's luck."""
        record, node = record_of(pod) or {}, self.nodes[pod["spec"]["nodeName"]]
        return not self._was_open(node) or ("tier" in record and self.is_on(pod, record["tier"]))

    def _was_open(self, node):
        own = self.workload.pods[0]["spec"].get("tolerations", ())
        return all(
            any(
                t.get("key", taint["key"]) == taint["key"] and t.get("effect", taint["effect"]) == taint["effect"]
                for t in own
            )
            for taint in node["spec"].get("taints", ())
        )

    def _wrong_system(self, pod):
        """A pod that names a Windows tier, and no system, is taken at its word."""
        system = self._labels(pod)[OS]
        if system == _system(pod) or ("os" not in pod["spec"] and self._has_only(self._named_tier(), OS, system)):
            return ""
        return f"the wrong system, {system}" if self._is_our_doing(pod) else ""

    def _second_architecture(self, pod):
        """The pod may have any that it names or could get without poolfit, and that of a tier which has only one.

        That must not be a tier that `auto` chose, nor a fallback of tiers that all lack the architecture.
        """
        arch, spec = self._labels(pod)[ARCH], self.workload.pods[0]["spec"]
        usual = [node for pool in self.world.pools.values() for node in pool.possible if self._was_open(node)]
        tiers = [self._named_tier(), *(each.get("tier") for each in self.records if self._was_meant(each, arch))]
        is_fine = (
            arch in json.dumps([spec.get("nodeSelector"), spec.get("affinity")])
            or any(node["metadata"]["labels"][ARCH] == arch for node in usual)
            or any(self._has_only(tier, ARCH, arch) for tier in tiers)
        )
        return "" if is_fine else f"a second architecture, {arch}"

    def _was_meant(self, record, arch):
        tiers = self.world.policy["tiers"]
        if record.get("reason") not in ("auto", "fallback") or tiers[record["tier"]].get("auto"):
            return True
        before = {name: tier.get("fallback") or tier.get("overflow", {}).get("to", ()) for name, tier in tiers.items()}
        own = [name for name, others in before.items() if record["tier"] in others and record["reason"] == "fallback"]
        pools = [pool for name in own for pool in self.world.pools_of(name)]
        return any(node["metadata"]["labels"][ARCH] == arch for pool in pools for node in pool.possible)

    def closed_pools(self, pod):
        meta, tiers = pod["metadata"], self.world.policy["tiers"]
        return [
            name
            for name in self.world.pools
            if {"team": meta["labels"]["team"]} in tiers[name].get("never", ())
            or not any(fnmatch(f"a-{self.workload.namespace}", each) for each in tiers[name].get("namespaces", "*"))
        ]

    def _closed_tier(self, pod):
        """A pod that was to get a tier must be kept off the closed ones too, unless it selects one of them itself."""
        pool, record = self._labels(pod)[POOL], record_of(pod) or {}
        own = self.workload.pods[0]["spec"]
        is_kept_off = record.get("reason") not in (None, "missed", "no-tier", "pod-selector") and not any(
            f'"{key}"' in json.dumps([own.get("nodeSelector"), own.get("affinity", {}).get("nodeAffinity")])
            for key in self.world.policy["tiers"][pool]["nodeSelector"]
        )
        return "a closed tier" if pool in self.closed_pools(pod) and (is_kept_off or self._is_our_doing(pod)) else ""

    def _named_tier(self):
        """By the pod or its namespace, or else by its own selector."""
        own, inherited = self.workload.pods[0]["metadata"].get("annotations", {}), NAMESPACES[self.workload.namespace]
        selected = [record.get("tier") for record in self.records if record.get("reason") == "pod-selector"]
        return next(iter(selected), own.get(TIER) or inherited.get("labels", {}).get(TIER))

    def _has_only(self, tier, key, value):
        pools = self.world.pools_of(tier) if tier else []
        return {node["metadata"]["labels"][key] for pool in pools for node in pool.possible} == {value}


def _system(pod):
    return pod["spec"].get("os", {}).get("name", "linux")
