"""What could stop `helm upgrade` or `helm rollback`: the policy check, or a field that another manager has changed."""

import json
import re
import shutil
import time

from tests.support.install import CHART, INVALID_POLICY, RELEASED_COMMAND, Install, helm, unpack
from tests.support.processes import POOLFIT, eventually
from tests.support.tools import ROOT
from webhook.cluster.installation import Installation, ca_bundle_of

AKS_OWN = {"key": "kubernetes.azure.com/managedby", "operator": "NotIn", "values": ["aks"]}
CONTROL_PLANE = {"key": "control-plane", "operator": "NotIn", "values": ["true"]}


class Release(Install):
    release = "poolfit"

    def __init__(self, cluster, chart=CHART):
        super().__init__(cluster)
        self._chart = chart

    def __exit__(self, *_):
        try:
            self.helm("uninstall", self.release)
        finally:
            super().__exit__()

    def helm(self, *arguments, check=True):
        return helm(*arguments, "--namespace", self.names.namespace, cluster=self.cluster, check=check)

    def apply(self):
        self.helm("install", self.release, self._chart, "--create-namespace")

    def config(self):
        return self.cluster.get(self.names.webhook_config_path)

    def meet_the_enforcer(self):
        """Does what AKS's admissions enforcer is documented to do."""
        config = self.config()
        if config["metadata"].get("annotations", {}).get("admissions.enforcer/disabled") != "true":
            expressions = config["webhooks"][0]["namespaceSelector"]["matchExpressions"]
            expressions += [each for each in (CONTROL_PLANE, AKS_OWN) if each not in expressions]
            self.cluster.kubectl("replace", "--field-manager=admissionsenforcer", "-f", "-", stdin=json.dumps(config))


class CheckedRelease(Release):
    """Its chart leads to loopback by itself, since Helm 4 would not apply over a patch that did."""

    names = Installation("platform", "steer-poolfit", "steer-poolfit-tls", "steer-poolfit", "steer-poolfit-policy")
    release = "steer"

    def apply(self):
        self.deploy(INVALID_POLICY, "--install", "--create-namespace", chart=self._chart)

    def deploy(self, policy, *flags, chart=CHART, check=True):
        copy = shutil.copytree(chart, self.mounts / "chart")
        for template in copy.glob("templates/*"):
            text = re.sub(r"(path: .*, port: )443", rf"\g<1>{self._relay.port}", template.read_text())
            external = r"\g<0>  type: ExternalName\n  externalName: localhost\n"
            template.write_text(re.sub(r"(?s)kind: Service\n.*?spec:\n", external, text))
        (self.mounts / "policy.yaml").write_text(policy)
        policy_flag = f"--set-file=policy={self.mounts / 'policy.yaml'}"
        result = self.helm("upgrade", self.release, copy, policy_flag, *flags, check=check)
        shutil.rmtree(copy)
        return result

    def start(self, **environment):
        self.mount_policy("{}")
        return super().start(**environment)


def upgrade_and_roll_back_on_aks(release):
    for arguments, excluded in (
        (("upgrade", "poolfit", CHART, "--set=excludedNamespaces=null"), ["poolfit-system"]),
        (("rollback", "poolfit"), ["kube-system", "kube-node-lease", "poolfit-system"]),
    ):
        release.meet_the_enforcer()
        release.helm(*arguments)
        by_name, *others = release.config()["webhooks"][0]["namespaceSelector"]["matchExpressions"]
        assert (by_name["values"], AKS_OWN in others) == (excluded, True)


def test_on_aks_an_upgrade_and_a_rollback_pass_and_its_own_namespaces_stay_excluded(cluster):
    with Release(cluster) as release:
        upgrade_and_roll_back_on_aks(release)


def test_a_release_that_the_enforcer_has_changed_needs_force_only_once(cluster, tmp_path):
    template = shutil.copytree(CHART, tmp_path / "older") / "templates" / "_helpers.tpl"
    template.write_text(template.read_text().replace("admissions.enforcer/disabled", "other"))
    with Release(cluster, tmp_path / "older") as release:
        release.meet_the_enforcer()
        assert 'conflict with "admissionsenforcer"' in release.helm("upgrade", "poolfit", CHART, check=False).stderr
        release.helm("upgrade", "poolfit", CHART, "--force-conflicts")
        upgrade_and_roll_back_on_aks(release)


def test_a_managed_certificate_gives_way_to_ones_own_and_back(cluster):
    def managers():
        return {each["manager"] for path in paths for each in cluster.get(path)["metadata"]["managedFields"]}

    paths = (Release.names.webhook_config_path, Release.names.policy_check_path)
    with Release(cluster) as release:
        release.start()
        eventually(lambda: all(map(release.bundle, paths)) and managers() == {"helm"}, "caBundles without an owner")
        cluster.delete(release.names.secret_path)
        release.helm("upgrade", "poolfit", CHART, "--set=certificate.mode=own,certificate.caBundle=mine")
        assert [ca_bundle_of(cluster.get(path)["webhooks"][0]) for path in paths] == [b"mine", b"mine"]
        release.stop_replicas()

        release.helm("rollback", "poolfit")
        release.start()
        eventually(lambda: all(map(release.bundle, paths)), "managed caBundles")


def test_an_invalid_policy_stops_an_upgrade_but_no_install_rollback_or_uninstall(cluster):
    with CheckedRelease(cluster) as release:
        release.start()
        release.wait_until_checked()
        release.deploy(INVALID_POLICY, "--set=failClosed=true")
        release.deploy("{}")

        refused = release.deploy(f"# Changed.\n{INVALID_POLICY}", check=False)
        assert (refused.returncode, release.stored_policy()) == (1, "{}")
        assert "\npolicy.yaml:3: tiers.a.fallback[0]: " in refused.stderr
        assert "\npolicy.yaml:4: mode: " in refused.stderr
        release.helm("rollback", "steer")

        assert "policy.yaml:3: mode: " in release.helm("rollback", "steer", "1").stderr
        assert release.stored_policy() == INVALID_POLICY


def test_a_policy_for_a_newer_image_passes_once_that_runs(cluster, tmp_path):
    schema = shutil.copytree(ROOT / "webhook", tmp_path / "webhook") / "policy" / "schema.py"
    schema.write_text(schema.read_text().replace('"""A poolfit policy."""', "novelty: str | None = None"))
    upgrade = ("tiers: {}\nnovelty: much\n", "--set=image.tag=newer")
    with CheckedRelease(cluster) as release:
        release.start()
        release.wait_until_checked()
        assert "apply it again once all replicas run the new image" in release.deploy(*upgrade, check=False).stderr
        [container] = cluster.get(release.names.deployment_path)["spec"]["template"]["spec"]["containers"]
        assert container["image"] == "poolfit:newer"

        release.stop_replicas()
        release.command = RELEASED_COMMAND
        release.start(PYTHONPATH=tmp_path)
        release.wait_until_checked()
        release.deploy(*upgrade)
        assert release.stored_policy() == upgrade[0]


def test_the_check_comes_with_the_replicas_after_0_3_0_and_goes_with_a_rollback_to_it(cluster, tmp_path):
    unpack("0.3.0", tmp_path)
    with CheckedRelease(cluster, tmp_path / "charts" / "poolfit") as release:
        release.command = RELEASED_COMMAND
        [old] = release.start(PYTHONPATH=tmp_path)
        release.command = POOLFIT
        release.deploy("{}")

        # A new replica makes the check trusted, while the Service still leads only to the old, which has no such route.
        [new] = release.start()
        release.endpoints = [old]
        eventually(lambda: release.bundle(release.names.policy_check_path), "the caBundle")

        def old_replica_was_called():
            release.deploy(f"# {time.time()}\n{INVALID_POLICY}")
            return "the server could not find the requested resource" in api_log.read_text()

        api_log = cluster.folder / "kube-apiserver.log"
        eventually(old_replica_was_called, "the API server to meet a 404")

        release.endpoints = [new]
        old.stop()
        release.wait_until_checked()
        release.helm("rollback", "steer", "1")
        assert release.stored_policy() == INVALID_POLICY
        assert cluster.client.get(release.names.policy_check_path).status_code == 404
