"""Looks at poolfit from outside, as a user's scripts do. Each release's folder holds what that release showed."""

import inspect
import json
import re
from datetime import UTC, datetime, timedelta
from importlib import import_module
from pathlib import Path

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.support.commands import run
from tests.support.install import CHART, helm
from tests.support.pods import RECORD, admit, pod, record_of, review, workload
from tests.support.processes import POOLFIT, eventually
from tests.support.server import Server
from webhook.engine.pod import Namespace
from webhook.policy.load import load_policy


class Release:
    def __init__(self, folder):
        self.folder, self.policies = folder, folder / "policies"

    def read(self, name):
        text = (self.folder / name).read_text()
        return [json.loads(line) for line in text.splitlines()] if name.endswith(".jsonl") else json.loads(text)

    def lines(self, name):
        """The lines of a file that only the releases with that feature have."""
        return self.read(name) if (self.folder / name).exists() else []

    def offered(self, section):
        return self.read("interface.json").get(section, {})

    def policy(self, name):
        return load_policy(self.policies / f"{name}.yaml").policy


RELEASES = [Release(path.parent) for path in sorted(Path(__file__).parent.glob("*/interface.json"))]
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.folder.name)


def each(argument, cases_of):
    """Runs a test on every case of every release. A case is a name, or a mapping that has one."""
    cases = [
        pytest.param(release, case, id=f"{release.folder.name}-{case if isinstance(case, str) else case['name']}")
        for release in RELEASES
        for case in cases_of(release)
    ]
    return pytest.mark.parametrize(("release", argument), cases)


def decision_on(manifest, namespace, policy, **more):
    result = admit(manifest, policy, Namespace(**namespace), **more)
    return {
        "allowed": result.allowed,
        "outcome": result.outcome,
        "reason": result.reason,
        "tier": result.tier,
        "machineType": result.response["auditAnnotations"].get("machine-type"),
        "patch": [without_message(operation) for operation in result.patch],
    }


def without_message(operation):
    """A record's message is for people, and may change. The rest of it is compared as data."""

    def stable(text):
        return {key: value for key, value in json.loads(text).items() if key != "message"}

    value = operation.get("value")
    if value and operation["path"].endswith(RECORD.replace("/", "~1")):
        return operation | {"value": stable(value)}
    if isinstance(value, dict) and RECORD in value:
        return operation | {"value": value | {RECORD: stable(value[RECORD])}}
    return operation


def flags_of(command):
    """From its help: each spelling of a flag, and `--flag VARIABLE` or `--flag choice` for what goes with it."""
    result = run(*command.split()[1:], "--help")
    assert result.exit_code == 0, result.output
    found = set()
    for entry in re.split(r"\n  (?=-)", result.stdout.partition("\nOptions:")[2])[1:]:
        heading = entry.split("  ")[0]
        spellings = re.findall(r"(?<!\S)--?[a-z][a-z-]*", heading)
        choices = re.findall(r"\w+(?=\|)|(?<=\|)\w+", heading)
        variables = re.findall(r"\[env\s+var:\s+(\w+)", entry)
        found |= {*spellings, *(f"{spellings[-1]} {word}" for word in choices + variables)}
    return found


def keys_of(value, path=""):
    """The path of every key, such as `.moves[].from` or `.tiers.NAME.pods`."""
    if path.endswith((".patch[].value", ".attributes")):  # Their keys come from the pod and the policy.
        return set()
    if isinstance(value, dict) and path.endswith((".tiers", ".machineTypes", ".unsteered", ".unreachedRules")):
        return {key for item in value.values() for key in keys_of(item, f"{path}.NAME")}
    if isinstance(value, list):
        return {key for item in value for key in keys_of(item, f"{path}[]")}
    if isinstance(value, dict):
        return {key for name, item in value.items() for key in (f"{path}.{name}", *keys_of(item, f"{path}.{name}"))}
    return set()


def json_keys_of(*arguments, stdin=None):
    return keys_of(json.loads(run(*arguments, "-o", "json", stdin=stdin).stdout))


def command_keys(release, command, cluster):
    """The JSON keys that a command prints, over inputs that bring out its optional parts."""
    default, auto = release.policies / "default.yaml", release.policies / "eks-auto.yaml"
    pods = {"kind": "List", "items": [case["pod"] for case in release.read("pods.json").values()]}
    live = ("--kubeconfig", cluster.kubeconfig)
    runs = {
        "explain": [("-", "--policy", path) for path in sorted(release.policies.glob("*.yaml"))],
        "plan": [
            ("-", "--policy", default, "--against", auto),
            ("-", "--policy", auto, "--against", default, "--workloads", "--group-by", "namespace"),
            ("--policy", default, *live),
        ],
        "test": [(release.policies / "tests",)],
        "doctor": [live],
        "move": [("--policy", default, "--from", "tenant-tier=small", *live)],
        "why": [(name, "-n", "default", "--policy", default, *live) for name in ("running", "waiting")],
    }
    return {key for arguments in runs[command] for key in json_keys_of(command, *arguments, stdin=pods)}


def populate(cluster):
    """Adds a node of tier small, pods that run there but now belong on large, and a pod that waits for large."""
    cluster.add_node("small", {"tenant-tier": "small"}, ["tenant-size=small:NoSchedule"])
    running, waiting = (admit(pod("100m", tier=tier), "default").pod for tier in ("small", "large"))
    running["metadata"]["annotations"]["poolfit.dev/tier"] = "large"
    running["spec"]["nodeName"] = "small"
    running["metadata"]["name"], waiting["metadata"]["name"] = "running", "waiting"
    cluster.create(running)
    create_waiting(cluster, waiting, "default")
    create_replicas(cluster, running["metadata"]["annotations"])


def create_replicas(cluster, annotations):
    """Creates a Deployment with two ready pods on node small, as its controllers would. These can be moved."""
    owners = []
    for kind in ("Deployment", "ReplicaSet"):
        manifest = workload(kind, pod("100m", tier="large"), "web", replicas=2)
        manifest["metadata"]["ownerReferences"] = owners
        uid = cluster.create(manifest, "default")["metadata"]["uid"]
        owners = [{"apiVersion": "apps/v1", "kind": kind, "name": "web", "uid": uid, "controller": True}]
    for name in ("web-1", "web-2"):
        metadata = {"name": name, "labels": {"app": "web"}, "annotations": annotations, "ownerReferences": owners}
        cluster.create(admit(pod("100m", tier="small"), "default").pod | {"metadata": metadata})
        cluster.create({"kind": "Binding", "metadata": {"name": name}, "target": {"name": "small"}}, "default")
        status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
        cluster.patch(f"/api/v1/namespaces/default/pods/{name}/status", {"status": status})


def create_waiting(cluster, manifest, namespace):
    """Creates a pod that has been unschedulable for a day, and returns its path."""
    path = f"/api/v1/namespaces/{namespace}/pods/{cluster.create(manifest, namespace)['metadata']['name']}"
    since = f"{datetime.now(UTC) - timedelta(days=1):%Y-%m-%dT%H:%M:%SZ}"
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "lastTransitionTime": since}
    cluster.patch(f"{path}/status", {"status": {"conditions": [condition | {"message": "0/1 nodes are available"}]}})
    return path


def after_controller(release, cluster, folder, policy, manifest):
    """Lets a controller take its next step with a waiting pod. Returns that pod, and the controller's metrics."""
    before = manifest["metadata"]["annotations"][RECORD]
    manifest = json.loads(json.dumps(manifest))
    # The earlier steps are moved into the past, so that the next one is due whatever the date is.
    stored = manifest["metadata"]["annotations"][RECORD] = re.sub(r'(?<=At":")\d{4}', "2020", before)
    path = create_waiting(cluster, manifest, cluster.add_namespace())
    flags = ("--policy", release.policies / f"{policy}.yaml", "--kubeconfig", cluster.kubeconfig)
    with Server(folder, *flags, command=(*POOLFIT, "controller")) as controller:
        eventually(lambda: cluster.get(path)["metadata"]["annotations"][RECORD] != stored, "the controller's step")
        now = cluster.get(path)
        if "opened" in record_of(now):
            eventually(lambda: controller.metric("poolfit_overflow_steps_total"), "the step to be counted")
        eventually(lambda: controller.metric("poolfit_waiting_pods"), "the pod to be counted")
        metrics = metrics_of(controller)
    cluster.delete(path)
    manifest["metadata"]["annotations"] = now["metadata"]["annotations"]
    manifest["spec"]["tolerations"] = [each for each in now["spec"]["tolerations"] if "tolerationSeconds" not in each]
    return manifest, metrics


def opened_to(manifest):
    return {"opened": record_of(manifest).get("opened"), "tolerations": manifest["spec"]["tolerations"]}


def metrics_of(server):
    metrics = set()
    for family in text_string_to_metric_families(server.status("/metrics").text):
        for sample in family.samples if family.name.startswith("poolfit_") else ():
            metrics |= {f"{family.type} {sample.name}", *(f"{sample.name}{{{label}}}" for label in sample.labels)}
    return metrics


def metrics_and_log_keys(release, cluster, folder):
    """Those of a server that has TLS and a cluster, once each thing that it counts has happened."""
    policy = folder / "policy.yaml"
    policy.write_text((release.policies / "eks-auto.yaml").read_text())
    with Server(folder, "--policy", policy, "--kubeconfig", cluster.kubeconfig, tls=True) as server:
        policy.write_text((release.policies / "default.yaml").read_text())
        eventually(lambda: server.metric("poolfit_policy_reloads_total"), "the policy to be read again")
        server.client.post("/mutate", content="no review")
        server.client.post("/mutate", json=review(pod(), "not-in-the-cache"))
        server.client.post("/mutate", json=review(pod(volumes=[{"persistentVolumeClaim": {"claimName": "absent"}}])))
        server.client.post("/mutate", json=review(pod("1", labels={"poolfit.dev/environment": "int"}), dryRun=True))
        metrics = metrics_of(server)
    return metrics, {key for line in server.log_lines() if line["msg"] == "decision" for key in line}


def chart_objects(values):
    """Each object that the chart renders, and each of the file's own values (`my-...` or a number) that it holds."""
    own = set(re.findall(r"my-[a-z-]+|(?<=: )\d\d+\w*", values.read_text()))
    found = set()
    for each in filter(None, yaml.safe_load_all(helm("template", "poolfit", CHART, "--values", values).stdout)):
        name = f"{each['kind']}/{each['metadata']['name']}"
        words = own.intersection(re.findall(r"[\w-]+", json.dumps(each)))
        found |= {name, *(f"{name} {word}" for word in words)}
    return found


def parameters_of(path):
    """Each one's name, and whether it must be given."""
    module, _, name = path.rpartition(".")
    parameters = inspect.signature(getattr(import_module(module), name)).parameters
    return {name: parameter.default is parameter.empty for name, parameter in parameters.items()}
