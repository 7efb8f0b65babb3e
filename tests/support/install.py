"""poolfit installed from its own manifests, with this process standing in for the kubelet and kube-proxy."""

import itertools
import json
import os
import secrets
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import httpx
import pytest
import yaml

from tests.support.pods import pod, record_of
from tests.support.processes import POOLFIT, clean_environment, eventually
from tests.support.relay import Relay
from tests.support.server import Server
from tests.support.tools import ROOT, tool
from webhook.cluster.api import MERGE_PATCH
from webhook.cluster.installation import Installation, ca_bundle_of, data_of
from webhook.cluster.pki import parse_certificates

NAMES = Installation()
CHART = ROOT / "charts" / "poolfit"
RELEASES = {"0.1.0": "78f3cba", "0.2.0": "9b130d7", "0.3.0": "d4c627e"}
RELEASED_COMMAND = [sys.executable, "-P", "-m", "webhook"]  # Without the checkout on its path.
INVALID_POLICY = "tiers:\n  a: {fallback: b}\nmode: loud\n"


def unpack(version, folder):
    archive = subprocess.run(["git", "archive", RELEASES[version]], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"commit {RELEASES[version]} is not in this clone")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)


def build(folder, base="manifests/base", *components):
    """What a user's own overlay on these would render."""
    folder.mkdir(exist_ok=True)
    resources, parts = ([os.path.relpath(ROOT / path, folder) for path in paths] for paths in ([base], components))
    (folder / "kustomization.yaml").write_text(f"resources: {resources}\ncomponents: {parts}\n")
    result = subprocess.run([tool("kubectl"), "kustomize", folder], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def mount(folder, files):
    """Updates a volume the way the kubelet does: a new directory, and one swap of the ..data symlink."""
    version = folder / f"..{secrets.token_hex(4)}"
    version.mkdir(parents=True)
    for name, content in files.items():
        (version / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    (folder / "..next").symlink_to(version.name)
    (folder / "..next").rename(folder / "..data")
    for name in files:
        if not (folder / name).is_symlink():
            (folder / name).symlink_to(f"..data/{name}")


def helm(*arguments, cluster=None, check=True):
    command = [tool("helm"), *map(str, arguments)]
    environment = clean_environment(
        **({"KUBECONFIG": cluster.kubeconfig, "KUBECACHEDIR": cluster.folder} if cluster else {})
    )
    result = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert not check or result.returncode == 0, result.stderr
    return result


class Install:
    names = NAMES

    def __init__(self, cluster, base="manifests/overlays/gke-tenants", *components):
        self.cluster = cluster
        self.command = POOLFIT
        self.replicas = []
        self.endpoints = []
        self.mounts = cluster.folder / f"mounts-{secrets.token_hex(4)}"
        self._manifests = build(cluster.folder / "overlay", base, *components)
        self._turn = itertools.count()
        self._relay = Relay(
            lambda: self.endpoints[next(self._turn) % len(self.endpoints)].port if self.endpoints else 1
        )

    def __enter__(self):
        self._relay.__enter__()
        self.apply()
        self.kubeconfig = self.kubeconfig_of(self.names.service)
        self.mount_policy(self.stored_policy())
        return self

    def __exit__(self, *_):
        self.stop_replicas()
        self._relay.__exit__()

    def apply(self):
        self.cluster.kubectl("apply", "-f", "-", stdin=self._manifests)
        self.lead_service_to_loopback()

    def upgrade(self, base, *components):
        """Applies other manifests, and keeps the way to loopback open all the while."""
        objects = [
            each
            for each in yaml.safe_load_all(build(self.cluster.folder / "overlay", base, *components))
            if each["kind"] != "Service"
        ]
        for each in objects:
            for webhook in each.get("webhooks", ()):
                webhook["clientConfig"]["service"]["port"] = self._relay.port
        self.cluster.kubectl("apply", "-f", "-", stdin=yaml.dump_all(objects))

    def lead_service_to_loopback(self):
        """Under its own name, so that the certificate is checked as in a cluster."""
        service = {"type": "ExternalName", "externalName": "localhost", "clusterIP": None, "clusterIPs": None}
        service |= dict.fromkeys(("ipFamilies", "ipFamilyPolicy", "internalTrafficPolicy"))
        self.cluster.patch(
            f"/api/v1/namespaces/{self.names.namespace}/services/{self.names.service}", {"spec": service}
        )
        self.set_webhook("clientConfig/service/port", self._relay.port)
        if self.cluster.client.get(self.names.policy_check_path).is_success:  # Earlier releases have none.
            self.set_webhook("clientConfig/service/port", self._relay.port, self.names.policy_check_path)

    def set_webhook(self, field, value, path=None):
        """Changes the pods' webhook, or the one at `path`."""
        change = [{"op": "add", "path": f"/webhooks/0/{field}", "value": value}]
        self.cluster.patch(path or self.names.webhook_config_path, change)

    def stored_policy(self):
        return self.cluster.get(self.names.policy_path)["data"]["policy.yaml"]

    def store_unchecked(self, text):
        """Puts a policy into the ConfigMap while no replica can be reached, so that an invalid one passes too."""
        with self._relay.cut():
            self.cluster.patch(self.names.policy_path, {"data": {"policy.yaml": text}})

    def mount_policy(self, text):
        mount(self.mounts / "policy", {"policy.yaml": text})

    def start(self, count=1, ready=True, **environment):
        """Replicas with the Deployment's own arguments and the ServiceAccount's rights, all at once."""
        started = [self._run(self.names.service, self.kubeconfig, environment) for _ in range(count)]
        self.replicas += started
        self.endpoints = self.endpoints + [replica.wait_until_ready() if ready else replica for replica in started]
        return started

    def controller(self, **environment):
        """A replica of the controller component, to be used in a `with`."""
        return self._run(name := f"{self.names.service}-controller", self.kubeconfig_of(name), environment)

    def published(self):
        """What the replicas say of themselves, by name."""
        found = self.cluster.client.get(f"{self.names.leases_path}/poolfit-replicas").json()
        entries = found.get("metadata", {}).get("annotations", {})
        return {key.partition("/")[2]: json.loads(text) for key, text in entries.items()}

    def publish(self, name, replica):
        """Speaks for a replica that does not run, for an hour. None takes the entry away, as after a wait."""
        text = replica and json.dumps({"at": int(time.time()) + 3600} | replica)
        change = {"metadata": {"annotations": {f"replica.poolfit.dev/{name}": text}}}
        eventually(self.published, "the first replica")
        self.cluster.patch(f"{self.names.leases_path}/poolfit-replicas", change)

    @contextmanager
    def speaking_for(self, name, replica):
        self.publish(name, replica)
        try:
            yield
        finally:
            self.publish(name, None)

    def wait_until_all_run(self, digest, but=None):
        eventually(lambda: {each["policy"] for name, each in self.published().items() if name != but} == {digest})

    @contextmanager
    def paused(self, namespace):
        self.cluster.kubectl("annotate", "namespace", namespace, "poolfit.dev/paused=true")
        try:
            yield
        finally:
            self.cluster.kubectl("annotate", "namespace", namespace, "poolfit.dev/paused-")

    def forget(self, server):
        """Spares a test the wait until a replica that it has killed is taken for dead."""
        for name in self.published():
            if name[1:].startswith(f"{server.process.pid}."):
                self.publish(name, None)

    def kubeconfig_of(self, account):
        return self.cluster.kubeconfig_for(self._token_of(account))

    def client_of(self, account):
        headers = {"Authorization": f"Bearer {self._token_of(account)}"}
        return httpx.Client(base_url=self.cluster.url, verify=self.cluster.trust, headers=headers, trust_env=False)

    def _token_of(self, account):
        return self.cluster.kubectl("create", "token", account, "-n", self.names.namespace).stdout.strip()

    def _run(self, deployment, kubeconfig, environment):
        [container] = self.cluster.get(f"/apis/apps/v1/namespaces/{self.names.namespace}/deployments/{deployment}")[
            "spec"
        ]["template"]["spec"]["containers"]
        arguments = [argument.replace("/etc/poolfit", str(self.mounts)) for argument in container["args"]]
        return Server(
            self.cluster.folder, *arguments, command=self.command, POOLFIT_KUBECONFIG=kubeconfig, **environment
        )

    def stop_replicas(self):
        self.endpoints = []
        while self.replicas:
            self.replicas.pop().stop()

    def wait_until_called(self):
        def called():
            response = self.cluster.post(pod(tier="nope"), dryRun="All")
            return record_of(response.json()) or "denied the request" in response.text

        eventually(called, "the API server to reach the webhook")

    def wait_until_checked(self):
        def refused():
            change, headers = {"data": {"policy.yaml": "["}}, {"Content-Type": MERGE_PATCH}
            response = self.cluster.client.patch(f"{self.names.policy_path}?dryRun=All", json=change, headers=headers)
            return "denied the request" in response.text

        eventually(refused, "the API server to reach the policy check")

    def secret(self):
        return data_of(self.cluster.get(self.names.secret_path))

    def bundle(self, path=None):
        """The CAs of the pods' webhook, or of the one at `path`."""
        config = self.cluster.get(path or self.names.webhook_config_path)
        return parse_certificates(ca_bundle_of(config["webhooks"][0]))


@contextmanager
def steady_pods(cluster, namespace):
    """Creates pods without pause while the block runs, and fails if a single one is refused or left unplaced."""
    tiers, lost, stop = [], [], threading.Event()

    def create():
        for _ in range(50_000):
            if stop.is_set():
                return
            try:
                tiers.append(
                    cluster.create(pod("400m", tier="small"), namespace)["spec"]["nodeSelector"]["tenant-tier"]
                )
            except Exception as error:
                lost.append(repr(error))

    threads = [threading.Thread(target=create) for _ in range(2)]
    for thread in threads:
        thread.start()
    try:
        eventually(lambda: len(tiers) >= 10 or lost, "the first pods")
        yield tiers
        count = len(tiers)
        eventually(lambda: len(tiers) >= count + 20 or lost, "pods after the change")
    finally:
        stop.set()
        for thread in threads:
            thread.join()
    assert lost == []
