"""Whether the API server will trust the webhook's certificate, and for how long."""

from collections.abc import Iterator
from datetime import timedelta

from webhook.cluster.api import Api, ClusterError, Object
from webhook.cluster.installation import Installation, ca_bundle_of, data_of
from webhook.cluster.pki import Certificate, hosts_of, issuer_among, parse_certificates, time_left
from webhook.commands.doctor.finding import Finding, fault, note, ok
from webhook.engine.basics.wording import counted, listed

_WARNING_TIME = timedelta(days=14)
_RENEW = "with --manage-certs or cert-manager, their logs say what holds them up; else see docs/certificates.md"


def check_certificate(api: Api, installation: Installation, webhook: Object) -> Iterator[Finding]:
    bundle = parse_certificates(ca_bundle_of(webhook))
    service = webhook["clientConfig"].get("service")
    if not bundle and service:
        yield fault("ca-bundle-missing", "the webhook's caBundle holds no certificate", _RENEW)
    elif service:
        yield _check_secret(api, installation, bundle, f"{service['name']}.{service['namespace']}.svc")
        yield from _check_policy_check(api, installation, bundle)
    elif bundle:  # The webhook is reached by URL, so its certificate is in no Secret of ours.
        yield _check_expiry([max(bundle, key=time_left)])


def _check_secret(api: Api, installation: Installation, bundle: list[Certificate], host: str) -> Finding:
    try:
        secret = api.find(installation.secret_path)
    except ClusterError as error:
        return note("certificate-unchecked", str(error), "run doctor as someone who may read that Secret")
    chain = parse_certificates(data_of(secret or {}).get("tls.crt", b""))
    if not chain:
        return fault("certificate-missing", f"the Secret {installation.secret} holds no certificate", _RENEW)
    names = hosts_of(chain[0])
    if host not in names and f"*.{host.partition('.')[2]}" not in names:
        return fault("certificate-name", f"the certificate is for {listed(names)}, not {host}", f"issue one for {host}")
    for length, certificate in enumerate(chain, 1):
        if root := certificate if certificate in bundle else issuer_among(certificate, bundle):
            return _check_expiry([*chain[:length], root])
    return fault("certificate-untrusted", "no CA in the webhook's caBundle signed its certificate", _RENEW)


def _check_policy_check(api: Api, installation: Installation, bundle: list[Certificate]) -> Iterator[Finding]:
    """It fails open, so nothing else shows that it is not called. The same server answers it, with the same CAs."""
    name = f"ValidatingWebhookConfiguration {installation.webhook_config}"
    try:
        webhooks = (api.find(installation.policy_check_path) or {}).get("webhooks")
    except ClusterError as error:
        yield note("certificate-unchecked", str(error), f"run doctor as someone who may read the {name}")
        return
    if not webhooks:
        message = f"there is no {name}, so an invalid policy is not refused"
        yield note("policy-check-missing", message, "apply the manifests or the Helm chart of this version")
    elif not set(bundle) <= set(parse_certificates(ca_bundle_of(webhooks[0]))):
        message = f"the caBundle of the {name} lacks a CA of the pods' webhook, so an invalid policy may pass"
        yield note("policy-check-untrusted", message, _RENEW)


def _check_expiry(path: list[Certificate]) -> Finding:
    first = min(path, key=time_left)
    left, date = time_left(first), f"{first.not_valid_after_utc:%Y-%m-%d %H:%M} UTC"
    if left <= timedelta(0):
        return fault("certificate-expired", f"the certificate or its CA expired at {date}", _RENEW)
    if left < _WARNING_TIME:
        return fault("certificate-expiring", f"the certificate or its CA expires soon, at {date}", _RENEW)
    return ok("certificate-trusted", f"the certificate is trusted for another {counted(left.days, 'day')}")
