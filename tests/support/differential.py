"""Gives a generated world's workloads to the real scheduler: without poolfit, with it, and pinned to their tiers."""

import copy
import json
from collections import Counter
from dataclasses import dataclass, replace

import msgspec

from tests.support.clusters import ARCH, HOST, OS, ZONE
from tests.support.harms import Ending
from tests.support.lanes import Lane, cluster_of
from tests.support.pods import pod, policy, record_of
from tests.support.processes import eventually
from tests.support.server import Server
from tests.support.workloads import NAMESPACES, POOL
from webhook.engine.decide import decide
from webhook.engine.pod import Namespace, Pod

STEERED, IGNORED = {"steered": "yes"}, {"poolfit.dev/ignore": "true"}
ON_STRICT, BY_NEVER, FOR_OWNER = "on a strict tier", "by never or namespaces", "for want of an owner"


@dataclass
class Result:
    """For a workload that runs without poolfit."""

    ending: Ending
    """With poolfit."""
    harm: str = ""
    retried: str = ""
    """What went wrong at first, if the workload was then given the cluster to itself."""
    waits_for: str = ""
    """What the policy or the workload itself has it wait for, if that is why it does not run."""
    was_pinned: bool = False
    runs_in_tier: bool = False
    """Whether it also runs when it is pinned, blindly, to the tier that the policy names."""
    needlessly_alone: bool = False

    def __str__(self):
        workload, messages = self.ending.workload, [record.get("message") for record in self.ending.records]
        what = self.harm or (f"retried after {self.retried}" if self.retried else "left alone")
        return f"{workload.name} {workload.kind} {workload.features}: {what}; {list(dict.fromkeys(messages))}"


def compare(world, folder):
    (folder / "policy.json").write_text(json.dumps(world.policy))
    with (
        cluster_of(world, folder) as cluster,
        Server(folder, "--policy", folder / "policy.json", "--kubeconfig", cluster.kubeconfig, tls=True) as server,
    ):
        cluster.register_webhook(server, namespaceSelector={"matchLabels": STEERED})
        probed = cluster.add_namespace(labels=STEERED)
        eventually(lambda: record_of(cluster.create(pod(tier="?"), probed, dryRun="All")), "the webhook")

        def steered(workloads):
            eventually(lambda: sees_initial_nodes(server, world), "poolfit to see the pools shrink")
            return run(cluster, world, workloads, STEERED)

        plain = run(cluster, world, world.workloads)
        results = differences(cluster, world, plain, steered)
        _pin_blindly(cluster, world, plain, results)
        assert server.metric("poolfit_decisions_total", outcome="error") is None
        return results


def sees_initial_nodes(server, world):
    return server.metric("poolfit_objects_cached", resource="nodes") == len(world.nodes)


def run(cluster, world, workloads, labels=IGNORED):
    """All workloads arrive before the autoscaler starts, so that each meets the pools at zero."""
    with Lane(cluster, world, labels) as lane:
        for workload in workloads:
            lane.submit(workload)
        pods, nodes = lane.settle(), lane.nodes()
        return {each.name: Ending(world, each, pods[each.name], nodes) for each in workloads}


def differences(cluster, world, plain, steered, excuse=lambda ending: ""):
    """`plain` has the endings without poolfit, and `steered` runs workloads with it.

    Workloads share the cluster, and may fill each other's nodes or bring new ones. So one that waits, or is spread less
    widely, has it to itself once more without poolfit, kept by hand to the pools that the policy allows it. Only one
    that waits gets a second run with poolfit too.
    """
    results = []
    for name, ending in steered([each.workload for each in plain.values() if each.runs]).items():
        result = Result(ending, ending.misplaced(), waits_for=excuse(ending) if ending.unbound else "")
        if not (result.harm or result.waits_for) and (loss := _loss(ending, plain[name])):
            fenced, limit = _within_limits(ending)
            alone = run(cluster, world, [fenced])[name] if fenced else None
            if limit and not (alone and alone.runs):
                result.waits_for = limit
                results.append(result)
                continue
            result.retried = loss
            if ending.unbound and alone.runs:
                result.ending = steered([ending.workload])[name]
            result.harm = result.ending.misplaced() or (_loss(result.ending, alone) if alone.runs else "")
        results.append(result)
    return results


def waits_among(results):
    """The rows of a report for the workloads that do not run, by what they wait for."""
    found = Counter(result.waits_for for result in results)
    return {f"wait {cause}": found[cause] for cause in (ON_STRICT, BY_NEVER, FOR_OWNER)}


def _within_limits(ending):
    """Returns the workload as it must be written to keep to the policy without poolfit, and the limit that asks it.

    For a strict tier that is the first overflow tier that it was offered, and None if there was none.
    """
    workload, rules = ending.workload, policy(ending.world.policy)
    waiting = next((each for each in ending.pods if "nodeName" not in each["spec"]), None)
    record = (record_of(waiting) or {}) if waiting else next((each for each in ending.records if "detour" in each), {})
    if any((tier := rules.tiers.get(record.get(key))) and tier.strict for key in ("tier", "keptOff")):
        overflow = rules.tiers[record["overflow"][0]] if record.get("overflow") else None
        return overflow and replace(workload, pods=[_pinned(each, overflow) for each in workload.pods]), ON_STRICT
    if closed := ending.closed_pools(workload.pods[0]):
        fence = [{"key": POOL, "operator": "NotIn", "values": closed}]
        return replace(workload, pods=[_requiring(each, fence) for each in workload.pods]), BY_NEVER
    return workload, ""


def _loss(ending, plain):
    if ending.unbound or ending.spread >= plain.spread:
        return ending.unbound
    return f"spread over {ending.spread} domains, and over {plain.spread} without poolfit"


def _pin_blindly(cluster, world, plain, results):
    """Shows what the checks prevent, and whether they leave a pod alone without cause."""
    rules, targets, pinned = policy(world.policy), {}, []
    for workload in (result.ending.workload for result in results):
        targets[workload.name] = tiers = [_target(world, workload, made, rules) for made in plain[workload.name].pods]
        if all(tiers):
            pinned.append(replace(workload, kind="Pod", pods=list(map(_pinned, workload.pods, tiers))))
    endings = run(cluster, world, pinned)
    for result in results:
        workload = result.ending.workload
        if ending := endings.get(workload.name):
            result.was_pinned = True
            result.runs_in_tier = ending.runs and not _loss(ending, plain[workload.name])
            # A free volume is made just before its pod, so the server may not have seen it yet.
            raced = "free local volume" in workload.features and "too little is known" in str(result)
            if result.runs_in_tier and result.ending.hold == "alone" and not raced:
                result.needlessly_alone = not _calls_for_caution(world, workload, targets[workload.name][-1])


def _target(world, workload, made, rules):
    """The tier that the policy gives the pod, with no cluster to look at."""
    namespace = Namespace.of(made["metadata"]["namespace"], NAMESPACES[workload.namespace].get("labels"))
    unbound = msgspec.convert({**made, "spec": {**made["spec"], "nodeName": None}}, Pod)
    decision = decide(unbound, namespace, rules)
    named = decision.naming and decision.naming.tier
    tier = decision.tier or (named if named and not (named.room or named.never or named.namespaces) else None)
    if decision.reason in ("auto", "fallback") and _has_arm(world, tier):
        return None  # The scheduler would bind the pod there, but its image might not run.
    return tier if tier and tier.selects else None


def _has_arm(world, tier):
    nodes = [node for pool in world.pools_of(tier.name) for node in pool.possible]
    return any(node["metadata"]["labels"][ARCH] == "arm64" for node in nodes)


def _calls_for_caution(world, workload, tier):
    """Whether the pod depends on every host, or on every zone where the tier or its volumes are not alike in all."""
    spec = workload.pods[-1]["spec"]
    text = json.dumps([spec.get("affinity", {}).get("podAffinity"), spec.get("topologySpreadConstraints")])
    on_hosts = HOST in text and ("follower" in workload.features or "Ignore" in text)
    tied = {"anti-affinity", "spread", "follower", "immediate claim"}.intersection(workload.features)
    nodes = [node for pool in world.pools_of(tier.name) for node in pool.usual]
    zones = {node["metadata"]["labels"][ZONE] for node in nodes}
    shapes = {_shape_of(node) for node in nodes}
    in_use = {node["metadata"]["labels"][ZONE] for pool in world.pools.values() for node in pool.usual}
    wrong_system = {spec.get("os", {}).get("name", "linux")} != {node["metadata"]["labels"][OS] for node in nodes}
    # No tier can declare that its future nodes lack a label.
    unprovable = "DoesNotExist" in json.dumps(spec) and not any(pool.initial for pool in world.pools_of(tier.name))
    counts_more = "Honor" in text and workload.claims and tier.tolerations
    return (
        on_hosts or wrong_system or unprovable or bool(counts_more or (tied and (zones != in_use or len(shapes) > 1)))
    )


def _shape_of(node):
    labels = {key: value for key, value in node["metadata"]["labels"].items() if key not in (ZONE, HOST)}
    return json.dumps([labels, node["status"], "broken" in str(node["spec"])])


def _pinned(manifest, tier):
    ours = [{"key": key, "operator": "In", "values": list(values)} for key, values in tier.selects.items()]
    spec = (manifest := _requiring(manifest, ours))["spec"]
    spec["tolerations"] = [*spec.get("tolerations", ()), *msgspec.to_builtins(list(tier.tolerations))]
    return manifest


def _requiring(manifest, ours):
    manifest = copy.deepcopy(manifest)
    node_affinity = manifest["spec"].setdefault("affinity", {}).setdefault("nodeAffinity", {})
    if required := node_affinity.get("requiredDuringSchedulingIgnoredDuringExecution"):
        for term in required["nodeSelectorTerms"]:
            term["matchExpressions"] += ours if term["matchExpressions"] else []
    else:
        node_affinity["requiredDuringSchedulingIgnoredDuringExecution"] = {
            "nodeSelectorTerms": [{"matchExpressions": ours}]
        }
    return manifest
