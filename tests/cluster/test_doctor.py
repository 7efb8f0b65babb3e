"""doctor finds each fault that it claims to find, and none on a healthy cluster."""

import base64
import json
from contextlib import contextmanager
from datetime import timedelta

import pytest

from tests.support.install import NAMES, Install
from tests.support.pods import pod, record_of, workload
from tests.support.processes import eventually, poolfit
from tests.support.tools import TIERS
from webhook.cluster.api import Api
from webhook.cluster.pki import new_ca, new_leaf
from webhook.commands.doctor.examine import examine
from webhook.policy.load import parse_policy

POLICY = (TIERS / "gke-tenants.yaml").read_text()
SMALL = {
    "labels": {"tenant-tier": "small"},
    "taints": ["tenant-size=small:NoSchedule"],
    "cpu": "590m",
    "memory": "2310Mi",
}


@pytest.fixture(scope="module")
def installed(cluster):
    cluster.add_node("system")
    cluster.add_node("small-1", **SMALL)
    with Install(cluster) as install:
        yield install


@pytest.fixture
def install(installed):
    if not installed.replicas:
        installed.start()
    installed.wait_until_called()
    installed.wait_until_checked()
    return installed


@pytest.fixture
def namespace(cluster):
    name = cluster.add_namespace()
    yield name
    cluster.kubectl("delete", "-n", name, "daemonsets,pods", "--all", "--force", "--wait=false")
    cluster.kubectl("label", "namespace", name, "poolfit.dev/ignore=true")


def findings(cluster, policy=None, level="fault", kubeconfig=None):
    api = Api(kubeconfig or cluster.kubeconfig)
    found = list(examine(api, NAMES, policy and parse_policy(policy.encode()).policy))
    api.close()
    assert all(finding.remedy for finding in found if finding.level != "ok")
    return {finding.code: finding.message for finding in found if finding.level == level}


@contextmanager
def changed(cluster, path, change, undo):
    cluster.patch(path, change)
    try:
        yield
    finally:
        cluster.patch(path, undo)


def test_a_healthy_cluster_has_no_fault_and_an_empty_pool_is_a_note(cluster, install, namespace):
    cluster.create(pod("100m", tier="small"), namespace)
    cluster.create(pod("100m"), namespace)
    cluster.create(pod("100m", tier="small", nodeName="system"), namespace)
    cluster.bound_pods(namespace, 3)
    result = poolfit("doctor", "--kubeconfig", cluster.kubeconfig, "-o", "json")
    assert [(finding["level"], finding["code"]) for finding in json.loads(result.stdout)] == [
        ("ok", "webhook-answers"),
        ("ok", "certificate-trusted"),
        ("note", "tier-empty"),
        ("ok", "tier-matches"),
        ("ok", "replica-runs"),
        ("note", "rescue-missing"),
        ("ok", "pods-placed"),
    ]
    assert result.returncode == 0


@pytest.mark.parametrize(
    ("node", "code", "words"),
    [
        ({"taints": ["tenant-size=smal:NoSchedule"]}, "tier-taint", "taint tenant-size=smal:NoSchedule on odd"),
        ({"labels": {"tenant-tier": "smal"}}, "tier-labels", "odd has its taint, but not its labels tenant-tier=small"),
        ({"labels": {"tenant-tier": "small", "kubernetes.io/arch": "arm64"}}, "tier-node-labels", "odd has arm64"),
        ({"cpu": "400m", "labels": {"tenant-tier": "small", "karpenter.sh/nodepool": "a"}}, None, ""),
        ({"cpu": "400m"}, "tier-too-large", "claims room for cpu 490m, and odd has 400m"),
        ({"taints": ["node.kubernetes.io/not-ready:NoSchedule", "x=y:PreferNoSchedule"]}, None, ""),
    ],
)
def test_a_node_that_differs_from_its_tier(cluster, install, node, code, words):
    cluster.add_node("odd", **(SMALL | node))
    try:
        found = findings(cluster)
    finally:
        cluster.delete("/api/v1/nodes/odd")
    assert list(found) == ([code] if code else [])
    assert words in found.get(code, "")


def test_daemonsets_that_take_more_than_the_reserve(cluster, install, namespace):
    cluster.create(workload("DaemonSet", pod("900m"), "untolerating"), namespace)
    assert findings(cluster) == {}
    cluster.create(workload("DaemonSet", pod("300m", tolerations=[{"operator": "Exists"}])), namespace)
    assert findings(cluster) == {
        "tier-too-large": "tier small claims room for cpu 490m, and small-1 has 290m after DaemonSets"
    }


def test_a_tier_that_claims_far_too_little_is_a_note(cluster, install):
    notes = findings(cluster, POLICY.replace("cpu: 940m", "cpu: 600m"), "note")
    assert {"tier-size-differs", "policy-differs"} <= set(notes)


def test_a_pod_pending_on_our_selector(cluster, install, namespace):
    cluster.create(pod("2", tier="small"), namespace)
    eventually(lambda: cluster.pods(namespace)[0]["status"].get("conditions"))
    result = poolfit("doctor", "--kubeconfig", cluster.kubeconfig)
    assert result.returncode == 1
    assert "Pending on tier large: 0/2 nodes are available" in result.stdout
    assert "To do: unless the pool is just scaling up" in result.stdout


def test_a_pod_that_fits_nowhere(cluster, install, namespace):
    cluster.create(pod("32", tier="small"), namespace)
    assert "no tier fits" in findings(cluster)["pod-unplaceable"]


def test_a_pod_that_a_new_policy_would_move_is_a_note(cluster, install, namespace):
    cluster.create(pod("400m", tier="small"), namespace)
    cluster.bound_pods(namespace)
    assert "would now get tier large" in findings(cluster, POLICY.replace("940m", "600m"), "note")["pod-outdated"]


def test_a_policy_that_is_invalid_or_not_the_one_running(cluster, install):
    cases = {"tiers: {a: {fallback: b}}": ["policy-invalid"], "tiers: {}": ["policy-differs", "replica-stale"]}
    for text, codes in cases.items():
        install.store_unchecked(text)
        try:
            assert list(findings(cluster)) == codes
        finally:
            install.store_unchecked(POLICY)


def test_a_policy_that_is_not_utf_8_is_read_from_where_kubectl_puts_it(cluster, install):
    encoded = base64.b64encode(POLICY.encode("utf-16")).decode()
    cluster.patch(NAMES.policy_path, {"data": None, "binaryData": {"policy.yaml": encoded}})
    try:
        assert list(findings(cluster)) == []
    finally:
        cluster.patch(NAMES.policy_path, {"data": {"policy.yaml": POLICY}, "binaryData": None})


def test_the_probe_works_when_the_policy_denies(cluster, install):
    install.mount_policy(f"{POLICY}\nonUnplaceable: deny\n")
    try:
        eventually(lambda: cluster.post(pod(tier="nope"), dryRun="All").status_code == 403)
        assert "webhook-answers" in findings(cluster, level="ok")
        assert list(findings(cluster)) == ["policy-differs", "replica-stale"]
    finally:
        install.mount_policy(POLICY)
        eventually(lambda: cluster.post(pod(tier="nope"), dryRun="All").is_success)


def test_a_user_who_may_only_look_is_told_what_could_not_be_checked(cluster, install):
    cluster.kubectl("create", "serviceaccount", "viewer")
    resources = "--resource=nodes,pods,namespaces,configmaps,daemonsets,mutatingwebhookconfigurations"
    cluster.kubectl("create", "clusterrole", "viewer", "--verb=get,list", resources)
    cluster.kubectl("create", "clusterrolebinding", "viewer", "--clusterrole=viewer", "--serviceaccount=default:viewer")
    kubeconfig = cluster.kubeconfig_for(cluster.kubectl("create", "token", "viewer").stdout.strip())
    assert list(findings(cluster, kubeconfig=kubeconfig)) == ["probe-blocked"]
    notes = findings(cluster, level="note", kubeconfig=kubeconfig)
    assert "certificate-unchecked" in notes
    # Listing NodePools is refused as well, but this cluster has no such kind.
    assert ("csinodes" in notes["cluster-unread"], "nodepools" in notes["cluster-unread"]) == (True, False)


def test_a_webhook_that_may_not_read_namespaces(cluster, install):
    install.stop_replicas()
    role = "/apis/rbac.authorization.k8s.io/v1/clusterroles/poolfit"
    with changed(cluster, role, {"rules": []}, {"rules": cluster.get(role)["rules"]}):
        install.start(ready=False)
        install.wait_until_called()
        assert list(findings(cluster)) == ["namespaces-unreadable"]
    install.stop_replicas()


def test_a_policy_check_that_is_untrusted_or_missing_is_a_note(cluster, install):
    def notes():
        return [code for code in findings(cluster, level="note") if code.startswith("policy-check")]

    install.stop_replicas()  # They would mend it.
    assert notes() == []
    for bundle in (new_ca(timedelta(days=1)).certificate_pem, b""):
        install.set_webhook("clientConfig/caBundle", base64.b64encode(bundle).decode(), NAMES.policy_check_path)
        assert notes() == ["policy-check-untrusted"]
    cluster.delete(NAMES.policy_check_path)
    assert notes() == ["policy-check-missing"]
    install.apply()


def test_a_webhook_that_is_down_and_the_pods_that_it_missed(cluster, install, namespace):
    install.stop_replicas()
    assert record_of(cluster.create(pod("100m", tier="small"), namespace)) is None
    cluster.bound_pods(namespace)
    found = findings(cluster)
    assert list(found) == ["webhook-silent", "pod-missed"]
    assert "admitted without a decision, and should have tier small" in found["pod-missed"]

    install.set_webhook("failurePolicy", "Fail")
    eventually(lambda: "new pods are being refused" in findings(cluster)["webhook-silent"])
    install.set_webhook("failurePolicy", "Ignore")


@pytest.mark.parametrize(
    ("code", "host", "days", "published"),
    [
        ("ca-bundle-missing", NAMES.host, 90, "none"),
        ("certificate-untrusted", NAMES.host, 90, "other"),
        ("certificate-name", "localhost", 90, "own"),
        ("certificate-expiring", NAMES.host, 3, "own"),
        ("certificate-expired", NAMES.host, -0.01, "own"),
        ("certificate-missing", None, 90, "own"),
    ],
)
def test_a_bad_certificate(cluster, installed, code, host, days, published):
    installed.stop_replicas()  # They would mend it.
    ca, other = new_ca(timedelta(days=365)), new_ca(timedelta(days=365))
    leaf = new_leaf(ca, [host], timedelta(days=days)).certificate_pem if host else b""
    bundle = {"none": b"", "other": other.certificate_pem, "own": ca.certificate_pem}[published]
    cluster.patch(NAMES.secret_path, {"data": {"tls.crt": base64.b64encode(leaf).decode()}})
    installed.set_webhook("clientConfig/caBundle", base64.b64encode(bundle).decode())
    assert set(findings(cluster)) == {"webhook-silent", code}


def test_a_webhook_that_is_not_registered(cluster, installed):
    cluster.unregister_webhook()
    cluster.delete(NAMES.policy_path)
    assert (list(findings(cluster)), list(findings(cluster, level="note"))) == (["webhook-missing"], ["policy-unknown"])
    installed.apply()


def test_a_cluster_that_cannot_be_reached_is_no_finding(cluster):
    result = poolfit("doctor", "--kubeconfig", cluster.kubeconfig_for("token", port=1))
    assert result.returncode == 2
    assert "no usable answer from https://127.0.0.1:1" in result.stderr
