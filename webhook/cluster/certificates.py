"""`--manage-certs`: one CA and one leaf, shared by all replicas through a Secret.

Every replica runs the same loop, and there is no leader: a write carries the version that was read, and the
loser of a race adopts what the winner wrote. A new CA takes three steps with a pause between them, so that at each
moment every API server trusts every replica: publish it beside the old one, switch the leaf, drop the old one.

The Secret holds ca.crt (the signing CA first, then any on their way out), ca.key, tls.crt and tls.key.
"""

import base64
import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from webhook.cluster.api import JSON_PATCH, USER_AGENT, Api, ClusterError, Object
from webhook.cluster.complaints import Complaints
from webhook.cluster.installation import Installation, ca_bundle_of, data_of
from webhook.cluster.pki import (
    Certificate,
    Pair,
    hosts_of,
    issuer_among,
    new_ca,
    new_leaf,
    parse_certificates,
    time_left,
    to_pem,
)

log = logging.getLogger(__name__)

_CALL_SECONDS = 5.0
_ATTEMPTS = 5
_NEVER = timedelta(0)


@dataclass(frozen=True)
class Lifetimes:
    """A certificate is renewed when a third of its lifetime is left."""

    leaf: timedelta = timedelta(days=90)
    ca: timedelta = timedelta(days=3650)

    @property
    def overlap(self) -> float:
        """The seconds allowed for every API server to learn of a new CA bundle. Short lifetimes allow fewer."""
        return min(300, self.leaf.total_seconds() / 6, self.ca.total_seconds() / 12)

    @property
    def poll(self) -> float:
        return min(2, self.overlap / 4)


class CertificateManager:
    def __init__(self, api: Api, installation: Installation, lifetimes: Lifetimes) -> None:
        self._api = api
        self._installation = installation
        self._lifetimes = lifetimes
        self._published_at: dict[Certificate, float] = {}
        self._serving: Pair | None = None
        self._switched_at = 0.0
        self._complaints = Complaints()

    def reconcile(self) -> Pair:
        """Puts the Secret and the caBundle right, and returns the pair to serve now."""
        for _ in range(_ATTEMPTS - 1):
            try:
                return self._reconcile()
            except ClusterError as error:
                if error.status != 409:
                    raise
        return self._reconcile()

    def publish_to_policy_check(self) -> None:
        """Gives the policy check the bundle of the last `reconcile`. Pods do without that check, so this may fail."""
        path = self._installation.policy_check_path
        try:
            if config := self._api.find(path, timeout=_CALL_SECONDS):
                self._publish(path, config, to_pem(list(self._published_at)))
        except ClusterError as error:
            if error.status != 409 and self._complaints.is_due():  # After a conflict, another replica has written it.
                log.warning("cannot keep the caBundle of the policy check, so an invalid policy may pass: %s", error)

    def _reconcile(self) -> Pair:
        # The configuration is read first, so that publishing a bundle from an outdated Secret fails with a conflict.
        config = self._api.find(self._installation.webhook_config_path, timeout=_CALL_SECONDS)
        secret = self._api.get(self._installation.secret_path, timeout=_CALL_SECONDS)
        data = data_of(secret)
        if secret.get("type") == "kubernetes.io/tls" and data.get("tls.crt") and not data.get("ca.key"):
            raise ClusterError(f"the Secret {self._installation.secret} holds someone else's certificate")
        ca, bundle = self._authorities(data, config)
        leaf = self._leaf(data, ca, bundle)
        if self._serves(ca) and issuer_among(leaf.certificate, bundle[:1]) and self._others_have_switched():
            bundle = bundle[:1]

        wanted = {
            "ca.crt": to_pem(bundle),
            "ca.key": ca.key_pem,
            "tls.crt": leaf.certificate_pem,
            "tls.key": leaf.key_pem,
        }
        if changed := [key for key, value in wanted.items() if data.get(key) != value]:
            secret["data"] = {key: base64.b64encode(value).decode() for key, value in (data | wanted).items()}
            self._api.call("PUT", self._installation.secret_path, secret, timeout=_CALL_SECONDS)
            log.info("wrote %s to the Secret %s", ", ".join(changed), self._installation.secret)
        if config is not None:
            self._publish(self._installation.webhook_config_path, config, wanted["ca.crt"])
        self._published_at = {each: self._published_at.get(each, time.monotonic()) for each in bundle}
        return self._adopt(leaf, bundle)

    def _authorities(self, data: dict[str, bytes], config: Object | None) -> tuple[Pair, list[Certificate]]:
        bundle = parse_certificates(data.get("ca.crt", b""))
        ca = Pair.parse(data.get("ca.crt", b""), data.get("ca.key", b""))
        if ca is None or time_left(ca.certificate) < self._lifetimes.ca / 3:
            if not bundle and config is not None:
                # The Secret was emptied, and running replicas still serve leaves of the CAs that are published.
                bundle = [c for hook in config.get("webhooks") or () for c in parse_certificates(ca_bundle_of(hook))]
            ca = new_ca(self._lifetimes.ca)
        return ca, [each for each in dict.fromkeys([ca.certificate, *bundle]) if time_left(each) > _NEVER]

    def _leaf(self, data: dict[str, bytes], ca: Pair, bundle: list[Certificate]) -> Pair:
        leaf = Pair.parse(data.get("tls.crt", b""), data.get("tls.key", b""))
        if leaf and self._is_usable(leaf, bundle):
            if issuer_among(leaf.certificate, [ca.certificate]) is None:
                due = self._is_trusted(ca.certificate)
            else:
                due = time_left(leaf.certificate) < self._lifetimes.leaf / 3
            if not due:
                return leaf
        host = self._installation.host
        return new_leaf(ca, [host, f"{host}.cluster.local"], self._lifetimes.leaf)

    def _adopt(self, leaf: Pair, bundle: list[Certificate]) -> Pair:
        """Returns the leaf to serve. A working one gives way only to a leaf of the same CA, or of a trusted CA."""
        serving, issuer = self._serving, issuer_among(leaf.certificate, bundle)
        same_ca = serving is not None and issuer is not None and issuer_among(serving.certificate, [issuer])
        if serving and not same_ca and self._is_usable(serving, bundle) and not (issuer and self._is_trusted(issuer)):
            return serving
        if not same_ca:
            self._switched_at = time.monotonic()
        self._serving = leaf
        return leaf

    def _is_usable(self, leaf: Pair, bundle: list[Certificate]) -> bool:
        certificate = leaf.certificate
        has_name = self._installation.host in hosts_of(certificate)
        return has_name and time_left(certificate) > _NEVER and issuer_among(certificate, bundle) is not None

    def _is_trusted(self, ca: Certificate) -> bool:
        return ca in self._published_at and time.monotonic() - self._published_at[ca] >= self._lifetimes.overlap

    def _serves(self, ca: Pair) -> bool:
        return self._serving is not None and issuer_among(self._serving.certificate, [ca.certificate]) is not None

    def _others_have_switched(self) -> bool:
        # A replica that first saw the new CA when we switched needs one more overlap. The second is a margin.
        return time.monotonic() - self._switched_at >= 2 * self._lifetimes.overlap

    def _publish(self, path: str, config: Object, bundle: bytes) -> None:
        """Patches only caBundle, because GKE rewrites other fields, and GitOps tools own the rest."""
        encoded = base64.b64encode(bundle).decode()
        patch = [
            {"op": "add", "path": f"/webhooks/{index}/clientConfig/caBundle", "value": encoded}
            for index, webhook in enumerate(config.get("webhooks") or ())
            if ca_bundle_of(webhook) != bundle
        ]
        if patch:
            config = self._patch(path, config, patch)
            log.info("wrote the caBundle of the %s %s", config["kind"], self._installation.webhook_config)
        # A tool that applies server-side, as Helm 4 does, cannot set a field that another manager owns. It leaves a
        # field without an owner alone, until it is given a caBundle of its own.
        managers = config["metadata"].get("managedFields") or ()
        others = [each for each in managers if (each.get("manager"), each.get("operation")) != (USER_AGENT, "Update")]
        if len(others) < len(managers) and any(each.get("operation") == "Apply" for each in others):
            self._patch(path, config, [{"op": "replace", "path": "/metadata/managedFields", "value": others}])

    def _patch(self, path: str, config: Object, operations: Sequence[object]) -> Object:
        version = {"op": "replace", "path": "/metadata/resourceVersion", "value": config["metadata"]["resourceVersion"]}
        headers = {"Content-Type": JSON_PATCH}
        return self._api.call("PATCH", path, [*operations, version], headers=headers, timeout=_CALL_SECONDS)
