"""The names of poolfit's own objects in a cluster. The defaults are those in manifests/."""

import base64
import json
from dataclasses import dataclass

import msgspec

from webhook.admission.config_map import ConfigMap
from webhook.cluster.api import APPLY_PATCH, Api, ClusterError, Object
from webhook.engine.pod import Expression
from webhook.engine.snapshot.snapshot import Scope
from webhook.policy.load import Loaded, parse_policy

WEBHOOK = "pods.poolfit.dev"
_CONFIGURATIONS = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"
_CHECKS = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"


@dataclass(frozen=True)
class Installation:
    namespace: str = "poolfit-system"
    service: str = "poolfit"
    secret: str = "poolfit-tls"
    webhook_config: str = "poolfit"
    config_map: str = "poolfit-policy"

    @classmethod
    def found_in(cls, api: Api, webhook_config: str | None = None) -> "Installation":
        """Finds the names from poolfit's webhook configuration. If it may not be read, returns the defaults."""
        installation = cls(webhook_config=webhook_config or cls.webhook_config)
        try:
            found = [each] if (each := api.find(installation.webhook_config_path)) else []
            found = found or ([] if webhook_config else api.get(_CONFIGURATIONS)["items"])
        except ClusterError as error:
            if error.status != 403:
                raise
            return installation
        for configuration in found:
            for webhook in configuration.get("webhooks") or ():
                if webhook["name"] == WEBHOOK and (service := webhook["clientConfig"].get("service")):
                    name = service["name"]
                    return cls(
                        service["namespace"], name, f"{name}-tls", configuration["metadata"]["name"], f"{name}-policy"
                    )
        return installation

    @property
    def host(self) -> str:
        """The name that the API server expects in the certificate."""
        return f"{self.service}.{self.namespace}.svc"

    @property
    def shipped_scope(self) -> Scope:
        left_out = ["kube-system", "kube-node-lease", self.namespace]
        return Scope([[[Expression("kubernetes.io/metadata.name", "NotIn", left_out)]]])

    @property
    def secret_path(self) -> str:
        return f"/api/v1/namespaces/{self.namespace}/secrets/{self.secret}"

    @property
    def deployment_path(self) -> str:
        return f"/apis/apps/v1/namespaces/{self.namespace}/deployments/{self.service}"

    @property
    def leases_path(self) -> str:
        return f"/apis/coordination.k8s.io/v1/namespaces/{self.namespace}/leases"

    @property
    def policy_path(self) -> str:
        return f"/api/v1/namespaces/{self.namespace}/configmaps/{self.config_map}"

    @property
    def webhook_config_path(self) -> str:
        return f"{_CONFIGURATIONS}/{self.webhook_config}"

    @property
    def policy_check_path(self) -> str:
        """The configuration of the webhook that refuses an invalid policy. It has the name of the pods' one."""
        return f"{_CHECKS}/{self.webhook_config}"

    def create_lease(self, api: Api, name: str) -> Object:
        """Returns the Lease, whoever was first to make it. Unlike a create, an apply can be allowed by name."""
        body = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": name}}
        return api.call(
            "PATCH",
            f"{self.leases_path}/{name}",
            body,
            headers={"Content-Type": APPLY_PATCH},
            fieldManager="poolfit-lease",
        )

    def policy(self, api: Api) -> Loaded | None:
        """Returns the policy in the installation's ConfigMap, or None if there is no such ConfigMap."""
        config_map = api.find(self.policy_path)
        if config_map is None:
            return None
        wrapped = json.dumps({"kind": "ConfigMap", "data": config_map.get("data")}, ensure_ascii=False)
        return parse_policy(
            msgspec.convert(config_map, ConfigMap).policy or wrapped.encode(), f"ConfigMap {self.config_map}"
        )


def ca_bundle_of(webhook: Object) -> bytes:
    return base64.b64decode(webhook["clientConfig"].get("caBundle") or "")


def data_of(secret: Object) -> dict[str, bytes]:
    return {key: base64.b64decode(value or "") for key, value in (secret.get("data") or {}).items()}
