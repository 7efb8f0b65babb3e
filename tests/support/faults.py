"""A rollout of a split Deployment, during which the API server restarts and poolfit's watches are cut."""

import json
import threading
from collections import Counter
from contextlib import contextmanager

import httpx

from tests.support.control_plane import ControlPlane
from tests.support.install import NAMES, Install
from tests.support.pods import pod, record_of, workload
from tests.support.processes import eventually
from tests.support.relay import Relay

STEP = 3  # The pods that are replaced during each fault.
SPLIT = [{"tier": "steady", "percent": 30, "atLeast": 2}, {"tier": "spot", "percent": 70}]
POOLS = {name: {"nodeSelector": {"pool": name}} for name in ("steady", "spot", "tiny")}
POOLS["tiny"]["fallback"] = "steady"
POLICY = {"tiers": {"web": {"split": SPLIT, "keepOnScaleDown": True}, **POOLS}}
# Only the nodes show that this pod is too large for its tier. Decided blindly, it would wait there for ever.
TOO_LARGE = pod("2", tier="tiny")


class Rollout:
    """The test stands in for the kubelet, so the rollout takes a step each time that it calls new pods ready."""

    def __init__(self, cluster, server, relay, steps):
        self.cluster, self.server, self._relay = cluster, server, relay
        self.replicas = STEP * (steps + 1)
        self._namespace = cluster.add_namespace()
        self._path = f"/apis/apps/v1/namespaces/{self._namespace}/deployments/app"
        template = pod("10m", tier="web", labels={"version": "1"}, terminationGracePeriodSeconds=0)
        rolling = {"rollingUpdate": {"maxSurge": STEP, "maxUnavailable": 0}}
        cluster.create(workload("Deployment", template, replicas=self.replicas, strategy=rolling), self._namespace)
        self._call_ready(self._pods("1", self.replicas))
        cluster.patch(self._path, {"spec": {"template": {"metadata": {"labels": {"version": "2"}}}}})
        self._new = self._pods("2", STEP)

    def step_through_a_cut(self):
        self.wait_for_watches()
        with self._relay.cut():
            eventually(lambda: self.server.metric("poolfit_watch_up") == 0, "the cut to be noticed")
            self._step()

    def step_through_a_restart(self):
        self.wait_for_watches()
        self.cluster.stop_api_server()
        self.cluster.start_api_server()
        self.cluster.restart("kube-controller-manager")  # Otherwise it backs off for up to a minute.
        self._step()

    def wait_for_watches(self):
        eventually(lambda: self.server.metric("poolfit_watch_up") == 9, "the watches", 120)

    def slots(self):
        return sorted(record_of(each).get("slot", -1) for each in self._new)

    def pools_at(self, replicas):
        """Finishes the rollout, scales the Deployment, and counts its pods in each pool."""
        self._call_ready(self._new)
        self._pods("1", 0)
        self.cluster.patch(self._path, {"spec": {"replicas": replicas}})
        self._new = self._pods("2", replicas)
        return Counter(each["spec"].get("nodeSelector", {}).get("pool") for each in self._new)

    @contextmanager
    def decisions(self):
        """Counts the tier, reason and unseen kinds that TOO_LARGE gets, whenever the API server takes it."""
        seen, stop = Counter(), threading.Event()

        def ask():
            while not stop.wait(0.1):
                try:
                    response = self.cluster.post(TOO_LARGE, self._namespace, dryRun="All")
                except httpx.TransportError:
                    continue
                if response.is_success:
                    record = record_of(response.json()) or {}
                    seen[record.get("tier"), record.get("reason"), *record.get("unseen", ())] += 1

        thread = threading.Thread(target=ask)
        thread.start()
        try:
            yield seen
        finally:
            stop.set()
            thread.join()

    def _step(self):
        self._call_ready(self._new)
        self._new = self._pods("2", len(self._new) + STEP)

    def _pods(self, version, count):
        def all_there():
            pods = [
                each for each in self.cluster.pods(self._namespace) if each["metadata"]["labels"]["version"] == version
            ]
            return len(pods) == count and [pods]

        return eventually(all_there, f"{count} pods of version {version}", 120)[0]

    def _call_ready(self, pods):
        status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
        for name in (each["metadata"]["name"] for each in pods if each["status"]["phase"] != "Running"):
            self.cluster.patch(f"/api/v1/namespaces/{self._namespace}/pods/{name}/status", {"status": status})


@contextmanager
def installed(folder):
    """Yields a cluster, a replica with the shipped rights, and the relay through which that replica watches."""
    with (
        ControlPlane(folder, scheduler=False, controllers="deployment,replicaset") as cluster,
        Relay(lambda: cluster.port) as relay,
        Install(cluster, "manifests/base") as install,
    ):
        for name in POOLS:
            cluster.add_node(name, {"pool": name}, cpu="1" if name == "tiny" else "64")
        token = cluster.kubectl("create", "token", NAMES.service, "-n", NAMES.namespace).stdout.strip()
        install.kubeconfig = cluster.kubeconfig_for(token, relay.port)
        install.mount_policy(json.dumps(POLICY))
        [server] = install.start()
        install.wait_until_called()
        yield cluster, server, relay


def roll_out(cluster, server, relay, restarts, cuts):
    """Returns the finished Rollout, and the decisions that were seen during it."""
    rollout = Rollout(cluster, server, relay, restarts + cuts)
    with rollout.decisions() as decisions:
        for turn in range(max(restarts, cuts)):
            if turn < cuts:
                rollout.step_through_a_cut()
            if turn < restarts:
                rollout.step_through_a_restart()
        rollout.wait_for_watches()
    return rollout, decisions
