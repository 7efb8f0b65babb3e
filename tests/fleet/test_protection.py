"""The pods that are never evicted, and the owners whose pods are never deleted."""

import msgspec
import pytest

from tests.support import clusters
from tests.support.pods import pod
from webhook.cluster.resources import NODES
from webhook.engine.pod import Owner, Pod
from webhook.engine.snapshot.snapshot import NO_CLUSTER
from webhook.fleet.protection import protection_of
from webhook.fleet.replacing import Owners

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
    ],
)
def test_a_job_keeps_half_of_its_retries(spec, status, waiting, is_safe):
    class Api:
        def find(self, *_, **__):
            return {"metadata": {"uid": "u"}, "spec": {"backoffLimit": 6} | spec, "status": status}

    objection = Owners(Api()).objection("default", Owner("Job", "job", "u", True, "batch/v1"), waiting)
    assert (objection is None) == is_safe
