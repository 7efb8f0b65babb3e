"""Tokens that change: those from a file, and those from a credential plugin.

The official client reads a token file once and untrimmed, and hides what a plugin tells its user.
"""

import base64
import json
import math
import os
import ssl
import subprocess
import sys
import threading
import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec

from webhook.cluster.kubeconfig import Access
from webhook.engine.basics.wording import quoted

_REREAD_SECONDS = 60
_EARLY_SECONDS = 10  # A token is replaced this long before it expires, so that it does not expire on the way.
_TOLD_TO_PLUGINS = (
    "server",
    "tls-server-name",
    "insecure-skip-tls-verify",
    "certificate-authority-data",
    "proxy-url",
    "disable-compression",
)


class _Status(msgspec.Struct, rename="camel"):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: datetime | None = None


class _ExecCredential(msgspec.Struct, rename="camel"):
    api_version: str
    status: _Status


class Credentials:
    """Raises ValueError if there are none to be had. No message holds a secret."""

    def __init__(self, access: Access) -> None:
        self._cluster = access.cluster
        # Like kubectl, this sends no credentials of any kind without TLS.
        self._user = access.user if access.cluster.get("server", "").lower().startswith("https://") else {}
        self._token: str | None = self._user.get("token")
        self._renew_at = 0.0
        self._lock = threading.Lock()
        self.fixed = {key: value for key, value in self._user.items() if key not in ("token", "tokenFile", "exec")}
        """The rest of the kubeconfig's user, such as a client certificate, for the official client to load."""
        if "client-key" in self.fixed and "client-key-data" not in self.fixed:
            _read(self.fixed, "client-key")  # The client's own error would quote a key that was pasted as the path.
        if provider := self.fixed.get("auth-provider"):
            # Unless a CA is named, the official client does not verify the OIDC provider that renews its token.
            paths = ssl.get_default_verify_paths()
            system = {"idp-certificate-authority": paths.cafile or paths.openssl_cafile}
            self.fixed["auth-provider"] = provider | {"config": system | provider.get("config", {})}
        self.token()

    def token(self) -> str | None:
        with self._lock:
            if time.time() >= self._renew_at:
                self._renew_at = self._renew()
            return self._token

    def _renew(self) -> float:
        """Returns the time at which to renew again."""
        if "tokenFile" in self._user:
            try:
                self._token = _token_in_file(self._user)
            except ValueError:
                if not self._token:  # Otherwise the last token stays in use, since the file may be half replaced.
                    raise
            return time.time() + _REREAD_SECONDS
        if "exec" not in self._user or "token" in self._user:
            return math.inf
        status = _run_plugin(self._user["exec"], self._cluster)
        self._token = status.token
        if status.client_certificate_data and status.client_key_data:
            self.fixed["client-certificate-data"] = base64.b64encode(status.client_certificate_data.encode()).decode()
            self.fixed["client-key-data"] = base64.b64encode(status.client_key_data.encode()).decode()
        expiry = status.expiration_timestamp
        return expiry.timestamp() - _EARLY_SECONDS if expiry and status.token else math.inf


def _read(entry: dict[str, Any], key: str) -> bytes:
    try:
        return Path(entry[key]).read_bytes()
    except OSError as error:
        raise ValueError(f"cannot read its {key}: {error.strerror}") from None


def _token_in_file(user: dict[str, Any]) -> str:
    if token := _read(user, "tokenFile").decode(errors="replace").strip():
        return token
    raise ValueError("its tokenFile is empty")


def _run_plugin(plugin: dict[str, Any], cluster: dict[str, Any]) -> _Status:
    """The plugin inherits standard error, where it may ask its user to log in."""
    name = f"its credential plugin {quoted(plugin['command'])}"
    interactive = plugin.get("interactiveMode") != "Never" and sys.stdin is not None and sys.stdin.isatty()
    spec: dict[str, Any] = {"interactive": interactive}
    if plugin.get("provideClusterInfo"):
        spec["cluster"] = _cluster_info(cluster)
    request = json.dumps({"kind": "ExecCredential", "apiVersion": plugin["apiVersion"], "spec": spec})
    variables = {each["name"]: each.get("value", "") for each in plugin.get("env", ())}
    try:
        done = subprocess.run(
            [plugin["command"], *plugin.get("args", ())],
            env={**os.environ, **variables, "KUBERNETES_EXEC_INFO": request},
            stdin=None if interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
        )
    except FileNotFoundError:
        hint = f": {plugin['installHint'].strip()}" if plugin.get("installHint") else ""
        raise ValueError(f"{name} is not installed{hint}") from None
    except OSError as error:
        raise ValueError(f"{name} cannot be run: {error.strerror}") from None
    if done.returncode:
        raise ValueError(f"{name} failed with exit code {done.returncode}")
    with suppress(msgspec.DecodeError, UnicodeError):
        answer = msgspec.json.decode(done.stdout, type=_ExecCredential)
        status = answer.status
        has_pair = status.client_certificate_data and status.client_key_data
        if answer.api_version == plugin["apiVersion"] and (status.token or has_pair):
            return status
    raise ValueError(f"{name} printed no ExecCredential of {plugin['apiVersion']} with a token or a certificate")


def _cluster_info(cluster: dict[str, Any]) -> dict[str, Any]:
    info = {key: cluster[key] for key in _TOLD_TO_PLUGINS if key in cluster}
    if "certificate-authority" in cluster and "certificate-authority-data" not in cluster:
        info["certificate-authority-data"] = base64.b64encode(_read(cluster, "certificate-authority")).decode()
    extensions = {each.get("name"): each.get("extension") for each in cluster.get("extensions", ())}
    return info | {"config": extensions.get("client.authentication.k8s.io/exec")}
