"""The pods that are never evicted, and the owners whose pods are never deleted."""

import msgspec
import pytest

from tests.support import clusters
from tests.support.fleet import stamp
from tests.support.pods import pod
from webhook.cluster.resources import NODES
from webhook.engine.pod import Pod
from webhook.engine.snapshot.snapshot import NO_CLUSTER
from webhook.fleet.protection import has_local_data, protection_of
from webhook.fleet.replacing import harm_to

CLAIMS = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]


def protection(manifest, kind="ReplicaSet", taint=None, snapshot=NO_CLUSTER):
    """Of a pod that is an hour old."""
    manifest["metadata"] |= {"namespace": "default", "ownerReferences": [{"kind": kind, "controller": True}]}
    node = clusters.node("a", taints=[{"key": taint, "effect": "NoSchedule"}] if taint else [])
    return protection_of(msgspec.convert(manifest, Pod), 3600, msgspec.convert(node, NODES.shape).keep(), snapshot)


@pytest.mark.parametrize("place", ["annotations", "labels"])
@pytest.mark.parametrize(
    ("key", "forbidding", "allowing"),
    [
        ("cluster-autoscaler.kubernetes.io/safe-to-evict", "False", "true"),
        ("cluster-autoscaler.kubernetes.io/safe-to-evict", "on-completion", "true"),
        ("karpenter.sh/do-not-disrupt", "true", "false"),
        ("karpenter.sh/do-not-disrupt", "2h", "30m"),
        ("karpenter.sh/do-not-disrupt", "1.5h", "0s"),
        ("descheduler.alpha.kubernetes.io/prefer-no-eviction", "", "false"),
        ("autoscaling.cast.ai/removal-disabled", "true", "false"),
        ("spotinst.io/restrict-scale-down", "true", "false"),
    ],
)
def test_a_mark_protects_by_its_value(place, key, forbidding, allowing):
    found = [protection(pod(**{place: {key: value}})) for value in (forbidding, allowing)]
    assert found == [f"it has the mark {key}", None]


@pytest.mark.parametrize("kind", ["Job", "DaemonSet", "Workflow"])
def test_a_pod_stays_unless_its_owner_is_known_to_replace_it(kind):
    assert kind in protection(pod(), kind)


@pytest.mark.parametrize("taint", ["karpenter.sh/disrupted", "ToBeDeletedByClusterAutoscaler"])
def test_a_pod_that_an_autoscaler_is_moving_is_left_to_it(taint):
    assert "is emptying its node" in protection(pod(), taint=taint)


@pytest.mark.parametrize(("pin", "reason"), [(clusters.HOST, "it has a local volume"), (clusters.ZONE, None)])
def test_a_volume_protects_if_it_is_tied_to_one_node(pin, reason):
    volume, claim = clusters.volume("v", "late", (pin, "a-1")), clusters.claim(volumeName="v")
    assert protection(pod(volumes=CLAIMS), snapshot=clusters.snapshot(clusters.node("a"), volume, claim)) == reason


def test_a_volume_that_cannot_be_read_protects():
    assert protection(pod(volumes=CLAIMS)) == "its volumes could not be read"


@pytest.mark.parametrize(
    ("spec", "status", "waiting", "is_safe"),
    [
        ({}, {}, 3, True),
        ({}, {}, 4, False),
        ({}, {"failed": 1, "terminating": 1, "uncountedTerminatedPods": {"failed": ["a"]}}, 1, False),
        ({"backoffLimit": 0}, {}, 0, False),
        ({"backoffLimitPerIndex": 9}, {}, 1, False),
        ({"managedBy": "kueue.x-k8s.io/multikueue"}, {}, 1, False),
        ({"podFailurePolicy": {"rules": [{"action": "FailJob", "onPodConditions": [{}]}]}}, {}, 1, False),
        ({"podFailurePolicy": {"rules": [{"action": "Ignore", "onPodConditions": [{}]}]}}, {}, 1, True),
        ({}, {"succeeded": 1}, 1, False),
        ({"completions": 5}, {"succeeded": 1}, 1, True),
        ({"backoffLimit": 99, "activeDeadlineSeconds": 3600}, {"startTime": -300}, 2, True),
        ({"backoffLimit": 99, "activeDeadlineSeconds": 3600}, {"startTime": -300}, 8, False),
        ({"activeDeadlineSeconds": 310}, {"startTime": -300}, 1, False),
    ],
)
def test_a_job_keeps_half_of_its_retries_and_of_its_time(spec, status, waiting, is_safe):
    status = {key: stamp(value) if key == "startTime" else value for key, value in status.items()}
    assert (harm_to({"kind": "Job", "spec": {"backoffLimit": 6} | spec, "status": status}, waiting) is None) == is_safe


@pytest.mark.parametrize(
    ("strategy", "updated", "is_safe"), [("OnDelete", 1, False), ("OnDelete", 2, True), ("RollingUpdate", 1, True)]
)
def test_no_deletion_updates_a_pod_whose_update_is_left_to_a_person(strategy, updated, is_safe):
    owner = {
        "kind": "StatefulSet",
        "spec": {"updateStrategy": {"type": strategy}},
        "status": {"replicas": 2, "updatedReplicas": updated},
    }
    assert (harm_to(owner, 1) is None) == is_safe


@pytest.mark.parametrize(
    "manifest",
    [
        pod(labels={"leaderworkerset.sigs.k8s.io/name": "llm"}),
        pod(schedulingGroup={"podGroupName": "a"}),
        pod(workloadRef={"name": "a"}),
        pod(annotations={"scheduling.k8s.io/group-name": "a"}),
    ],
)
def test_a_member_of_a_group_stays(manifest):
    assert "could stop with it" in protection(manifest, "StatefulSet")


@pytest.mark.parametrize(
    ("kind", "volumes", "has_data"),
    [
        ("StatefulSet", [{"emptyDir": {}}], True),
        ("StatefulSet", [{"ephemeral": {}}, *CLAIMS], True),
        ("StatefulSet", [{"emptyDir": {}}, *CLAIMS], False),
        ("StatefulSet", [{"emptyDir": {"medium": "Memory"}}], False),
        ("ReplicaSet", [{"emptyDir": {}}, {"ephemeral": {}}], False),
    ],
)
def test_a_stateful_sets_data_is_local_if_no_claim_outlives_the_pod(kind, volumes, has_data):
    assert has_local_data(msgspec.convert(pod(owner=kind, volumes=volumes), Pod)) == has_data
