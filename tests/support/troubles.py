"""The differential run for rescue: a world with troubles that no check can foresee, and poolfit as it is installed."""

import json
import time
from collections import Counter
from dataclasses import replace
from datetime import datetime
from functools import partial

from tests.support.clusters import ARCH, OS, ZONE
from tests.support.differential import FOR_OWNER, differences, run, sees_initial_nodes
from tests.support.harms import Ending
from tests.support.install import NAMES, Install
from tests.support.lanes import Lane, cluster_of
from tests.support.pods import TIER, pod, record_of
from tests.support.processes import eventually, kill
from tests.support.workloads import DEVICES, NODE_CORES, ZONES

OVERFLOW_AFTER, RESCUE_AFTER = 2, 3
WAITS = 2 * OVERFLOW_AFTER + RESCUE_AFTER
"""The most that a pod is meant to wait, in seconds."""
_PATIENCE = WAITS + 60
_COMPONENTS = ("manifests/components/controller", "manifests/components/rescue")
_KINDS = [
    *[("Deployment", {})] * 5,
    *[("StatefulSet", {"podManagementPolicy": "Parallel"})] * 2,
    ("Job", {"backoffLimit": 6}),
    ("Job", {"backoffLimit": 0}),
    ("Pod", {}),
]


def _full(pool, tier):
    pool.maximum, pool.spare = 0, 0


def _nearly_full(pool, tier):
    pool.maximum, pool.spare = 0, 50


def _stock_out(pool, tier):
    pool.in_stock = False


def _misspelt_selector(pool, tier):
    tier["nodeSelector"] = {key: f"{value}x" for key, value in tier["nodeSelector"].items()}


def _wrong_declaration(pool, tier):
    tier.setdefault("nodeLabels", {}).update({ZONE: list(ZONES), "ssd": "y", "vm": "y", "generation": ["4", "7"]})
    tier["allocatable"] = {"cpu": NODE_CORES[-1], "memory": "7600Gi", **DEVICES}


def _missing_declaration(pool, tier):
    """The system and the architecture stay, since a pod binds to the wrong one and so is never rescued."""
    tier["nodeLabels"] = {key: value for key, value in tier.get("nodeLabels", {}).items() if key in (OS, ARCH)}
    if "price" not in tier:
        tier.pop("allocatable", None)


def spoil(world):
    """Gives each pool but the first a trouble, and makes one tier strict. Half the workloads ask for such a pool."""
    chance, tiers = world.chance, world.policy["tiers"]
    world.policy["rescue"] = {"after": f"{RESCUE_AFTER}s"}
    for overflow in (tier["overflow"] for tier in tiers.values() if tier.get("overflow", {}).get("after")):
        overflow["after"] = f"{OVERFLOW_AFTER}s"
    others, of_any = list(world.pools.values())[1:], [_misspelt_selector, _wrong_declaration]
    for pool in others:
        with_nodes = [_full, _nearly_full if pool.usual[0]["spec"]["taints"] else _full]
        trouble = chance.choice(
            of_any + (with_nodes if pool.initial else [_stock_out, _stock_out, _missing_declaration])
        )
        trouble(pool, tiers[pool.name])
        pool.trouble = trouble.__name__.strip("_").replace("_", " ")
    strict = chance.choice(others).name
    tiers[strict] = {key: value for key, value in tiers[strict].items() if key != "fallback"} | {"strict": True}
    if world.seed % 2 == 0:
        tiers[strict].setdefault("overflow", {"to": [next(iter(world.pools))], "after": f"{OVERFLOW_AFTER}s"})
    for workload in world.workloads:
        if chance.random() < 0.5:
            troubled = chance.choice(others).name
            for each in workload.pods:
                each["metadata"]["annotations"] = {TIER: troubled}
        kind, options = chance.choice(_KINDS)
        # A Job waits twice as long after each pod that it loses, so one of several pods would take minutes.
        workload.kind, workload.options = ("Deployment", {}) if kind == "Job" and workload.pods[1:] else (kind, options)
    return world


def _lacks_owner(ending):
    """Rescue promises nothing to a pod that nothing safely replaces."""
    is_replaced = ending.workload.kind != "Pod" and ending.workload.options.get("backoffLimit") != 0
    return "" if is_replaced else FOR_OWNER


def compare_with_rescue(world, folder):
    with cluster_of(world, folder) as cluster:
        _fill_pools(cluster, world)
        plain = run(cluster, world, world.workloads)
        with Install(cluster, "manifests/base", *_COMPONENTS) as install:
            for name in (NAMES.service, f"{NAMES.service}-controller"):  # Processes stand in for their pods.
                cluster.patch(
                    f"/apis/apps/v1/namespaces/{NAMES.namespace}/deployments/{name}", {"spec": {"replicas": 0}}
                )
            install.mount_policy(json.dumps(world.policy))
            with install.controller() as controller:
                install.start()
                install.wait_until_called()
                eventually(lambda: any("rescues" in each for each in install.published().values()), "the controller")
                results = differences(cluster, world, plain, partial(_rescued, install, world), _lacks_owner)
            assert not [line for line in controller.log_lines() if "bug" in str(line)]
            return results


def _fill_pools(cluster, world):
    for pool in (pool for pool in world.pools.values() if pool.spare is not None):
        for node in pool.initial:
            cpu = int(node["status"]["allocatable"]["cpu"]) * 1000 - pool.spare
            cluster.create(pod(f"{cpu}m", nodeName=node["metadata"]["name"]))


def _rescued(install, world, workloads):
    """The webhook is killed while pods wait. One workload in five arrives while it is down, and one in ten later."""
    cluster, history = install.cluster, _History(world)
    eventually(lambda: sees_initial_nodes(install.replicas[0], world), "poolfit to see the pools shrink")
    with Lane(cluster, world, reports=world.seed % 2 == 0) as lane:

        def submit(last_digits):
            for workload in (each for each in workloads if each.name[-1] in last_digits):
                history.submitted[workload.name] = time.time()
                lane.submit(workload)
            lane.wait_for_pods()

        def endings():
            pods, nodes = lane.pods(), lane.nodes()
            history.note(pods)
            return [Ending(world, each, pods[each.name], nodes) for each in workloads]

        def is_over():
            waited = time.time() - max(history.submitted.values())
            is_quiet = all(not each.unbound or _lacks_owner(each) or history.is_at_rest(each) for each in endings())
            return waited > (WAITS if is_quiet else _PATIENCE)

        submit("0123456")
        with lane.autoscaler:
            history.note(lane.pods())
            kill(install.replicas[0].process)
            install.forget(install.replicas[0])
            install.stop_replicas()
            submit("78")
            install.start()
            install.wait_until_called()
            submit("9")
            while not is_over():
                time.sleep(0.5)
        jobs = cluster.get("/apis/batch/v1/jobs")["items"]
        return {each.workload.name: history.judged(each, jobs) for each in endings()}


class _History:
    """Every pod that was seen in a run, as it was last seen."""

    def __init__(self, world):
        self.submitted = {}
        self._world, self._seen, self._most_strict = world, {}, Counter()

    def note(self, pods):
        for name, own in pods.items():
            self._seen.setdefault(name, {}).update({each["metadata"]["uid"]: each for each in own})
            self._most_strict[name] = max(self._most_strict[name], len(self._strict(own)))

    def is_at_rest(self, ending):
        """Whether its waiting pods are on their last rung, and have been for as long as any rung takes."""
        waiting = [each for each in ending.pods if "nodeName" not in each["spec"]]
        made = [datetime.fromisoformat(each["metadata"]["creationTimestamp"]).timestamp() for each in waiting]
        is_limited = all(_strict_tier(self._world, each) or ending.closed_pools(each) for each in waiting)
        return bool(made) and is_limited and time.time() > max(made) + 4 * WAITS

    def judged(self, ending, jobs):
        name = ending.workload.name
        bound_at = [
            datetime.fromisoformat(condition["lastTransitionTime"]).timestamp() + 1  # It is cut to whole seconds.
            for each in ending.pods
            for condition in each["status"].get("conditions", ())
            if condition["status"] == "True"
        ]
        left = {each["metadata"]["uid"] for each in ending.pods if "deletionTimestamp" not in each["metadata"]}
        gone = [each for uid, each in self._seen[name].items() if uid not in left]
        strict = self._strict(ending.pods)
        status = next((job["status"] for job in jobs if job["metadata"]["name"] == name), {})
        faults = {
            "a pod that had a node was deleted": any("nodeName" in each["spec"] for each in gone),
            "a pod without an owner was deleted": gone and ending.workload.kind == "Pod",
            "its Job failed": any(each["type"].startswith("Fail") for each in status.get("conditions", ())),
            "a pod left a strict tier": len(strict) < self._most_strict[name]
            or any(not self._keeps_to(tier, each, ending) for each, tier in strict if "nodeName" in each["spec"]),
        }
        seconds = max(bound_at, default=0) - self.submitted[name]
        return replace(ending, fault=", ".join(filter(faults.get, faults)), seconds=seconds, deleted=len(gone))

    def _keeps_to(self, tier, manifest, ending):
        overflow = self._world.policy["tiers"][tier].get("overflow", {}).get("to", ())
        return any(ending.is_on(manifest, each) for each in (tier, *overflow))

    def _strict(self, pods):
        return [(each, tier) for each in pods if (tier := _strict_tier(self._world, each))]


def _strict_tier(world, manifest):
    tier = (record_of(manifest) or {}).get("tier")
    return tier if world.policy["tiers"].get(tier, {}).get("strict") else None
