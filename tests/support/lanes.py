"""Runs a generated world's workloads on a real control plane. Each run has a lane: namespaces of its own."""

import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count, groupby

from tests.support.autoscaler import Autoscaler, wait_for_scheduler
from tests.support.clusters import ZONE, volume
from tests.support.control_plane import ControlPlane
from tests.support.injector import injecting
from tests.support.pods import workload as owner
from tests.support.processes import eventually
from tests.support.workloads import NAMESPACES, WORKLOAD, ZONES, make_namespaces, storage_of

_CONTROLLERS = "persistentvolume-binder,ephemeral-volume,deployment,replicaset,statefulset,job,garbagecollector"
_FLAGS = (
    "--enable-admission-plugins=PodTolerationRestriction",
    "--disable-admission-plugins=StorageObjectInUseProtection",
)
_OWNERS = ("apps/v1/deployments", "apps/v1/replicasets", "apps/v1/statefulsets", "batch/v1/jobs")
_numbers = count()


@contextmanager
def cluster_of(world, folder):
    with ControlPlane(folder, controllers=_CONTROLLERS, api_flags=_FLAGS) as cluster:
        for manifest in world.cluster_objects():
            cluster.create(manifest)
        with injecting(cluster), _provisioning(cluster):
            yield cluster


class Lane:
    """It ends with its pods deleted, and the pools as they were."""

    def __init__(self, cluster, world, labels=None, reports=False):
        self.autoscaler = Autoscaler(cluster, world.pools.values(), reports)
        self._cluster, self._prefix, self._labels = cluster, f"lane{next(_numbers)}", labels or {}
        self._expected = {}

    def __enter__(self):
        make_namespaces(self._cluster, self._prefix, **self._labels)
        return self

    def __exit__(self, *_):
        def is_empty():
            paths = [f"/apis/{'/{}/'.join(each.rsplit('/', 1))}" for each in _OWNERS]
            for path in (*paths, "/api/v1/{}/pods", "/api/v1/{}/persistentvolumeclaims"):
                for name in NAMESPACES:
                    options = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}
                    self._cluster.client.delete(path.format(f"namespaces/{self._prefix}-{name}"), params=options)
            return not any(self.pods().values())

        eventually(is_empty, "the lane's pods to go")
        self.autoscaler.scale_down()

    def submit(self, workload):
        """Pods that the API server refuses stay missing."""
        cluster, namespace = self._cluster, f"{self._prefix}-{workload.namespace}"
        for manifest in storage_of(workload, namespace):
            cluster.create(manifest)
        self._expected[workload.name] = 0
        for app, alike in groupby(workload.pods, key=lambda each: each["metadata"]["labels"]["app"]):
            pods = list(alike)
            if workload.kind == "Pod":
                for each in pods:
                    first = cluster.post(each, namespace, dryRun="All") if "restored" in workload.features else None
                    manifest = first.json() if first and first.is_success else each
                    self._expected[workload.name] += cluster.post(manifest, namespace).is_success
            elif cluster.post(pods[0], namespace, dryRun="All").is_success:
                own = {key: value for key, value in pods[0]["metadata"].items() if key in ("labels", "annotations")}
                size = {"parallelism" if workload.kind == "Job" else "replicas": len(pods)}
                template = {"metadata": own, "spec": pods[0]["spec"]}
                cluster.create(owner(workload.kind, template, app, **size, **workload.options), namespace)
                self._expected[workload.name] += len(pods)

    def pods(self):
        """Each workload's, with a follower after its anchor."""
        found = {name: [] for name in self._expected}
        items = self._cluster.get("/api/v1/pods", labelSelector=WORKLOAD)["items"]
        for each in sorted(items, key=lambda each: -len(each["metadata"]["labels"]["app"])):
            found.setdefault(each["metadata"]["labels"][WORKLOAD], []).append(each)
        return found

    def wait_for_pods(self):
        """Returns once the owners have made all that was submitted."""
        eventually(lambda: all(len(pods) >= self._expected.get(name, 0) for name, pods in self.pods().items()), "pods")

    def settle(self):
        """Returns the pods once the scheduler and the autoscaler have done what they can."""

        def all_tried():
            pods = self.pods()
            tried = {name: sum(bool(each["status"].get("conditions")) for each in pods[name]) for name in pods}
            claims = self._cluster.get("/api/v1/persistentvolumeclaims")["items"]
            return tried == self._expected and not any(_is_due(c) and c["status"]["phase"] != "Bound" for c in claims)

        while True:
            eventually(all_tried, "the scheduler to try every pod", 180)
            wait_for_scheduler(self._cluster)
            if not self.autoscaler.scan():
                return self.pods()

    def nodes(self):
        return {each["metadata"]["name"]: each for each in self._cluster.get("/api/v1/nodes")["items"]}


@contextmanager
def _provisioning(cluster):
    """Does a CSI driver's work. An immediate claim lands in a zone that depends on its name alone."""
    stop = threading.Event()

    def provide():
        while not stop.wait(0.3):
            for claim in cluster.get("/api/v1/persistentvolumeclaims")["items"]:
                if _is_due(claim) and "volumeName" not in claim["spec"] and (zone := _zone_for(claim, cluster)):
                    bound_to = {key: claim["metadata"][key] for key in ("namespace", "name", "uid")}
                    storage_class = claim["spec"]["storageClassName"]
                    cluster.post(volume(bound_to["uid"], storage_class, (ZONE, zone), claimRef=bound_to))

    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(provide)
        try:
            yield
        finally:
            stop.set()
        running.result()


def _selected_node(claim):
    return claim["metadata"].get("annotations", {}).get("volume.kubernetes.io/selected-node")


def _is_due(claim):
    return "volumeName" in claim["spec"] or _selected_node(claim) or claim["spec"]["storageClassName"] == "at-once"


def _zone_for(claim, cluster):
    if node := _selected_node(claim):
        return cluster.client.get(f"/api/v1/nodes/{node}").json()["metadata"].get("labels", {}).get(ZONE)
    return ZONES[zlib.crc32(claim["metadata"]["name"].encode()) % len(ZONES)]
