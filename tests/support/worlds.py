"""Generated clusters, and policies for them. What a tier declares here is true."""

import random
from dataclasses import dataclass, field
from itertools import product

import yaml

from tests.support.autoscaler import Pool
from tests.support.clusters import ARCH, HOST, OS, ZONE, storage_class
from tests.support.commands import run
from tests.support.workloads import CAPACITY, DEVICES, NODE_CORES, POOL, ZONES, generate

STYLES = ("init", "rules", "auto", "names", "overflow", "split")
GROUP = "example.com/group"
_MOST_NEW_NODES = 40


@dataclass
class WorldPool(Pool):
    """Its templates are the nodes that it lacks, since those that it has at the start have room to spare."""

    usual: list = field(default_factory=list)
    """Its nodes on a busy day."""
    initial: list = field(default_factory=list)
    """Those of them that it has when the workloads arrive."""
    elastic: bool = False
    trouble: str = ""
    spare: int | None = None
    """The millicores that are left on each node, if other pods fill it."""

    @property
    def possible(self):
        return self.usual + self.templates


class World:
    def __init__(self, seed, workloads):
        self.seed, self.style = seed, STYLES[seed % len(STYLES)]
        self.chance = chance = random.Random(seed)
        names = [f"p{number}" for number in range(chance.randint(4, 6))]
        at_zero = chance.sample(names[1:], len(names) // 2)
        self.pools = {name: self._pool(name, name in at_zero) for name in names}
        self.nodes = [node for pool in self.pools.values() for node in pool.initial]
        self.policy = getattr(self, f"_{self.style}_policy")()
        self._close_tiers()
        self.workloads = [generate(f"w{number}", self, chance) for number in range(workloads)]

    def cluster_objects(self):
        sandbox = {
            "handler": "vm",
            "overhead": {"podFixed": {"cpu": "10"}},
            "scheduling": {"nodeSelector": {"vm": "y"}},
        }
        return [
            *self.nodes,
            storage_class("late"),
            storage_class("late-b", zones=["b"]),
            storage_class("at-once", "Immediate"),
            storage_class("local", local=True),
            {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "sandbox"}, **sandbox},
        ]

    def pools_of(self, tier):
        """Those that a tier of the policy selects, by its name."""
        names = next(iter(self.policy["tiers"][tier].get("nodeSelector", {}).values()), [])
        names = tier if tier in self.pools else names  # Its selector may be misspelt.
        return [
            pool for name, pool in self.pools.items() if name == names or (isinstance(names, list) and name in names)
        ]

    def _pool(self, name, at_zero):
        """The first is plain, so that most workloads have somewhere to run."""
        chance, is_first = self.chance, name == "p0"
        odd = lambda share: not is_first and chance.random() < share  # noqa: E731
        labels = {POOL: name, GROUP: name, OS: "windows" if odd(0.15) else "linux"}
        labels |= {CAPACITY: "SPOT" if odd(0.3) else "ON_DEMAND", "generation": str(chance.randint(4, 7))}
        labels |= {key: "y" for key in ("ssd", "vm") if chance.random() < 0.5}
        taints = [{"key": "node.kubernetes.io/os", "value": "windows"}] if labels[OS] == "windows" else []
        if odd(0.55):
            own = {"key": chance.choice(["pool", "reserved"]), "value": name}
            own["effect"] = chance.choice(["NoSchedule", "NoExecute"])
            taints.append({"key": "pool", "value": "shared"} if odd(0.3) else own)
        devices = {resource: amount for resource, amount in DEVICES.items() if odd(0.4)}
        cores = chance.choice(NODE_CORES[1 if is_first else 0 :])
        archs = ["amd64", "arm64"] if odd(0.15) else ["arm64" if odd(0.2) else "amd64"]
        zones = chance.sample(ZONES, chance.choice([2, 3, 3] if is_first else [1, 2, 3, 3]))
        is_shrunk, pool = at_zero or odd(0.3), WorldPool(name, [], _MOST_NEW_NODES)
        pool.elastic = cores < NODE_CORES[-1] and odd(0.3)
        for zone in zones:
            own_archs, own_cores, own_taints = archs, cores, taints
            # Some pools are not alike in all zones. No tier can declare that, so such a pool has all of its nodes.
            if not (is_shrunk or pool.elastic) and odd(0.25):
                own_archs, own_cores = [chance.choice(["amd64", "arm64"])], chance.choice(NODE_CORES)
                own_taints = [*taints, {"key": "broken", "value": "disk"}] if odd(0.4) else taints
            for index in range(3):
                passing = [{"key": "node.kubernetes.io/unschedulable"}] if index == 2 else []
                own = labels | {ZONE: zone, ARCH: own_archs[index % len(own_archs)]}
                pool.usual.append(_node(f"{name}-{zone}{index}", own, own_taints + passing, own_cores, devices))
        pool.initial = [] if at_zero else pool.usual[:1] if is_shrunk else pool.usual
        for size, zone, arch in product([cores] * is_shrunk + [NODE_CORES[-1]] * pool.elastic, zones, archs):
            pool.templates.append(_node("new", labels | {ZONE: zone, ARCH: arch}, taints, size, devices))
        return pool

    def _init_policy(self):
        """Written on a busy day."""
        nodes = [node for pool in self.pools.values() for node in pool.usual]
        written = yaml.safe_load(run("init", "-", stdin={"kind": "List", "items": nodes}).stdout)
        written.pop("rescue", None)
        return written | {"mode": "enforce", "defaultTier": "auto"}

    def _names_policy(self):
        """A tier that can grow declares them. Most others declare nothing, as people first write them."""
        tiers = {}
        for name, pool in self.pools.items():
            shared = [taint for taint in pool.usual[0]["spec"]["taints"] if taint["key"] != "broken"]
            others = [other for other in self.pools if other != name]
            fallback = self.chance.sample(others, self.chance.choice([0, 0, 1, 2]))
            tiers[name] = {"nodeSelector": {POOL: name}, "tolerations": shared, "fallback": fallback}
            if pool.templates or self.chance.random() < 0.3:
                tiers[name] |= _declaration(pool)
            tiers[name]["elastic"] = pool.elastic
        return {"tiers": tiers, "attributes": {"team": {"key": "team"}}}

    def _rules_policy(self):
        large, batch, rest = self.chance.sample(list(self.pools), 3)
        rules = [{"when": {"cpu": {"atLeast": 1}}, "tier": large}, {"when": {"team": "batch"}, "tier": batch}]
        return self._names_policy() | {"rules": rules, "defaultTier": rest}

    def _auto_policy(self):
        policy = self._names_policy()
        for name, tier in policy["tiers"].items():
            tier["allocatable"] = _least_room(self.pools[name].usual)
            tier["price"] = round(int(tier["allocatable"]["cpu"]) * self.chance.uniform(0.02, 0.06), 3)
        return policy | {"defaultTier": "auto"}

    def _overflow_policy(self):
        """Tiers that overflow, at once or after a wait, some by another key; and one that is several pools."""
        chance, policy = self.chance, self._rules_policy()
        tiers, pair = policy["tiers"], chance.sample([n for n, p in self.pools.items() if p.initial], 2)
        for name, tier in tiers.items():
            if chance.random() < 0.3:
                tier["nodeSelector"] = {GROUP: name}
        tolerations = [each for name in pair for each in tiers[name]["tolerations"]]
        tiers["both"] = {"nodeSelector": {POOL: pair}, "tolerations": tolerations}
        for name, tier in tiers.items():
            to = chance.sample([other for other in tiers if other != name], chance.choice([1, 2]))
            tier["overflow"] = {"to": to, "after": chance.choice([None, "1h"])}
        return policy | {"defaultTier": chance.choice(["both", policy["defaultTier"]])}

    def _split_policy(self):
        """Each rule names a split, so that a workload's pods take turns between two pools."""
        policy = self._rules_policy()
        for number, naming in enumerate([*policy["rules"], policy]):
            key = "tier" if "when" in naming else "defaultTier"
            other = self.chance.choice([name for name in self.pools if name != naming[key]])
            parts = [{"tier": name, "percent": 50} for name in (naming[key], other)]
            naming[key] = f"split{number}"
            policy["tiers"][naming[key]] = {"split": parts}
        return policy

    def _close_tiers(self):
        """A pool that is in two tiers stays open, since the other one would be a lawful way in."""
        tiers = self.policy["tiers"]
        in_two = [pool.name for pool in self.pools_of("both")] if "both" in tiers else []
        self.policy["attributes"] = {"team": {"key": "team"}}
        for name in (name for name in self.pools if name not in in_two):
            closings = [{}, {"never": [{"team": "batch"}]}, {"namespaces": ["*-plain", "*-asking"]}]
            tiers[name] |= self.chance.choices(closings, [6, 2, 1])[0]


def _node(name, labels, taints, cores, devices):
    room = {"cpu": str(cores), "memory": f"{cores * 4}Gi", "pods": "500", **devices}
    beta = {f"beta.{key}": labels[key] for key in (OS, ARCH)}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {**labels, **beta, HOST: name}},
        "spec": {"taints": [{"effect": "NoSchedule", **taint} for taint in taints]},
        "status": {"allocatable": room, "capacity": room},
    }


def _least_room(nodes):
    least = min((node["status"]["allocatable"] for node in nodes), key=lambda room: int(room["cpu"]))
    return {resource: amount for resource, amount in least.items() if resource != "pods"}


def _declaration(pool):
    nodes, labels = pool.usual, {}
    for key, node in product((OS, ARCH, ZONE, CAPACITY, "generation", "ssd", "vm"), nodes):
        if key in node["metadata"]["labels"]:
            labels[key] = sorted({*labels.get(key, ()), node["metadata"]["labels"][key]})
    room = _least_room(nodes)
    if pool.elastic:
        room = {resource: room.get(resource, 0) for resource in DEVICES}
    return {"nodeLabels": labels, "allocatable": room}
