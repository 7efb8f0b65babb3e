"""`make bench`, third part: how soon the controller releases pods that wait, and in how much memory."""

import json
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path

from benchmarks.reviews import application
from benchmarks.rig import row
from tests.support.control_plane import ControlPlane
from tests.support.install import Install
from tests.support.pods import pod, policy, record_of
from tests.support.processes import eventually, kill

PODS, FEW, WAIT = 2000, 20, 10
TAINTED = {"key": "pool", "value": "steady", "effect": "NoSchedule"}
POLICY = {
    "defaultTier": "spot",
    "tiers": {
        "spot": {"nodeSelector": {"pool": "spot"}, "overflow": {"to": "steady", "after": f"{WAIT}s"}},
        "steady": {"nodeSelector": {"pool": "steady"}, "tolerations": [TAINTED]},
    },
}


def scheduling_times(cluster, namespace, status):
    conditions = {each["metadata"]["uid"]: each["status"].get("conditions") for each in cluster.pods(namespace)}
    times = {
        uid: each[0]["lastTransitionTime"] for uid, each in conditions.items() if each and each[0]["status"] == status
    }
    return {uid: datetime.fromisoformat(text).timestamp() for uid, text in times.items()}


def all_waiting(cluster, namespace, count):
    def waiting():
        time.sleep(0.5)
        return len(times := scheduling_times(cluster, namespace, "False")) == count and times

    return eventually(waiting, "the pods to be unschedulable", 600)


def a_few(cluster, install):
    """The controller is killed halfway through their wait, and another is started."""
    namespace, seen = cluster.add_namespace(), {}
    with install.controller() as first:
        for _ in range(FEW):
            cluster.create(pod("1"), namespace)
        since = all_waiting(cluster, namespace, FEW)
        time.sleep(WAIT / 2 - 1)
        kill(first.process)

    def all_bound():
        for uid in scheduling_times(cluster, namespace, "True"):
            seen.setdefault(uid, time.time())
        return len(seen) == FEW

    with install.controller():
        eventually(all_bound)
    opened = {
        each["metadata"]["uid"]: datetime.fromisoformat(record_of(each)["openedAt"]).timestamp()
        for each in cluster.pods(namespace)
    }
    print(f"\n{FEW} pods with a wait of {WAIT} s, and a controller that is killed halfway")
    row(
        "first tier opened, after the end of its wait", f"{min(opened[uid] - since[uid] for uid in since) - WAIT:.1f} s"
    )
    late = [seen[uid] - since[uid] - WAIT for uid in since]
    row("bound, after the end of its wait: median, last", f"{statistics.median(late):.1f} s", f"{max(late):.1f} s")


def many(cluster, install):
    namespace = cluster.add_namespace()
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: cluster.create(application(), namespace), range(PODS)))
    all_waiting(cluster, namespace, PODS)
    time.sleep(WAIT + 1)
    started = time.perf_counter()
    with install.controller() as controller:

        def until(metric, value):
            eventually(lambda: time.sleep(0.5) or controller.metric(metric) == value, metric, 600)
            return f"{time.perf_counter() - started:.0f} s"

        print(f"\n{PODS:,} pods whose wait is over, from the start of one controller")
        row("all released", until("poolfit_overflow_steps_total", PODS))
        row("all bound", until("poolfit_waiting_pods", 0))
        row("memory of the controller, at its peak", f"{controller.memory_mib('VmHWM'):.0f} MiB")
    assert len(cluster.bound_pods(namespace, PODS)) == PODS


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, ControlPlane(Path(folder), controllers=None) as control_plane:
        control_plane.add_node("spot", {"pool": "spot"}, cpu="8")
        for number in range(25):
            control_plane.add_node(f"steady-{number}", {"pool": "steady"}, ["pool=steady:NoSchedule"])
        control_plane.create(pod("8", nodeName="spot"))
        with Install(control_plane, "manifests/base", "manifests/components/controller") as installed:
            installed.mount_policy(json.dumps(POLICY))
            installed.start()
            installed.wait_until_called()
            # Pods are held as if a controller ran, so that one can be started at a chosen moment.
            installed.publish("absent", {"role": "controller", "policy": policy(POLICY).digest})
            a_few(control_plane, installed)
            many(control_plane, installed)
