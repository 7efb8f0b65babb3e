"""No object that a team can store breaks a list or a watch, or fills the memory of whoever follows it."""

import threading
import tracemalloc
from contextlib import closing

import pytest

from tests.support.control_plane import ControlPlane
from tests.support.pods import pod
from tests.support.processes import eventually
from webhook.cluster.api import Api
from webhook.cluster.autoscalers import EVENTS
from webhook.cluster.informer import Informer, list_all
from webhook.controller.waiting import UNSCHEDULED
from webhook.fleet.running import running_pods

WAITS = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("cluster"), controllers="", scheduler=False) as control_plane:
        yield control_plane


@pytest.fixture
def api(cluster):
    with closing(Api(cluster.kubeconfig)) as api:
        yield api


def event(cluster, name, time="2026-01-01T00:00:00Z"):
    about = {"involvedObject": {"kind": "Pod", "namespace": "default"}, "source": {"component": "cluster-autoscaler"}}
    cluster.create({"kind": "Event", "metadata": {"name": name}, "lastTimestamp": time, **about}, "default")


def waiting_pod(cluster, name, time="2026-01-01T00:00:00Z", namespace="default", **metadata):
    cluster.create(pod() | {"metadata": {"name": name, **metadata}}, namespace)
    conditions = [WAITS | {"lastTransitionTime": time}]
    cluster.patch(f"/api/v1/namespaces/{namespace}/pods/{name}/status", {"status": {"conditions": conditions}})


def deep_pod(cluster, name):
    fields = '{"f:a":' * 3000 + '{"f:\\"]}":{}}' + "}" * 3000
    entry = f'{{"manager":"m","operation":"Apply","apiVersion":"v1","fieldsType":"FieldsV1","fieldsV1":{fields}}}'
    cluster.create(pod() | {"metadata": {"name": name}})
    patched = cluster.client.patch(
        f"/api/v1/namespaces/default/pods/{name}",
        content=f'{{"metadata":{{"managedFields":[{entry}]}}}}',
        headers={"Content-Type": "application/merge-patch+json"},
    )
    assert patched.text.count('"f:a"') == 3000


@pytest.mark.parametrize(
    ("resource", "ordinary", "odd"),
    [
        (EVENTS[0], event, lambda cluster, name: event(cluster, name, "0000-01-01T00:00:00Z")),
        (UNSCHEDULED, waiting_pod, lambda cluster, name: waiting_pod(cluster, name, "0000-01-01T00:00:00Z")),
        (running_pods(()), waiting_pod, deep_pod),
    ],
    ids=["an event of the year 0", "a pod that waits since then", "a pod that is nested 3,000 deep"],
)
def test_the_other_objects_are_still_listed_and_watched(cluster, api, resource, ordinary, odd, request):
    prefix, stop, informer = request.node.callspec.indices["odd"], threading.Event(), Informer(api, resource, 1)
    odd(cluster, f"{prefix}-listed")
    ordinary(cluster, f"{prefix}-listed-after")
    thread = threading.Thread(target=informer.run, args=(stop,))
    thread.start()
    try:
        eventually(lambda: f"default/{prefix}-listed-after" in (informer.known or ()), "the list")
        odd(cluster, f"{prefix}-watched")
        ordinary(cluster, f"{prefix}-watched-after")
        eventually(lambda: f"default/{prefix}-watched-after" in informer.known, "the watch")
        assert (informer.lists, informer.fault) == (1, None)
    finally:
        stop.set()
        thread.join()


def test_huge_pods_are_neither_kept_nor_held_all_at_once(cluster, api, caplog):
    namespace = cluster.add_namespace()
    for number in range(40):
        owner = {"apiVersion": "v1", "kind": "Node", "name": "a", "uid": f"{number:0600000}"}
        waiting_pod(cluster, f"huge-{number}", namespace=namespace, ownerReferences=[owner])
    waiting_pod(cluster, "wordy", namespace=namespace, annotations={"notes": "a" * 200_000})
    tracemalloc.start()
    try:
        waiting, running = (list_all(api, each, {}, namespace)[0] for each in (UNSCHEDULED, running_pods(())))
        kept, peak = (size >> 20 for size in tracemalloc.get_traced_memory())
    finally:
        tracemalloc.stop()
    assert (kept, peak < 60) == (0, True)
    assert (list(waiting), f"passing over Pod {namespace}/huge-0" in caplog.text) == ([f"{namespace}/wordy"], True)
    assert len(running) == 41  # `move --from` must still name each pod that is left on a pool.
