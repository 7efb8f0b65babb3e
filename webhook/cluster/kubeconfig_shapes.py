"""The types of a kubeconfig's fields. As in kubectl, a value of another type is refused, so "false" is never true."""

from typing import Any, Required, TypedDict


class _Variable(TypedDict, total=False):
    name: Required[str]
    value: str


class _Plugin(TypedDict, total=False):
    command: Required[str]
    apiVersion: Required[str]
    args: list[str]
    env: list[_Variable]
    installHint: str
    interactiveMode: str
    provideClusterInfo: bool


class _AuthProvider(TypedDict, total=False):
    name: str
    config: dict[str, str]


_Cluster = TypedDict(
    "_Cluster",
    {
        "server": str,
        "tls-server-name": str,
        "insecure-skip-tls-verify": bool,
        "certificate-authority": str,
        "certificate-authority-data": str,
        "proxy-url": str,
        "disable-compression": bool,
        "extensions": list[dict[str, Any]],
    },
    total=False,
)
_User = TypedDict(
    "_User",
    {
        "client-certificate": str,
        "client-certificate-data": str,
        "client-key": str,
        "client-key-data": str,
        "token": str,
        "tokenFile": str,
        "username": str,
        "password": str,
        "auth-provider": _AuthProvider,
        "exec": _Plugin,
        "as": str,
        "as-uid": str,
        "as-groups": list[str],
        "as-user-extra": dict[str, list[str]],
    },
    total=False,
)


class _Context(TypedDict, total=False):
    cluster: str
    user: str
    namespace: str


class _Named(TypedDict, total=False):
    name: str
    cluster: _Cluster
    user: _User
    context: _Context


Kubeconfig = TypedDict(
    "Kubeconfig",
    {"current-context": str, "clusters": list[_Named], "users": list[_Named], "contexts": list[_Named]},
    total=False,
)
