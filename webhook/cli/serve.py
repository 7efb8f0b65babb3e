import ipaddress
import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated

import typer

from webhook.cli.common import FINDINGS, KubeconfigOption, PolicyOption, fail, host_name, setting
from webhook.cluster.api import in_cluster
from webhook.cluster.certificates import Lifetimes
from webhook.cluster.installation import Installation
from webhook.runtime.listener import StartError
from webhook.server import supervisor
from webhook.server.settings import Settings

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_SHORTEST_LIFETIME = timedelta(seconds=10)


def _port(text: str | int) -> int:
    # A Service named poolfit makes the kubelet set POOLFIT_PORT=tcp://IP:PORT in the pods of its namespace.
    if str(text).startswith("tcp://"):
        return Settings.port
    if not re.fullmatch(r"[0-9]{1,5}", str(text)) or int(text) > 65535:
        raise typer.BadParameter(f"{text!r} is not a port number")
    return int(text)


def _lifetime(text: str) -> timedelta:
    match = re.fullmatch(r"([0-9]{1,5})([smhd])", text)
    if match is None or (lifetime := timedelta(seconds=int(match[1]) * _UNITS[match[2]])) < _SHORTEST_LIFETIME:
        fail(f"{text!r} is not a lifetime: write a number and s, m, h or d, such as 90d, of at least 10s")
    return lifetime


def serve(
    policy: PolicyOption = None,
    host: Annotated[
        str, setting("host", "The address to listen on; :: is all of them.", callback=host_name)
    ] = Settings.host,
    port: Annotated[int, setting("port", "The webhook's port.", parser=_port, metavar="PORT")] = Settings.port,
    metrics_port: Annotated[
        int | None, setting("metrics-port", "Also serve probes and metrics here, without TLS.", min=0, max=65535)
    ] = None,
    tls_cert: Annotated[Path | None, setting("tls-cert", "The certificate, PEM; reloaded.", metavar="FILE")] = None,
    tls_key: Annotated[Path | None, setting("tls-key", "Its key.", metavar="FILE")] = None,
    manage_certs: Annotated[bool, setting("manage-certs", "Issue and renew a certificate in a Secret.")] = False,
    allow_plain_http: Annotated[bool, setting("allow-plain-http", "Serve without TLS beyond loopback.")] = False,
    kubeconfig: KubeconfigOption = None,
    no_cluster: Annotated[bool, setting("no-cluster", "Read no namespaces, even when running in a pod.")] = False,
    workers: Annotated[int, setting("workers", "Processes; each can use one core.", min=1, max=64)] = 1,
    drain_seconds: Annotated[
        int, setting("drain-seconds", "How long to keep answering after SIGTERM.", min=0)
    ] = Settings.drain_seconds,
    namespace: Annotated[str, setting("namespace", "Where poolfit is installed.")] = Installation.namespace,
    service: Annotated[str, setting("service", "Its Service, for the certificate's name.")] = Installation.service,
    secret: Annotated[str, setting("secret", "The Secret for --manage-certs.")] = Installation.secret,
    webhook_config: Annotated[
        str, setting("webhook-config", "The MutatingWebhookConfiguration for --manage-certs.")
    ] = Installation.webhook_config,
    cert_lifetime: Annotated[str, setting("cert-lifetime", "Of a managed certificate.")] = f"{Lifetimes.leaf.days}d",
    ca_lifetime: Annotated[str, setting("ca-lifetime", "Of a managed CA.")] = f"{Lifetimes.ca.days}d",
) -> None:
    """Run the webhook.

    With no flags: plain HTTP on 127.0.0.1:8080, the embedded policy, and no cluster.

    \b
    Example:
      poolfit serve --policy tiers/gke-tenants.yaml --port 8443 --tls-cert tls/tls.crt --tls-key tls/tls.key
    """
    if (tls_cert is None) != (tls_key is None):
        fail("--tls-cert and --tls-key go together")
    if manage_certs and tls_cert:
        fail("--manage-certs and --tls-cert are two ways to get a certificate: choose one")
    if no_cluster and kubeconfig:
        fail("--no-cluster and --kubeconfig contradict each other")
    if metrics_port and metrics_port == port:
        fail("--metrics-port must differ from --port")
    settings = Settings(
        policy=policy,
        host=host,
        port=port,
        metrics_port=metrics_port,
        tls_files=(tls_cert, tls_key) if tls_cert and tls_key else None,
        manage_certs=manage_certs,
        use_cluster=not no_cluster and (kubeconfig is not None or in_cluster()),
        kubeconfig=kubeconfig,
        workers=workers,
        drain_seconds=drain_seconds,
        installation=Installation(namespace, service, secret, webhook_config),
        lifetimes=Lifetimes(_lifetime(cert_lifetime), _lifetime(ca_lifetime)),
    )
    if manage_certs and not settings.use_cluster:
        fail("--manage-certs needs a cluster: run in a pod, or give --kubeconfig")
    if not (settings.tls or allow_plain_http or _is_loopback(host)):
        fail(f"refusing plain HTTP on {host}: give --tls-cert and --tls-key, --manage-certs, or --allow-plain-http")
    try:
        supervisor.serve(settings)
    except StartError as error:
        fail(str(error), FINDINGS)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
