"""How soon rescue releases pods that wait, and in how much memory. docs/performance.md has the method."""

import json
import tempfile
import time
from pathlib import Path

from benchmarks.overflow import all_waiting
from benchmarks.reviews import application
from benchmarks.rig import row
from tests.support.autoscaler import Autoscaler
from tests.support.control_plane import ControlPlane
from tests.support.install import Install
from tests.support.pods import pod, policy, workload
from tests.support.processes import eventually

OWNERS, REPLICAS, WAIT = 200, 10, 10
POLICY = {
    "defaultTier": "spot",
    "rescue": {"after": "1h"},
    "tiers": {
        "spot": {"nodeSelector": {"pool": "spot"}, "overflow": {"to": "steady", "after": f"{WAIT}s"}},
        "patient": {"nodeSelector": {"pool": "spot"}, "overflow": {"to": "steady", "after": "1h"}},
        "steady": {"nodeSelector": {"pool": "steady"}},
    },
}


def seconds_until_bound(cluster, namespace, count):
    started = time.perf_counter()
    cluster.bound_pods(namespace, count)
    return f"{time.perf_counter() - started:.1f} s"


def refused(cluster):
    namespace = cluster.add_namespace()
    cluster.create(workload("ReplicaSet", pod("1", tier="patient"), replicas=3), namespace)
    all_waiting(cluster, namespace, 3)
    Autoscaler(cluster, [], reports=True).scan()
    print("\nA stock-out that the autoscaler reports, with a wait of an hour")
    row("3 pods bound, after the report", seconds_until_bound(cluster, namespace, 3))
    cluster.patch(f"/apis/apps/v1/namespaces/{namespace}/replicasets/app", {"spec": {"replicas": 4}})
    row("a later pod bound, after the scale-up", seconds_until_bound(cluster, namespace, 4))


def many(cluster, install):
    """The pods are pinned as if a controller ran, and one starts only when all of them have waited."""
    namespace, total = cluster.add_namespace(), OWNERS * REPLICAS
    install.publish("absent", {"role": "controller", "policy": policy(POLICY).digest, "rescues": True})
    time.sleep(1)
    for number in range(OWNERS):
        template = application()
        template["metadata"] = {"labels": template["metadata"]["labels"], "annotations": {"poolfit.dev/tier": "spot"}}
        cluster.create(workload("ReplicaSet", template, f"app-{number}", replicas=REPLICAS), namespace)
    all_waiting(cluster, namespace, total)
    time.sleep(WAIT + 1)
    started = time.perf_counter()
    with install.controller() as controller:
        unbound = {"fieldSelector": "spec.nodeName=", "limit": 1}

        def all_bound():
            time.sleep(1)
            is_empty = not cluster.get(f"/api/v1/namespaces/{namespace}/pods", **unbound)["items"]
            return is_empty and sum("nodeName" in each["spec"] for each in cluster.pods(namespace)) == total

        eventually(all_bound, "all pods to be bound", 600)
        print(f"\n{total:,} pods of {OWNERS} owners whose wait is over, from the start of one controller")
        row("all bound", f"{time.perf_counter() - started:.0f} s")
        row("pods deleted", f"{controller.metric('poolfit_recreated_pods_total'):,.0f}")
        row("memory of the controller, at its peak", f"{controller.memory_mib('VmHWM'):.0f} MiB")


if __name__ == "__main__":
    components = ("manifests/components/controller", "manifests/components/rescue")
    with tempfile.TemporaryDirectory() as folder, ControlPlane(Path(folder)) as control_plane:
        for index in range(25):
            control_plane.add_node(f"steady-{index}", {"pool": "steady"}, cpu="128", memory="512Gi")
        with Install(control_plane, "manifests/base", *components) as installed:
            installed.mount_policy(json.dumps(POLICY))
            installed.start()
            installed.wait_until_called()
            with installed.controller():
                time.sleep(2)
                refused(control_plane)
            many(control_plane, installed)
