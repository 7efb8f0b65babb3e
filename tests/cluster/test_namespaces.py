"""The namespace cache, against an API server that restarts, forgets its history and goes silent."""

import asyncio
import threading
from contextlib import closing, contextmanager

import pytest

from tests.support.control_plane import ControlPlane
from tests.support.pods import TIER, Admitted, pod, review
from tests.support.processes import eventually
from tests.support.relay import Relay
from tests.support.server import Server
from webhook.cluster.api import Api, ClusterError
from webhook.cluster.informer import Informer
from webhook.cluster.installation import Installation
from webhook.cluster.live import LiveCluster
from webhook.cluster.resources import NAMESPACES
from webhook.engine.snapshot.snapshot import Snapshot

PATH = NAMESPACES.path


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("cluster"), scheduler=False, controllers=None) as control_plane:
        yield control_plane


@contextmanager
def cache_of(kubeconfig):
    api, stop = Api(kubeconfig), threading.Event()
    cache = Informer(api, NAMESPACES, watch_seconds=1)
    thread = threading.Thread(target=cache.run, args=(stop,))
    thread.start()
    try:
        eventually(lambda: cache.known)
        yield cache
    finally:
        stop.set()
        thread.join()
        api.close()


def label(cluster, namespace, tier):
    cluster.patch(f"{PATH}/{namespace}", {"metadata": {"labels": {TIER: tier}}})


def ask(server, namespace):
    return Admitted.of(pod(), server.client.post("/mutate", json=review(pod(), namespace)).json())


def test_the_server_steers_without_the_api_server_and_catches_up_after_its_restart(cluster, tmp_path):
    namespace = cluster.add_namespace(labels={TIER: "small"})
    with Server(tmp_path, "--kubeconfig", cluster.kubeconfig) as early:
        cluster.stop_api_server()
        eventually(lambda: early.metric("poolfit_namespace_watch_up") == 0)
        assert early.is_ready()
        assert ask(early, namespace).tier == "small"
        unknown = ask(early, "never-seen")
        assert (unknown.allowed, unknown.selector, unknown.record["reason"]) == (True, {}, "unreadable-namespace")

        late = Server(tmp_path, "--kubeconfig", cluster.kubeconfig)
        try:
            assert eventually(lambda: late.status("/healthz")).status_code == 200
            late.wait_until_ready()
            assert late.metric("poolfit_watch_up") == 0
            asking = pod(tier="small")
            blind = Admitted.of(asking, late.client.post("/mutate", json=review(asking, namespace)).json())
            assert (blind.tier, blind.record["unseen"][:2]) == ("small", ["namespaces", "nodes"])
            assert ask(late, namespace).record["reason"] == "unreadable-namespace"
            cluster.start_api_server()
            label(cluster, namespace, "large")
            eventually(lambda: ask(early, namespace).tier == "large", "the cache to catch up")
            eventually(lambda: ask(late, namespace).tier == "large" and late.metric("poolfit_watch_up") == 8)
        finally:
            late.stop()


def test_an_expired_version_leads_to_a_new_list(cluster, monkeypatch):
    cluster.add_namespace()
    cluster.stop_api_server()  # A new one knows no history.
    cluster.start_api_server()
    real_watch, statuses = Api.watch, []

    def from_long_ago_once(api, path, version, fields, **options):
        try:
            yield from real_watch(api, path, version if statuses else "1", fields, **options)
        except ClusterError as error:
            statuses.append(error.status)
            raise

    monkeypatch.setattr(Api, "watch", from_long_ago_once)
    with cache_of(cluster.kubeconfig) as cache:
        namespace = cluster.add_namespace()
        eventually(lambda: statuses and namespace in cache.known)
    assert statuses == [410]


def test_a_dead_connection_is_noticed(cluster):
    with Relay(lambda: cluster.port) as relay, cache_of(cluster.kubeconfig_for(cluster.token, relay.port)) as cache:
        first = cluster.add_namespace()
        eventually(lambda: first in cache.known)
        relay.go_dead()
        second = cluster.add_namespace(labels={TIER: "small"})
        assert eventually(lambda: cache.known.get(second)).labels[TIER] == "small"


def test_a_deleted_namespace_is_forgotten(cluster):
    with cache_of(cluster.kubeconfig) as cache:
        namespace = cluster.add_namespace()
        eventually(lambda: namespace in cache.known)
        cluster.delete(f"{PATH}/{namespace}")
        final = {**cluster.get(f"{PATH}/{namespace}"), "spec": {"finalizers": []}}
        assert cluster.client.put(f"{PATH}/{namespace}/finalize", json=final).is_success
        eventually(lambda: namespace not in cache.known)


def test_a_miss_is_looked_up_once_for_all_who_wait(cluster, monkeypatch):
    namespace = cluster.add_namespace(annotations={TIER: "small"})
    calls, real_get = [], Api.get
    monkeypatch.setattr(Api, "get", lambda api, path, **options: calls.append(path) or real_get(api, path, **options))

    names = [namespace] * 5 + ["../secrets"]

    async def look_up(live):
        return await asyncio.gather(*(live.completed(name, []) for name in names))

    with closing(Api(cluster.kubeconfig)) as api:
        *found, odd = map(
            Snapshot.namespace, asyncio.run(look_up(LiveCluster(api, Installation(), lambda: None))), names
        )
    assert [each.annotations for each in found] == [{TIER: "small"}] * 5
    assert not odd.readable
    assert calls == [f"{PATH}/{namespace}"]


@pytest.fixture
def account(cluster, tmp_path, monkeypatch):
    """The folder of a service account, as a pod has it."""
    (tmp_path / "token").write_text(cluster.token)
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(cluster.port))
    # Only the paths differ from a real pod's.
    monkeypatch.setattr("webhook.cluster.api._TOKEN", tmp_path / "token")
    monkeypatch.setattr("kubernetes.config.incluster_config.SERVICE_TOKEN_FILENAME", str(tmp_path / "token"))
    monkeypatch.setattr("kubernetes.config.incluster_config.SERVICE_CERT_FILENAME", str(cluster.folder / "ca.crt"))
    return tmp_path


def test_in_a_pod_the_service_accounts_token_is_used(account):
    with cache_of(None) as cache:
        assert "kube-system" in cache.known


def test_in_a_pod_the_namespace_is_its_own_if_the_account_names_it(account):
    with closing(Api()) as api:
        assert api.namespace == "default"
    (account / "namespace").write_text("shop")
    with closing(Api()) as api:
        assert api.namespace == "shop"


def test_in_a_pod_an_unusable_account_is_named_and_no_kubeconfig(account):
    (account / "token").write_text("")
    with pytest.raises(ClusterError, match=f"^{account}: cannot use it as a service account: .*empty"):
        Api()
