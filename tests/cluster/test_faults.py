"""Faults of the API server, with poolfit as it is installed. `python -m benchmarks.faults` causes more of them."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.faults import TOO_LARGE, installed, roll_out
from tests.support.install import NAMES
from tests.support.pods import pod, record_of
from tests.support.processes import eventually


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    with installed(tmp_path_factory.mktemp("faults")) as parts:
        yield parts


@pytest.fixture
def cluster(parts):
    return parts[0]


def slot_given(cluster, namespace, uid="owner", revision="1", **spec):
    manifest = pod("10m", tier="web", labels={"controller-revision-hash": revision}, **spec)
    owner = {"apiVersion": "apps.kruise.io/v1alpha1", "kind": "CloneSet", "name": "app", "controller": True}
    manifest["metadata"]["ownerReferences"] = [{**owner, "uid": uid}]
    return record_of(cluster.create(manifest, namespace))["slot"]


def test_slots_count_for_each_namespace_and_revision(cluster):
    ours, theirs = cluster.add_namespace(), cluster.add_namespace()
    assert [slot_given(cluster, theirs) for _ in range(3)] == [0, 1, 2]
    assert [slot_given(cluster, ours, revision=revision) for revision in "11122"] == [0, 1, 2, 0, 1]


def test_complex_pods_that_arrive_together_share_no_slot(cluster):
    namespace, volumes = cluster.add_namespace(), [{"name": f"v{n}", "emptyDir": {}} for n in range(33)]
    with ThreadPoolExecutor(10) as threads:
        slots = threads.map(lambda _: slot_given(cluster, namespace, volumes=volumes), range(40))
    assert sorted(slots) == list(range(40))


def test_restarts_and_cut_watches_during_a_rollout_change_no_decision_and_no_split(parts):
    rollout, decisions = roll_out(*parts, restarts=2, cuts=3)
    assert list(decisions) == [("steady", "fallback")]
    assert rollout.slots() == list(range(rollout.replicas))
    assert [rollout.pools_at(size) for size in (10, 2)] == [{"steady": 3, "spot": 7}, {"steady": 2}]


def test_a_passing_refusal_changes_no_decision(parts):
    cluster, server, relay = parts
    before = record_of(cluster.create(TOO_LARGE, dryRun="All"))
    role = f"/apis/rbac.authorization.k8s.io/v1/clusterroles/{NAMES.service}"
    rules, logged = cluster.get(role)["rules"], len(server.log_lines())
    with relay.cut():
        cluster.patch(role, {"rules": []})
        eventually(lambda: server.metric("poolfit_watch_up") == 0)
    eventually(lambda: "nodes is forbidden" in str(server.log_lines()[logged:]), "the refusal")
    assert record_of(cluster.create(TOO_LARGE, dryRun="All")) == before
    cluster.patch(role, {"rules": rules})
