"""Helm 4 applies server-side, so it fails where another manager has changed a field that it sets."""

import json
import shutil

from tests.support.install import CHART, Install, helm
from tests.support.processes import eventually
from webhook.cluster.installation import ca_bundle_of

AKS_OWN = {"key": "kubernetes.azure.com/managedby", "operator": "NotIn", "values": ["aks"]}
CONTROL_PLANE = {"key": "control-plane", "operator": "NotIn", "values": ["true"]}


class Release(Install):
    def __init__(self, cluster, chart=CHART):
        super().__init__(cluster)
        self._chart = chart

    def __exit__(self, *_):
        super().__exit__()
        self.helm("uninstall", "poolfit")

    def helm(self, *arguments, check=True):
        return helm(*arguments, "--namespace", self.names.namespace, cluster=self.cluster, check=check)

    def apply(self):
        self.helm("install", "poolfit", self._chart, "--create-namespace")

    def config(self):
        return self.cluster.get(self.names.webhook_config_path)

    def meet_the_enforcer(self):
        """Does what AKS's admissions enforcer is documented to do."""
        config = self.config()
        if config["metadata"].get("annotations", {}).get("admissions.enforcer/disabled") != "true":
            expressions = config["webhooks"][0]["namespaceSelector"]["matchExpressions"]
            expressions += [each for each in (CONTROL_PLANE, AKS_OWN) if each not in expressions]
            self.cluster.kubectl("replace", "--field-manager=admissionsenforcer", "-f", "-", stdin=json.dumps(config))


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
    template = shutil.copytree(CHART, tmp_path / "older") / "templates" / "webhook.yaml"
    template.write_text(template.read_text().replace("admissions.enforcer/disabled", "other"))
    with Release(cluster, tmp_path / "older") as release:
        release.meet_the_enforcer()
        assert 'conflict with "admissionsenforcer"' in release.helm("upgrade", "poolfit", CHART, check=False).stderr
        release.helm("upgrade", "poolfit", CHART, "--force-conflicts")
        upgrade_and_roll_back_on_aks(release)


def test_a_managed_certificate_gives_way_to_ones_own_and_back(cluster):
    def managers():
        return [each["manager"] for each in release.config()["metadata"]["managedFields"]]

    with Release(cluster) as release:
        release.start()
        eventually(lambda: release.bundle() and managers() == ["helm"], "a caBundle without an owner")
        cluster.delete(release.names.secret_path)
        release.helm("upgrade", "poolfit", CHART, "--set=certificate.mode=own,certificate.caBundle=mine")
        assert ca_bundle_of(release.config()["webhooks"][0]) == b"mine"
        release.stop_replicas()

        release.helm("rollback", "poolfit")
        release.start()
        eventually(release.bundle, "a managed caBundle")
