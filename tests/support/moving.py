"""A cluster in which pods run and can be moved, for the tests of `poolfit move` and of `moveBack`."""

import json
import time
from collections import Counter
from contextlib import contextmanager

from tests.support.commands import run
from tests.support.control_plane import ControlPlane
from tests.support.install import NAMES, Install
from tests.support.kubelet import Kubelets, Witness, is_ready
from tests.support.pods import pod, policy, record_of, workload
from tests.support.processes import eventually
from tests.support.tools import ROOT

CONTROLLERS = "deployment,replicaset,statefulset,daemonset,job,serviceaccount,disruption,garbagecollector,resourcequota"
_OWNERS = ("deployments", "replicasets", "statefulsets", "daemonsets")
MOVES = f"{NAMES.leases_path}/poolfit-move-back"


class Stage:
    def __init__(self, cluster, install, kubelets, witness):
        self.cluster, self.install, self.kubelets, self.witness = cluster, install, kubelets, witness

    def use(self, content, but=None):
        """Returns when every replica has the policy, but the one that is named."""
        text = content if isinstance(content, str) else json.dumps(content)
        self.cluster.patch(NAMES.policy_path, {"data": {"policy.yaml": text}})
        self.install.mount_policy(text)
        if not self.install.replicas:
            self.install.start()
        probe, digest = pod(tier="?"), policy(text).digest
        eventually(lambda: (record_of(self.cluster.create(probe, dryRun="All")) or {}).get("policy") == digest)
        self.install.wait_until_all_run(digest, but)

    def move(self, *flags):
        """Runs `poolfit move`, and returns its exit code and its report."""
        result = run("move", "--kubeconfig", self.cluster.kubeconfig, "-o", "json", "--settle", "0s", *flags)
        assert result.stdout, result.stderr
        return result.exit_code, json.loads(result.stdout)

    def deploy(self, namespace, name, template=None, replicas=2, kind="Deployment", **spec):
        self.cluster.create(workload(kind, template or pod("1"), name, replicas=replicas, **spec), namespace)

    def record(self):
        found = self.cluster.client.get(MOVES).json().get("metadata", {}).get("annotations", {})
        return json.loads(found.get("poolfit.dev/moves", "{}"))

    def let_claims_run_out(self):
        """Spares a test the wait after it has killed a mover."""
        if record := self.record():
            record["moves"] = [each | {"until": time.time() - 60} for each in record["moves"]]
            change = {"metadata": {"annotations": {"poolfit.dev/moves": json.dumps(record)}}}
            self.cluster.patch(MOVES, change | {"spec": {"renewTime": "2020-01-01T00:00:00.000000Z"}})

    def forget_back_offs(self):
        self.cluster.patch(MOVES, {"metadata": {"annotations": {"poolfit.dev/moves": None}}})

    def released(self):
        pods = self.cluster.get("/api/v1/pods", labelSelector="poolfit.dev/moving")["items"]
        return [each for each in pods if "deletionTimestamp" not in each["metadata"]]

    def pools(self, namespace, app=None, key="pool"):
        """Counts the ready pods by their node's label."""
        nodes = {
            each["metadata"]["name"]: each["metadata"]["labels"] for each in self.cluster.get("/api/v1/nodes")["items"]
        }
        pods = [
            p
            for p in self.cluster.pods(namespace)
            if is_ready(p) and app in (None, p["metadata"].get("labels", {}).get("app"))
        ]
        return dict(Counter(nodes.get(each["spec"]["nodeName"], {}).get(key) for each in pods))

    def wait_for(self, namespace, pools, app=None, key="pool", seconds=90):
        eventually(lambda: self.pools(namespace, app, key) == pools, f"pods on {pools}", seconds)

    def evicted(self, namespace):
        return [each for each in list(self.witness.evicted.values()) if each["metadata"]["namespace"] == namespace]

    def placeholders(self):
        return self.cluster.pods(NAMES.namespace)

    def clear(self):
        """Removes the tests' workloads and all nodes."""
        for each in self.cluster.get("/api/v1/namespaces")["items"]:
            if (name := each["metadata"]["name"]).startswith("test-") and "deletionTimestamp" not in each["metadata"]:
                for group, kind in (*(("apps", each) for each in _OWNERS), ("batch", "jobs")):
                    self.cluster.delete(f"/apis/{group}/v1/namespaces/{name}/{kind}")
                self.cluster.delete(f"/api/v1/namespaces/{name}/pods")
                self.cluster.client.delete(f"/api/v1/namespaces/{name}")
        self.cluster.delete("/api/v1/nodes")
        self.kubelets.reset()
        self.cluster.client.delete(MOVES)
        self.cluster.delete(f"/api/v1/namespaces/{NAMES.namespace}/pods")


@contextmanager
def stage_in(folder, *components, api_flags=(), root=ROOT):
    with (
        ControlPlane(folder, controllers=CONTROLLERS, api_flags=api_flags) as cluster,
        Install(
            cluster, root / "manifests/base", *(root / "manifests/components" / name for name in components)
        ) as install,
        Kubelets(cluster) as kubelets,
        Witness(cluster) as witness,
    ):
        for each in cluster.get(f"/apis/apps/v1/namespaces/{NAMES.namespace}/deployments")["items"]:
            # These processes run outside the cluster, so the only pods in poolfit's namespace are placeholders.
            cluster.patch(
                f"/apis/apps/v1/namespaces/{NAMES.namespace}/deployments/{each['metadata']['name']}",
                {"spec": {"replicas": 0}},
            )
        eventually(lambda: not cluster.pods(NAMES.namespace), "poolfit's own pods to go")
        yield Stage(cluster, install, kubelets, witness)
