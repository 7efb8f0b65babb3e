"""`fleet.fit` against the real scheduler, on seeded random pods that come and go."""

import random
from collections import Counter

import msgspec

from tests.support.clusters import HOST, ZONE, claim, volume
from tests.support.control_plane import ControlPlane
from tests.support.pods import affinity, pod
from tests.support.processes import eventually
from webhook.cluster.api import Api
from webhook.cluster.objects import Objects
from webhook.cluster.resources import NODES
from webhook.engine.pod import Pod
from webhook.fleet.fit import Fit, Misfit, Occupancy

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
APPS = ("a", "b", "c")


def random_pod(rng, nodes):
    """It prefers one node, so the scheduler puts it there exactly if it fits there."""

    def term(**more):
        return {
            "topologyKey": rng.choice([HOST, ZONE]),
            "labelSelector": {"matchLabels": {"app": rng.choice(APPS)}},
            **more,
        }

    def pod_terms():
        scopes = [{}, {}, {"namespaces": ["other"]}, {"namespaceSelector": {}}]
        return {REQUIRED: [term(**rng.choice(scopes)) for _ in range(rng.choice([1, 1, 2]))]}

    target = rng.choice(nodes)
    preferred = {
        "weight": 100,
        "preference": {"matchExpressions": [{"key": HOST, "operator": "In", "values": [target]}]},
    }
    own = affinity([(ZONE, "In", "east", "west")])["nodeAffinity"] if rng.random() < 0.2 else {}
    spec = {"affinity": {"nodeAffinity": {**own, "preferredDuringSchedulingIgnoredDuringExecution": [preferred]}}}
    spec["affinity"] |= {key: pod_terms() for key in ("podAffinity", "podAntiAffinity") if rng.random() < 0.2}
    labels = {"app": rng.choice(APPS), "version": rng.choice("12")}
    if rng.random() < 0.5:
        options = [{"minDomains": 4}, {"nodeTaintsPolicy": "Honor"}, {"nodeAffinityPolicy": "Ignore"}, {}]
        options += [{"matchLabelKeys": ["version"]}, {"labelSelector": {"matchLabels": {"app": labels["app"]}}}]
        spec["topologySpreadConstraints"] = [term(maxSkew=1, whenUnsatisfiable="DoNotSchedule", **rng.choice(options))]
    if rng.random() < 0.4:
        spec["tolerations"] = [{"operator": "Exists"}]
    if rng.random() < 0.15:
        spec["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    return pod(rng.choice(["100m", "100m", "900m"]), labels=labels, **spec), target


def test_a_pod_fits_the_nodes_that_the_scheduler_would_bind_it_to(tmp_path):
    plugins = {"score": {"disabled": [{"name": "*"}], "enabled": [{"name": "NodeAffinity"}]}}
    with ControlPlane(tmp_path, scheduler_profile={"plugins": plugins}, controllers="") as cluster:
        for name, zone, taints in (
            ("east-1", "east", []),
            ("east-2", "east", []),
            ("west-1", "west", []),
            ("west-2", "west", ["node.kubernetes.io/unschedulable:NoSchedule"]),
            ("north-1", "north", ["pool=north:NoSchedule"]),
            ("nowhere", None, []),
        ):
            cluster.add_node(name, zone and {ZONE: zone}, taints, cpu="2")
        for namespace in ("default", cluster.add_namespace("other")):
            cluster.create(volume(namespace, "late", (ZONE, "east")))
            bound = claim(volumeName=namespace)
            bound["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
            cluster.create(bound, namespace)
        cluster.create(pod(volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]), "other")
        [first] = cluster.bound_pods("other")  # By now the scheduler has seen all of the above.
        objects, api = Objects(), Api(cluster.kubeconfig)
        objects.read(api)
        api.close()
        occupancy = Occupancy(objects[NODES], objects.snapshot())
        occupancy.add(msgspec.convert(first, Pod), first["spec"]["nodeName"])

        rng, running, seen = random.Random(0), [], Counter()
        for _ in range(150):
            manifest, target = random_pod(rng, sorted(occupancy.nodes))
            meta = cluster.create(manifest, rng.choice(["default", "default", "other"]))["metadata"]
            path = f"/api/v1/namespaces/{meta['namespace']}/pods/{meta['name']}"
            tried = eventually(lambda path=path: (each := cluster.get(path))["status"].get("conditions") and each)
            view = msgspec.convert(tried, Pod)
            fit, node = Fit(occupancy, view), view.spec.node_name
            misfits = {name: fit.misfit(each) for name, each in occupancy.nodes.items()}
            fitting = {name for name, misfit in misfits.items() if misfit is None}
            assert node in ({target} & fitting or fitting or {None}), (misfits, tried)
            seen[misfits[target]] += 1
            occupancy.add(view, node)
            if node:
                running.append((path, view))
            else:
                cluster.delete(path)
            if len(running) > 10:
                path, view = running.pop(0)
                cluster.delete(path)
                occupancy.add(view, view.spec.node_name, -1)
    assert set(seen) == {None, *Misfit}
