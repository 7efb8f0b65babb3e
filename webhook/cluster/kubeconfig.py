"""Which cluster to talk to, and as whom, by kubectl's rules. The official client merges files by rules of its own.

A kubeconfig holds secrets, so an error names the line or the field, and never quotes the file.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

import msgspec
import yaml

from webhook.cluster.kubeconfig_shapes import Kubeconfig
from webhook.documents.objects import without_nulls
from webhook.documents.text import name_of, read_bytes
from webhook.engine.basics.wording import quoted, suggestion

_Entry = dict[str, Any]
_FILES = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


@dataclass(frozen=True, repr=False)
class Access:
    cluster: _Entry
    user: _Entry
    namespace: str

    def as_kubeconfig(self) -> _Entry:
        return {
            "current-context": "only",
            "contexts": [{"name": "only", "context": {"cluster": "only", "user": "only"}}],
            "clusters": [{"name": "only", "cluster": self.cluster}],
            "users": [{"name": "only", "user": self.user}],
        }

    def impersonation_headers(self) -> Iterator[tuple[str, str]]:
        user = self.user
        yield from (
            (header, user[key])
            for key, header in (("as", "Impersonate-User"), ("as-uid", "Impersonate-Uid"))
            if user.get(key)
        )
        yield from (("Impersonate-Group", group) for group in user.get("as-groups") or ())
        for key, values in (user.get("as-user-extra") or {}).items():
            yield from ((f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values)


def kubeconfig_name(file: Path | None) -> str:
    return str(file or os.environ.get("KUBECONFIG") or "~/.kube/config")


def access_of(
    file: Path | None, context: str | None, cluster: str | None = None, user_name: str | None = None
) -> Access:
    """In a list of files, the first to name a context, a cluster, a user or the current context wins."""
    paths = [Path(each).expanduser() for each in kubeconfig_name(file).split(os.pathsep) if each]
    if not (paths := [path for path in paths if path.exists()]):
        raise ValueError("there is no such file")
    named: dict[str, dict[str, _Entry]] = {"cluster": {}, "user": {}, "context": {}}
    for path in paths:
        config = _read(path)
        context = context or config.get("current-context")
        for kind, entries in named.items():
            for entry in config.get(f"{kind}s", ()):
                stated = {key: value for key, value in entry.get(kind, {}).items() if value}
                entries.setdefault(entry.get("name", ""), _anchored(stated, path.absolute().parent))

    def find(kind: str, name: str) -> _Entry:
        if name not in named[kind]:
            raise ValueError(f"it has no {kind} {quoted(name)}{suggestion(name, named[kind])}")
        return named[kind][name]

    if not context:
        raise ValueError("it has no current-context; name one with --context")
    chosen = find("context", context) | {key: name for key, name in (("cluster", cluster), ("user", user_name)) if name}
    user = find("user", chosen["user"]) if chosen.get("user") else {}
    server = find("cluster", chosen.get("cluster", ""))
    has_ca = "certificate-authority" in server or "certificate-authority-data" in server
    if has_ca and server.get("insecure-skip-tls-verify"):
        raise ValueError("its cluster has both a certificate-authority and insecure-skip-tls-verify; remove one")
    return Access(server, user, chosen.get("namespace", "default"))


def _read(path: Path) -> _Entry:
    data = read_bytes(path)
    if data.lstrip().startswith(b"{"):  # JSON may be indented with tabs, which PyYAML refuses.
        data = data.expandtabs()
    try:
        # kubectl reads only the first document, and keeps a date as text, which to_builtins restores.
        config = without_nulls(msgspec.to_builtins(next(yaml.safe_load_all(data), None) or {}))
    except Exception as error:  # PyYAML also raises built-in errors, and its messages quote the file.
        line = f":{mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
        raise ValueError(f"{name_of(path)}{line}: not valid YAML") from None
    try:
        return dict(msgspec.convert(config, Kubeconfig))
    except msgspec.ValidationError as error:
        raise ValueError(f"{name_of(path)}: {error}") from None


def _anchored(entry: _Entry, folder: Path) -> _Entry:
    """Makes paths relative to the kubeconfig that has them. A plugin's bare name is left to be looked up in PATH."""
    entry = entry | {key: str(folder / entry[key]) for key in _FILES if key in entry}
    if (plugin := entry.get("exec")) and os.sep in plugin["command"]:
        entry["exec"] = plugin | {"command": str(folder / plugin["command"])}
    return entry
