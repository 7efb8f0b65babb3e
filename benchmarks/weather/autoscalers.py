"""The autoscalers, each set up to try spot first. The real ones run on the mock cloud that comes with them.

All have a third pool, on-demand and tainted, which only the recipe for batch work uses.
"""

import json
import time
from contextlib import contextmanager

import yaml

from benchmarks.weather.cloud import BOOT_SECONDS, CAPACITY, NOT_READY
from tests.support.autoscaler import Autoscaler, Pool
from tests.support.clusters import ZONE, node, node_pool
from tests.support.processes import eventually, free_port, kill, spawn
from webhook.commands.init.spot import OVERFLOW

ZONES = ("a", "b", "c")
SPOT_PRICE = 0.35
_POOLS = ("spot", "on-demand", "spare")
_SPARE_TAINT = {"key": OVERFLOW, "value": "true", "effect": "NoSchedule"}


def _template(pool, zone):
    marks = {"spot": {"node.kubernetes.io/lifecycle": "spot"}, "spare": {OVERFLOW: "true"}}.get(pool, {})
    made = node(pool, {ZONE: zone, "group": f"{pool}-{zone}", **marks}, zone, [_SPARE_TAINT] * (pool == "spare"))
    made["status"]["capacity"] = made["status"]["allocatable"]
    return {"apiVersion": "v1", **made}


class Simulated:
    """The tests' own. Its nodes are there at once, and it removes only those that are empty."""

    pool_label = "pool"
    init_flags = ("--by", "pool")

    def __init__(self, _options):
        self.described = [_template(pool, zone) for pool in _POOLS for zone in ZONES]
        """What `poolfit init` is shown of the pools."""

    @contextmanager
    def running(self, cluster):
        self._cluster, self._empty_since = cluster, {}
        self._pools = [Pool(pool, [_template(pool, zone) for zone in ZONES], 1000) for pool in _POOLS]
        with Autoscaler(cluster, self._pools, reports=True):
            yield

    def stock(self, has_spot):
        self._pools[0].in_stock = has_spot

    def tend(self, cloud):
        live = (each for each in list(cloud.pods.values()) if each["status"]["phase"] in ("Pending", "Running"))
        used = {each["spec"].get("nodeName") for each in live if each["metadata"]["labels"].get("app") != "agent"}
        empty = cloud.nodes.keys() - used
        self._empty_since = {name: self._empty_since.get(name, time.monotonic()) for name in empty}
        for name in (name for name, since in self._empty_since.items() if time.monotonic() > since + 60):
            self._cluster.client.delete(f"/api/v1/nodes/{name}")


class ClusterAutoscaler(Simulated):
    """With its provider kwok and the priority expander. In a stock-out, admission refuses its spot nodes."""

    def __init__(self, options):
        super().__init__(options)
        self._program = options.cluster_autoscaler

    @contextmanager
    def running(self, cluster):
        self._cluster = cluster
        templates = [_template(pool, zone) for pool in _POOLS for zone in ZONES]
        for each in templates:
            each["metadata"]["annotations"] = {"cluster-autoscaler.kwok.nodegroup/name": each["metadata"]["name"]}
            each["spec"]["taints"].append(NOT_READY)
            each["status"]["conditions"] = [{"type": "Ready", "status": "False"}]
        config = {
            "apiVersion": "v1alpha1",
            "readNodesFrom": "configmap",
            "configmap": {"name": "templates"},
            "nodegroups": {"fromNodeLabelKey": "group"},
            "nodes": {"skipTaint": True},
        }
        maps = {
            "templates": {"templates": yaml.safe_dump_all(templates)},
            "kwok-provider-config": {"config": json.dumps(config)},
            "cluster-autoscaler-priority-expander": {"priorities": "20: [spot.*]\n10: [on-demand.*]\n5: [spare.*]"},
        }
        for name, data in maps.items():
            cluster.create({"kind": "ConfigMap", "metadata": {"name": name}, "data": data}, "kube-system")
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["nodes"], "operations": ["CREATE"]}
        check = {"expression": "object.metadata.labels.pool != 'spot'", "message": "out of stock"}
        self._admission("Policy", {"matchConstraints": {"resourceRules": [rule]}, "validations": [check]})
        waits = {
            "scan-interval": 1,
            "scale-down-unneeded-time": 60,
            "scale-down-delay-after-add": 60,
            "scale-down-delay-after-failure": 18,
            "unremovable-node-recheck-timeout": 30,
            "initial-node-group-backoff-duration": 30,
            "max-node-group-backoff-duration": 180,
            "node-group-backoff-reset-timeout": 1080,
            "max-node-provision-time": 90,
        }
        flags = [
            "--cloud-provider=kwok",
            f"--kubeconfig={cluster.kubeconfig}",
            f"--address=127.0.0.1:{free_port()}",
            "--leader-elect=false",
            "--frequent-loops-enabled=false",  # In a quick loop, the provider miscounts its new nodes.
            "--expander=priority,random",
            "--kube-client-qps=100",
            *(f"--{name}={seconds}s" for name, seconds in waits.items()),
        ]
        settings = {"KUBECONFIG": cluster.kubeconfig, "KWOK_PROVIDER_MODE": "local", "POD_NAMESPACE": "kube-system"}
        with self._run([self._program, *flags], settings):
            yield

    @contextmanager
    def _run(self, command, settings):
        self._log = self._cluster.folder / "autoscaler.log"
        self._process = spawn(command, self._log, **settings)
        try:
            yield
        finally:
            kill(self._process)

    def _admission(self, kind, spec):
        head = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": "stock-out"}}
        self._cluster.create(head | {"kind": f"ValidatingAdmission{kind}", "spec": spec})

    def stock(self, has_spot):
        if has_spot:
            self._cluster.delete("/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings/stock-out")
        else:
            self._admission("PolicyBinding", {"policyName": "stock-out", "validationActions": ["Deny"]})

    def tend(self, _cloud):
        assert self._process.poll() is None, self._log.read_text()[-3000:]


class Karpenter(ClusterAutoscaler):
    """With its provider kwok, and a weighted NodePool for spot. In a stock-out, that may have no more pods.

    poolfit reads no such limit, so it learns of the stock-out as it would of a real one.
    """

    pool_label = CAPACITY
    init_flags = ()

    def __init__(self, options):
        self._program, self._definitions = options.karpenter, options.karpenter_crds
        self.described = [self._node_pool(name) for name in _POOLS]

    @staticmethod
    def _node_pool(name):
        made = node_pool(
            name,
            (CAPACITY, "In", "spot" if name == "spot" else "on-demand"),
            (ZONE, "In", *ZONES),
            ("kubernetes.io/arch", "In", "amd64"),
            labels={OVERFLOW: "true"} if name == "spare" else {},
            taints=[_SPARE_TAINT] * (name == "spare"),
            nodeClassRef={"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "default"},
        )
        disruption = {"consolidationPolicy": "WhenEmptyOrUnderutilized", "consolidateAfter": "0s"}
        made["spec"] |= {"weight": 100 if name == "spot" else 1, "disruption": disruption}
        return made

    @contextmanager
    def running(self, cluster):
        self._cluster = cluster
        for folder in self._definitions:
            cluster.kubectl("apply", "--server-side", "-f", folder)
        kind = {"apiVersion": "karpenter.kwok.sh/v1alpha1", "kind": "KWOKNodeClass", "metadata": {"name": "default"}}
        for each in (kind | {"spec": {"nodeRegistrationDelay": f"{BOOT_SECONDS}s"}}, *self.described):
            eventually(lambda each=each: cluster.post(each).is_success, f"a {each['kind']} to be accepted")
        (cluster.folder / "types.json").write_text(json.dumps([_machine_type(cpu) for cpu in (2, 4, 8, 16)]))
        settings = {
            "KUBECONFIG": cluster.kubeconfig,
            "INSTANCE_TYPES_FILE_PATH": cluster.folder / "types.json",
            "DISABLE_LEADER_ELECTION": "true",
        }
        with self._run([self._program], settings):
            yield

    def stock(self, has_spot):
        self._cluster.patch(
            "/apis/karpenter.sh/v1/nodepools/spot", {"spec": {"limits": None if has_spot else {"pods": 0}}}
        )


def _machine_type(cpu):
    def offering(capacity, zone):
        wanted = [
            {"key": key, "operator": "In", "values": [value]} for key, value in ((CAPACITY, capacity), (ZONE, zone))
        ]
        return {"Price": cpu * (SPOT_PRICE if capacity == "spot" else 1), "Requirements": wanted}

    return {
        "name": f"m-{cpu}",
        "architecture": "amd64",
        "operatingSystems": ["linux"],
        "resources": {"cpu": str(cpu), "memory": f"{4 * cpu}Gi", "ephemeral-storage": "20Gi"},
        "offerings": [offering(capacity, zone) for capacity in ("spot", "on-demand") for zone in ZONES],
    }


AUTOSCALERS = {"simulated": Simulated, "cluster-autoscaler": ClusterAutoscaler, "karpenter": Karpenter}
