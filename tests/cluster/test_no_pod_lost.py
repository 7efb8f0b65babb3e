"""The built manifests, failing closed so that a lost call is a refused pod, while pods are created without pause."""

import signal
import socket
import ssl

import pytest

from tests.support.control_plane import ControlPlane
from tests.support.install import NAMES, Install, steady_pods
from tests.support.processes import eventually
from tests.support.tools import TIERS
from webhook.cluster.pki import issuer_among, parse_certificates

POLICY = (TIERS / "gke-tenants.yaml").read_text()


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    with (
        ControlPlane(tmp_path_factory.mktemp("cluster"), scheduler=False, controllers=None) as cluster,
        Install(cluster, "manifests/overlays/gke-tenants", "manifests/components/fail-closed") as install,
    ):
        yield install


@pytest.fixture
def install(installed):
    installed.cluster.patch(NAMES.secret_path, {"data": None})
    installed.set_webhook("clientConfig/caBundle", "")
    installed.mount_policy(POLICY)
    yield installed
    installed.stop_replicas()


def steady(install):
    install.wait_until_called()
    return steady_pods(install.cluster, install.cluster.add_namespace())


def served(replica, cas=None):
    """The leaf of a new connection; with `cas`, verified under the Service's name."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if cas:
        context.load_verify_locations(cadata=cas.decode())
    else:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with (
        socket.create_connection(("127.0.0.1", replica.port)) as plain,
        context.wrap_socket(plain, server_hostname=NAMES.host) as connection,
    ):
        return parse_certificates(ssl.DER_cert_to_PEM_cert(connection.getpeercert(binary_form=True)).encode())[0]


def until_one_new_ca(install, old):
    """Warm connections would hide an untrusted replica, so each look also checks what a new handshake would find."""

    stages = set()

    def rotated():
        for replica in install.replicas:
            before, leaf, after = install.bundle(), served(replica), install.bundle()
            assert issuer_among(leaf, before + after), "a replica serves a certificate that is not published"
            if len(before) == len(after) == 2:
                stages.add("old leaf" if issuer_among(leaf, [old]) else "new leaf")
        bundle = install.bundle()
        return old not in bundle and all(issuer_among(served(replica), bundle) for replica in install.replicas)

    eventually(rotated, "the old CA to be dropped", 90)
    assert stages == {"old leaf", "new leaf"}, "both CAs must be published before the switch, and after it"
    eventually(lambda: install.bundle(NAMES.policy_check_path) == install.bundle(), "the policy check to follow")


def test_three_replicas_started_at_once_agree_on_one_ca(install):
    replicas = install.start(3)
    secret = install.secret()
    assert install.bundle() == parse_certificates(secret["ca.crt"])
    assert len(install.bundle()) == 1
    assert {served(replica, secret["ca.crt"]) for replica in replicas} == set(parse_certificates(secret["tls.crt"]))
    install.wait_until_called()


def test_a_wiped_ca_bundle_is_restored_and_nothing_else_is_touched(install):
    install.start()
    before = install.cluster.get(NAMES.webhook_config_path)["webhooks"]
    install.set_webhook("clientConfig/caBundle", "")
    eventually(install.bundle, "the caBundle")
    assert install.cluster.get(NAMES.webhook_config_path)["webhooks"] == before


def test_applying_the_manifests_again_keeps_the_certificate(install):
    install.start()
    secret, bundle = install.secret(), install.bundle()
    install.stop_replicas()
    install.apply()
    assert (install.secret(), install.bundle()) == (secret, bundle)


def test_the_service_account_can_do_no_more_than_it_needs(install):
    def may(*action):
        user = "--as=system:serviceaccount:poolfit-system:poolfit"
        return install.cluster.kubectl("auth", "can-i", user, *action, check=False).returncode == 0

    assert may("update", "secret/poolfit-tls", "-n", "poolfit-system")
    assert not may("get", "secret/other", "-n", "poolfit-system")
    assert not may("create", "secrets", "-n", "poolfit-system")
    assert not may("patch", "mutatingwebhookconfigurations/other")
    assert not may("patch", "validatingwebhookconfigurations/other")
    assert not may("create", "validatingwebhookconfigurations")
    assert not may("patch", "pods", "--all-namespaces")
    assert not may("delete", "pods", "--all-namespaces")


def test_an_emptied_secret_is_restored_and_loses_no_pod(install):
    install.start(2, POOLFIT_CERT_LIFETIME="15s")
    [old] = install.bundle()
    with steady(install):
        install.cluster.patch(NAMES.secret_path, {"data": None})
        until_one_new_ca(install, old)
    assert set(install.secret()) == {"ca.crt", "ca.key", "tls.crt", "tls.key"}


def test_leaf_renewal_loses_no_pod(install):
    replicas = install.start(2, POOLFIT_CERT_LIFETIME="15s")
    first, bundle = served(replicas[0]), install.bundle()
    with steady(install):
        eventually(lambda: all(served(replica) != first for replica in replicas), "a new leaf")
    assert install.bundle() == bundle
    expiry = replicas[0].metric("poolfit_certificate_expiry_timestamp_seconds")
    assert expiry > first.not_valid_after_utc.timestamp()


def test_ca_rotation_loses_no_pod(install):
    install.start(2, POOLFIT_CA_LIFETIME="30s")
    [old] = install.bundle()
    with steady(install):
        until_one_new_ca(install, old)


def test_a_policy_swap_and_an_invalid_policy_lose_no_pod(install):
    replicas = install.start(2)
    with steady(install) as tiers:
        install.mount_policy(POLICY.replace("cpu: 940m", "cpu: 800m"))
        eventually(lambda: all(r.metric("poolfit_policy_reloads_total", result="success") for r in replicas))
        install.mount_policy("tiers: [")
        eventually(lambda: all(r.metric("poolfit_policy_last_reload_successful") == 0 for r in replicas))
    assert (tiers[0], tiers[-10:]) == ("small", ["large"] * 10)


def test_a_rolling_restart_loses_no_pod(install):
    old_replicas = install.start(2)
    with steady(install):
        for old in old_replicas:
            install.start()
            old.process.send_signal(signal.SIGTERM)
            eventually(lambda old=old: not old.is_ready(), "readiness to fail")
            install.endpoints = [replica for replica in install.endpoints if replica is not old]
        assert [old.process.wait(60) for old in old_replicas] == [0, 0]
    assert any(replica.metric("poolfit_decisions_total") for replica in install.endpoints)
