"""Records what the code of this checkout writes and offers. README.md says how to use it for a release."""

import copy
import json
import re
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from tests.compatibility import interface
from tests.compatibility.interface import RELEASES, Release, after_controller, decision_on
from tests.support.commands import run
from tests.support.control_plane import ControlPlane
from tests.support.install import NAMES
from tests.support.pods import TIER, Admitted, admit, container, pod, review
from tests.support.server import Server
from webhook.cluster.api import Api
from webhook.cluster.detours import write_stored
from webhook.engine.decide import decide
from webhook.engine.pod import Namespace, Pod, PodSpec
from webhook.engine.snapshot.detours import Detour

POLICY = "overflow-split"


def commands(command="poolfit"):
    yield command
    listed = run(*command.split()[1:], "--help").stdout.partition("\nCommands:")[2]
    for name in re.findall(r"^  ([a-z-]+)", listed, re.MULTILINE):
        yield from commands(f"{command} {name}")


def decisions(release, names):
    for name in names:
        policy = release.policy(name)
        for key, case in release.read("pods.json").items():
            yield {"policy": name, "pod": key, "decision": decision_on(case["pod"], case["namespace"], policy)}


def patched_in(release, cluster, folder, mark):
    """Yields the pods with that mark as a server patched them, since only one that sees a cluster gives a slot."""
    for name, case in release.read("pods.json").items():
        if case.get(mark):
            policy = case.get("policy", POLICY)
            flags = ("--policy", release.policies / f"{policy}.yaml", "--kubeconfig", cluster.kubeconfig)
            with Server(folder, *flags) as server:
                answer = server.client.post("/mutate", json=review(case["pod"])).json()
            yield {"name": name, "policy": policy, "patched": Admitted.of(case["pod"], answer).pod}


def records(release, cluster, folder):
    for label, value in (("pool", "spot-a"), ("pool", "steady"), ("pool", "small"), ("capacity", "reserve")):
        cluster.add_node(f"{label}-{value}", {label: value, "zone": "a"})
    for case in patched_in(release, cluster, folder, "record"):
        grown = copy.deepcopy(case["patched"])
        grown["spec"]["containers"].append(container("5", name="sidecar"))
        decision = decision_on(grown, {"name": "default"}, release.policy(case["policy"]))
        yield case | {"grown": grown, "decision": decision}


def seen(release, cluster, folder):
    """The cluster has a zone that no tier has grown into, and a detour for the owner of each pod that names a step."""
    cluster.add_node("elsewhere", {"zone": "b"})
    detours = []
    for case in release.read("pods.json").values():
        if step := case.get("detour"):
            policy, metadata = release.policy(case["policy"]), case["pod"]["metadata"]
            tier, owner = policy.tier(metadata["annotations"][TIER]), metadata["ownerReferences"][0]["uid"]
            detours.append(Detour("default", owner, tier.name, step, policy.fingerprint(tier), at=0))
    cluster.add_namespace(NAMES.namespace)
    with closing(Api(cluster.kubeconfig)) as api:
        write_stored(api, NAMES, detours, None)
    for case in patched_in(release, cluster, folder, "seen"):
        yield case | {"decision": decision_on(case["patched"], {"name": "default"}, release.policy(case["policy"]))}


def opened(release, cluster, folder):
    """Yields each pod after the controller's first step, together with the metrics after its second."""
    policy = release.policy(POLICY)
    for name, gates in (("opened", {}), ("ungated", {"schedulingGates": [{"name": "queue"}]})):
        admitted = admit(pod("1", tier="spot", **gates), policy).pod
        admitted["spec"].pop("schedulingGates", None)
        first, _ = after_controller(release, cluster, folder, POLICY, admitted)
        second, metrics = after_controller(release, cluster, folder, POLICY, first)
        case = {"name": name, "policy": POLICY, "pod": first, "next": interface.opened_to(second)}
        yield case | {"decision": decision_on(first, {"name": "default"}, policy)}, metrics


def record(release, cluster, folder):
    earlier = RELEASES[0]
    names = sorted(path.stem for path in release.policies.glob("*.yaml"))
    interface.populate(cluster)
    metrics, log_keys = interface.metrics_and_log_keys(release, cluster, folder)
    waits, controller_metrics = zip(*opened(release, cluster, folder), strict=True)
    decision = decide(Pod(PodSpec()), Namespace("default"), release.policy(POLICY))
    with Server(folder) as server:
        routes = {
            "port": {path: server.client.get(path).status_code for path in earlier.offered("routes")["port"]},
            "metricsPort": {path: server.status(path).status_code for path in earlier.offered("routes")["metricsPort"]},
        }
    offered = {
        "hashes": {name: release.policy(name).digest for name in names},
        "tests": {
            path.stem: json.loads(run("test", path, "-o", "json").stdout)["passed"]
            for path in sorted(release.policies.glob("tests/*.yaml"))
        },
        "helm": {path.stem: interface.chart_objects(path) for path in sorted(release.folder.glob("helm/*.yaml"))},
        "commands": {command: interface.flags_of(command) for command in commands()},
        "json": {
            command: interface.command_keys(release, command, cluster)
            for command in ("explain", "plan", "test", "doctor", "why", "move")
        },
        "outcomes": list(type(decision.outcome)),
        "reasons": list(type(decision.reason)),
        "library": {path: interface.parameters_of(path) for path in earlier.offered("library")},
        "routes": routes,
        "metrics": metrics,
        "controllerMetrics": set.intersection(*controller_metrics),
        "log": log_keys,
    }
    (release.folder / "interface.json").write_text(json.dumps(offered, indent=1, default=sorted) + "\n")
    files = {
        "decisions": decisions(release, names),
        "records": records(release, cluster, folder),
        "seen": seen(release, cluster, folder),
        "opened": waits,
    }
    for name, lines in files.items():
        (release.folder / f"{name}.jsonl").write_text("".join(f"{json.dumps(line)}\n" for line in lines))


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as directory,
        ControlPlane(Path(directory), controllers="", scheduler=False) as control_plane,
    ):
        record(Release(Path(sys.argv[1]).resolve()), control_plane, Path(directory))
