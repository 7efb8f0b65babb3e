"""One run: one autoscaler, one arm and one seed, on a control plane of its own."""

import json
import random
import time
from contextlib import ExitStack

import yaml

from benchmarks.weather import script
from benchmarks.weather.cloud import Cloud
from benchmarks.weather.meter import Meter, ready_in
from tests.support.control_plane import ControlPlane
from tests.support.install import NAMES, Install
from tests.support.processes import eventually, poolfit
from webhook.engine.basics.durations import parse_duration

# Without the garbage collector, which would take the runner's pods for orphans.
_CONTROLLERS = "deployment,replicaset,statefulset,daemonset,job,serviceaccount,disruption"
_WARM_UP_SECONDS = 30


def _overflowing(policy, after=None):
    policy["tiers"]["spot"]["overflow"] = {"to": "on-demand", "after": after}
    return policy


def _with_a_floor_of_30_percent(policy):
    floor = [{"tier": "on-demand", "percent": 30, "atLeast": 2}, {"tier": "spot", "percent": 70}]
    policy["tiers"]["mixed"]["split"] = floor
    return policy


ARMS = {
    "spot-first": None,
    "poolfit": lambda policy: policy,
    "floor-30": _with_a_floor_of_30_percent,
    "wait": lambda policy: _overflowing(policy, "30s"),
    "no-wait": _overflowing,
    "no-wait-no-return": lambda policy: _overflowing(policy) | {"moveBack": None},
}
"""Each changes the policy of `poolfit init --spot`. The first goes without poolfit."""


def run(folder, autoscaler, arm, seed, seconds):
    with ExitStack() as stack:
        cluster = stack.enter_context(ControlPlane(folder, controllers=_CONTROLLERS))
        cloud = stack.enter_context(Cloud(cluster))
        if ARMS[arm]:
            _install(stack, cluster, ARMS[arm](_policy(autoscaler)))
        stack.enter_context(autoscaler.running(cluster))
        for name in (script.NAMESPACE, script.BATCH):
            cluster.add_namespace(name)
        cluster.create(script.agent(), "kube-system")
        for each in script.services(None if ARMS[arm] else {autoscaler.pool_label: "on-demand"}):
            cluster.create(each, script.NAMESPACE)

        def tend():
            cloud.tend()
            autoscaler.tend(cloud)
            time.sleep(0.25)

        eventually(lambda: tend() or ready_in(cloud) == script.REPLICAS, "all pods to be ready", 300)
        for _ in range(4 * _WARM_UP_SECONDS):
            tend()
        weather = script.Weather(cluster, cloud, autoscaler, random.Random(seed))
        with (folder / "timeline.log").open("w", buffering=1) as timeline:

            def measure(seconds):
                meter, ends = Meter(cloud, weather), time.monotonic() + seconds
                while time.monotonic() < ends:
                    tend()
                    seen = meter.look()
                    for news in weather.advance():
                        print(time.strftime("%X"), news, seen, file=timeline)
                return meter

            figures = measure(seconds).figures(_helped(cluster))
            calm = measure(script.CALM_SECONDS * seconds / script.SECONDS).figures(set())
        return figures | {"cost of the calm": calm["cost"]}


def _helped(cluster):
    events = cluster.get("/api/v1/events", fieldSelector="source=poolfit-controller")["items"]
    return {each["involvedObject"]["uid"] for each in events if each["reason"] in ("Detoured", "Overflowed")}


def _policy(autoscaler):
    described = json.dumps({"kind": "List", "items": [*autoscaler.described, script.agent()]})
    written = poolfit("init", "-", "--spot", *autoscaler.init_flags, stdin=described)
    assert written.returncode == 0, written.stderr
    return _in_a_tenth_of_the_time(yaml.safe_load(written.stdout)) | {"mode": "enforce"}


def _in_a_tenth_of_the_time(data, key=None):
    if key in ("after", "minAge", "settle"):
        return f"{parse_duration(data) // 10}s"
    return {key: _in_a_tenth_of_the_time(each, key) for key, each in data.items()} if isinstance(data, dict) else data


def _install(stack, cluster, policy):
    components = (f"manifests/components/{name}" for name in ("controller", "rescue", "move-back"))
    install = stack.enter_context(Install(cluster, "manifests/base", *components))
    for name in (NAMES.service, f"{NAMES.service}-controller"):  # These run outside the cluster.
        cluster.patch(f"/apis/apps/v1/namespaces/{NAMES.namespace}/deployments/{name}", {"spec": {"replicas": 0}})
    install.mount_policy(json.dumps(policy))
    install.start()
    install.wait_until_called()
    stack.enter_context(install.controller())
    eventually(lambda: any(each.get("rescues") for each in install.published().values()), "the controller")
