"""Every overlay and component builds, and the API server accepts it."""

import subprocess
from pathlib import Path

import pytest
import yaml

from tests.support.install import INVALID_POLICY, NAMES, Install, build, mount
from tests.support.manual import block_with, shell
from tests.support.pods import pod, record_of
from tests.support.processes import eventually, poolfit
from tests.support.tools import ROOT, TIERS, tool
from webhook import __version__

OVERLAYS = sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("manifests/overlays/*"))
COMPONENTS = sorted(
    str(path.parent.relative_to(ROOT))
    for pattern in ("manifests/components/*/kustomization.yaml", "certs/*/kustomization.yaml")
    for path in ROOT.glob(pattern)
)
TOGETHER = ["certs/cert-manager", *(path for path in COMPONENTS if path.startswith("manifests"))]
BUILDS = [
    ["manifests"],
    *([o] for o in OVERLAYS),
    *(["manifests/base", c] for c in COMPONENTS),
    [OVERLAYS[0], *TOGETHER],
]


def of_kind(text, kind):
    return [item for item in yaml.safe_load_all(text) if item["kind"] == kind]


@pytest.mark.parametrize("parts", BUILDS, ids=lambda parts: parts[-1] if len(parts) < 3 else "together")
def test_it_renders_the_same_twice_and_passes_a_dry_run_under_the_restricted_level(cluster, tmp_path, parts):
    text = build(tmp_path, *parts)
    assert subprocess.run([tool("kustomize"), "build", tmp_path], capture_output=True, text=True).stdout == text
    assert "caBundle" not in text

    [namespace], deployments = of_kind(text, "Namespace"), of_kind(text, "Deployment")
    assert namespace["metadata"]["labels"]["pod-security.kubernetes.io/enforce"] == "restricted"
    cluster.kubectl("apply", "-f", "-", stdin=yaml.dump_all([namespace, *of_kind(text, "ServiceAccount")]))
    known = [o for o in yaml.safe_load_all(text) if not o["apiVersion"].startswith(("cert-manager", "monitoring"))]
    assert cluster.kubectl("apply", "--dry-run=server", "-f", "-", stdin=yaml.dump_all(known)).stderr == ""
    assert cluster.post(pod(), NAMES.namespace, dryRun="All").status_code == 403
    assert len(deployments) == 1 + ("poolfit-controller" in of_kind(text, "ServiceAccount")[-1]["metadata"]["name"])
    for deployment in deployments:
        spec = {**deployment["spec"]["template"]["spec"], "priorityClassName": None}
        cluster.create({"metadata": {"name": "replica"}, "spec": spec}, NAMES.namespace, dryRun="All")
        assert spec["containers"][0]["image"] == f"poolfit:{__version__}"


@pytest.mark.parametrize("name", [path.stem for path in sorted(TIERS.glob("*.yaml")) if path.stem != "default"])
def test_each_ready_policy_has_an_overlay_that_deploys_it(tmp_path, name):
    [config_map] = of_kind(build(tmp_path, f"manifests/overlays/{name}"), "ConfigMap")
    assert config_map["data"] == {"policy.yaml": (TIERS / f"{name}.yaml").read_text()}


def test_the_base_steers_nothing_and_spares_the_system(cluster):
    with Install(cluster, "manifests") as install:
        [replica] = install.start()
        install.wait_until_called()
        assert "annotations" not in cluster.create(pod("2", "4Gi"), dryRun="All")["metadata"]
        assert poolfit("doctor", "--kubeconfig", cluster.kubeconfig).returncode == 0

        install.set_webhook("failurePolicy", "Fail")
        replica.stop()
        eventually(lambda: "failed calling webhook" in cluster.post(pod(), dryRun="All").text)
        mirror = pod(annotations={"kubernetes.io/config.mirror": "1"}, nodeName="a")
        spared = [(pod(), "kube-system"), (pod(), "kube-node-lease"), (mirror, "default")]
        spared += [(pod(labels={"poolfit.dev/ignore": "true"}), "default")]
        spared += [(pod(), cluster.add_namespace(labels={"poolfit.dev/ignore": "true"}))]
        for manifest, namespace in spared:
            cluster.create(manifest, namespace, dryRun="All")
        assert "failed calling webhook" in cluster.post(pod(labels={"poolfit.dev/ignore": "no"}), dryRun="All").text
    cluster.unregister_webhook()


def apply_policy(cluster, text, *flags, name=NAMES.config_map, namespace=NAMES.namespace):
    metadata = {"name": name, "namespace": namespace}
    config_map = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"policy.yaml": text}}
    return cluster.kubectl("apply", *flags, "-f", "-", stdin=config_map, check=False)


def test_an_invalid_policy_is_refused_while_a_replica_runs_and_nothing_else_ever_is(cluster):
    def is_refused(text, *flags, words="\npolicy.yaml:2: tiers.a.fallback[0]: "):
        result = apply_policy(cluster, text, *flags)
        return result.returncode == 1 and words in result.stderr

    with Install(cluster, "manifests/base", "manifests/components/fail-closed") as install:
        install.start()
        install.wait_until_checked()
        before = cluster.get(NAMES.policy_path)
        for flags in ((), ("--server-side", "--force-conflicts"), ("--dry-run=server",), ("--force",)):
            assert is_refused(INVALID_POLICY, *flags), flags
        assert is_refused("", words="the policy is empty")
        assert cluster.get(NAMES.policy_path) == before
        for elsewhere in ({"name": "other"}, {"namespace": "default"}):
            assert apply_policy(cluster, INVALID_POLICY, **elsewhere).returncode == 0
        cluster.delete(NAMES.policy_path)
        assert is_refused(INVALID_POLICY)
        assert apply_policy(cluster, "{}").returncode == 0

        install.stop_replicas()
        for text in ("tiers: {", INVALID_POLICY):
            assert (apply_policy(cluster, text).returncode, install.stored_policy()) == (0, text)

        install.start()  # On the policy that it has mounted.
        install.wait_until_checked()
        cluster.patch(NAMES.policy_path, {"metadata": {"labels": {"a": "b"}, "finalizers": ["example.com/held"]}})
        cluster.delete(NAMES.policy_path)
        cluster.patch(NAMES.policy_path, {"metadata": {"finalizers": None}})
        assert cluster.client.get(NAMES.policy_path).status_code == 404
    cluster.unregister_webhook()


def test_pods_get_their_certificate_without_the_policy_check_or_the_right_to_it(cluster):
    role = "/apis/rbac.authorization.k8s.io/v1/clusterroles/poolfit-certificates"
    for lose, warnings in (
        (lambda: cluster.delete(NAMES.policy_check_path), 0),
        (lambda: cluster.patch(role, [{"op": "remove", "path": "/rules/0/resources/1"}]), 1),
    ):
        with Install(cluster) as install:
            cluster.patch(NAMES.secret_path, {"data": None})
            install.set_webhook("clientConfig/caBundle", "")
            lose()
            [replica] = install.start(POOLFIT_CERT_LIFETIME="15s")  # With this lifetime it looks twice a second.
            install.wait_until_called()
            install.set_webhook("clientConfig/caBundle", "")
            eventually(install.bundle, "the caBundle to be mended")
            assert replica.metric("poolfit_certificate_last_reload_successful") == 1
            install.apply()
            install.wait_until_checked()
        assert replica.log.read_text().count("cannot keep the caBundle of the policy check") == warnings
        cluster.unregister_webhook()


def test_a_replica_that_manages_certificates_leaves_someone_elses_alone(cluster, tmp_path):
    poolfit("certs", "--host", NAMES.host, "--out", tmp_path)
    with Install(cluster) as install:
        [replica] = install.start()
        bundle = install.bundle()
        cluster.delete(NAMES.secret_path)
        files = ("--cert", tmp_path / "tls.crt", "--key", tmp_path / "tls.key")
        cluster.kubectl("create", "secret", "tls", NAMES.secret, "-n", NAMES.namespace, *files)
        eventually(lambda: "someone else's certificate" in replica.log.read_text())
        assert (install.secret()["tls.crt"], install.bundle()) == ((tmp_path / "tls.crt").read_bytes(), bundle)
    cluster.delete(NAMES.secret_path)
    cluster.unregister_webhook()


def test_your_own_certificate_works_without_any_right_to_secrets(cluster, tmp_path):
    cluster.kubectl("delete", "-f", ROOT / "manifests/base/certificates.yaml", "--ignore-not-found")
    with Install(cluster, "manifests/overlays/gke-tenants", "certs/own-certificate") as install:
        assert cluster.client.get(NAMES.secret_path).status_code == 404
        script, path = block_with("docs/certificates.md", "poolfit certs"), [Path(tool("kubectl")).parent]
        shell(script, tmp_path, path, HOME=tmp_path, KUBECONFIG=cluster.kubeconfig)
        mount(install.mounts / "tls", install.secret())
        install.start()
        install.wait_until_called()
        install.wait_until_checked()
        assert record_of(cluster.create(pod(tier="small"), dryRun="All"))["tier"] == "small"
    cluster.unregister_webhook()
