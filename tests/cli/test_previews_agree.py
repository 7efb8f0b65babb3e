"""explain and plan take a pod as it was submitted, and as the webhook would meet it."""

import json

import pytest

from tests.support.clusters import ZONE, claim, node, storage_class, volume
from tests.support.commands import run
from tests.support.plans import only, running, tier
from tests.support.pods import admit, affinity, pod, policy, review, workload

RULES = only(tier("general", 4, "16Gi"))
ON_A_RETIRED_TIER = admit(pod("1"), policy(only(tier("old", 4, "16Gi")))).pod
OWN_NODE = running("own", pod("8"))
OWN_NODE["metadata"]["managedFields"] = [{"fieldsV1": {"f:spec": {"f:nodeName": {}}}}]


def in_namespace(name):
    return {**pod("1"), "metadata": {"name": "a", "namespace": name}}


def previews(tmp_path, *objects, rules=RULES):
    """The tier or the reason, according to explain and to plan."""
    (tmp_path / "policy.json").write_text(json.dumps(rules))
    flags = ("-", "--policy", tmp_path / "policy.json", "-o", "json")
    [explained], planned = (json.loads(run(name, *flags, stdin=list(objects)).stdout) for name in ("explain", "plan"))
    [forecast] = [
        *(name for name, use in planned["tiers"].items() if use["pods"]),
        *planned["unsteered"],
        *(finding["reason"] for finding in planned["unplaceable"]),
    ]
    return explained["tier"] or explained["reason"], forecast


@pytest.mark.parametrize(
    ("manifest", "expected"),
    [
        (running("a", ON_A_RETIRED_TIER), "general"),
        (review(ON_A_RETIRED_TIER), "own-nodes"),
        (OWN_NODE, "node-name"),
        (running("bound", pod("8")), "no-fit"),
        (running("never-bound", pod("8"), phase="Pending"), "node-name"),
        (in_namespace("kube-system"), "out-of-scope"),
        (in_namespace("poolfit-system"), "out-of-scope"),
        (pod("1", affinity=affinity([])), "no-fit"),
        (pod("1", affinity=affinity([], [("pool", "In", "other")])), "own-nodes"),
    ],
)
def test_both_give_one_answer(tmp_path, manifest, expected):
    assert previews(tmp_path, manifest) == (expected, expected)


def test_a_webhook_configuration_among_the_files_sets_the_scope(tmp_path):
    webhook = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "kube-system"}}}
    configuration = {"kind": "MutatingWebhookConfiguration", "metadata": {"name": "poolfit"}, "webhooks": [webhook]}
    assert previews(tmp_path, in_namespace("kube-system"), configuration) == ("general", "general")
    assert previews(tmp_path, in_namespace("shop"), configuration) == ("out-of-scope", "out-of-scope")


def test_a_namespace_that_the_files_lack_has_its_name_as_a_label(tmp_path):
    by_name = {"attributes": {"ns": {"key": "kubernetes.io/metadata.name"}}, "defaultTier": None}
    rules = RULES | by_name | {"rules": [{"when": {"ns": "shop"}, "tier": "general"}]}
    assert previews(tmp_path, in_namespace("shop"), rules=rules) == ("general", "general")


def test_a_second_pass_keeps_the_record_of_a_selector_that_it_cannot_take_back():
    assert admit(ON_A_RETIRED_TIER, policy(RULES)).patch == []
    elsewhere = admit(ON_A_RETIRED_TIER, policy({"tiers": {"default": {"nodeSelector": {"team": "a"}}}}))
    assert elsewhere.record["added"] == {"nodeSelector": {"pool": "old", "team": "a"}}


def test_a_csv_column_is_an_accelerator_wherever_the_engine_says_so(tmp_path):
    rules = only(tier("cpu", 4, "16Gi") | tier("intel", 4, "16Gi", more={"gpu.intel.com/i915": 1}), "auto")
    (tmp_path / "policy.json").write_text(json.dumps(rules))
    table = "cpu,memory,gpu.intel.com/i915\n1,1Gi,1\n"
    report = json.loads(run("plan", "-", "--policy", tmp_path / "policy.json", "-o", "json", stdin=table).stdout)
    assert {name: use["pods"] for name, use in report["tiers"].items()} == {"cpu": 0, "intel": 1}


def test_a_runtime_class_and_a_limit_range_among_the_files_are_applied(tmp_path):
    limits = {"kind": "LimitRange", "spec": {"limits": [{"type": "Container", "defaultRequest": {"cpu": 3}}]}}
    runtime = {"kind": "RuntimeClass", "metadata": {"name": "vm"}, "overhead": {"podFixed": {"cpu": 2}}}
    manifest = pod(runtimeClassName="vm")
    assert previews(tmp_path, manifest, limits) == previews(tmp_path, manifest, runtime) == ("general", "general")
    assert previews(tmp_path, manifest, limits, runtime) == ("no-fit", "no-fit")


def test_each_replica_of_a_stateful_set_goes_by_its_own_claim(tmp_path):
    database = workload("StatefulSet", pod("1"), "db", replicas=3, volumeClaimTemplates=[claim("data")])
    cluster = [node("general", {ZONE: "x"}), node("other", {ZONE: "y"}), storage_class("late")]
    cluster += [claim("data-db-0", volumeName="v"), volume("v", "late", (ZONE, "y"))]
    (tmp_path / "policy.json").write_text(json.dumps(RULES))
    flags = ("-", "--policy", tmp_path / "policy.json")
    report = json.loads(run("plan", *flags, "-o", "json", stdin=[database, *cluster]).stdout)
    assert (report["tiers"]["general"]["pods"], report["unsteered"]["alone-volume"]["pods"]) == (2, 1)
    assert (
        "where the volume of claim 'data-db-0' cannot attach" in run("plan", *flags, stdin=[database, *cluster]).stdout
    )
    assert "unsteered (alone-volume)" in run("explain", *flags, stdin=[database, *cluster]).stdout


def test_without_a_cluster_the_steps_say_what_was_assumed(tmp_path):
    (tmp_path / "policy.json").write_text(json.dumps(RULES))
    manifest = pod("1", nodeSelector={ZONE: "x"}, volumes=[{"persistentVolumeClaim": {"claimName": "data"}}])
    output = run("explain", "-", "--policy", tmp_path / "policy.json", stdin=manifest).stdout
    assert f"assumed    tier general suits the pod's {ZONE}, volumes" in output
