"""A cluster in which pods run and can be moved, for the tests of `poolfit move` and of `moveBack`."""

import json
from collections import Counter
from contextlib import contextmanager

from tests.support.control_plane import ControlPlane
from tests.support.install import NAMES, Install
from tests.support.kubelet import Kubelets, is_ready
from tests.support.pods import pod, policy, record_of
from tests.support.processes import eventually

CONTROLLERS = "deployment,replicaset,statefulset,daemonset,job,serviceaccount,disruption"


class Stage:
    def __init__(self, cluster, install, kubelets):
        self.cluster, self.install, self.kubelets = cluster, install, kubelets

    def use(self, content):
        """Returns when the webhook has the policy."""
        text = content if isinstance(content, str) else json.dumps(content)
        self.cluster.patch(NAMES.policy_path, {"data": {"policy.yaml": text}})
        self.install.mount_policy(text)
        if not self.install.replicas:
            self.install.start()
        probe, digest = pod(tier="?"), policy(text).digest
        eventually(lambda: (record_of(self.cluster.create(probe, dryRun="All")) or {}).get("policy") == digest)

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
        return [each for each in self.kubelets.evicted if each["metadata"]["namespace"] == namespace]

    def placeholders(self):
        return self.cluster.pods(NAMES.namespace)

    def clear(self):
        """Removes the tests' workloads and all nodes."""
        for each in self.cluster.get("/api/v1/namespaces")["items"]:
            if (name := each["metadata"]["name"]).startswith("test-"):
                kinds = "deployments,replicasets,statefulsets,daemonsets,jobs"
                self.cluster.kubectl("delete", kinds, "--all", "-n", name, "--wait=false")
                self.cluster.delete(f"/api/v1/namespaces/{name}/pods")
                self.cluster.client.delete(f"/api/v1/namespaces/{name}")
        self.cluster.delete("/api/v1/nodes")


@contextmanager
def stage_in(folder, *components):
    with (
        ControlPlane(folder, controllers=CONTROLLERS) as cluster,
        Install(cluster, "manifests/base", *(f"manifests/components/{name}" for name in components)) as install,
        Kubelets(cluster) as kubelets,
    ):
        for each in cluster.get(f"/apis/apps/v1/namespaces/{NAMES.namespace}/deployments")["items"]:
            # These processes run outside the cluster, so the only pods in poolfit's namespace are placeholders.
            cluster.patch(
                f"/apis/apps/v1/namespaces/{NAMES.namespace}/deployments/{each['metadata']['name']}",
                {"spec": {"replicas": 0}},
            )
        eventually(lambda: not cluster.pods(NAMES.namespace), "poolfit's own pods to go")
        yield Stage(cluster, install, kubelets)
