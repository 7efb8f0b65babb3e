"""Which cluster to talk to, and as whom, by kubectl's rules. The official client merges files by rules of its own."""

import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from webhook.documents.text import read_source
from webhook.documents.yaml_reader import read_yaml
from webhook.engine.basics.wording import quoted, suggestion

_Entry = dict[str, Any]
_FILES = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


@dataclass(frozen=True)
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

    def impersonation(self) -> Iterator[tuple[str, str]]:
        """The headers."""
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
        config = next((document.data for document in read_yaml(read_source(path))), None) or {}
        context = context or config.get("current-context")
        for kind, entries in named.items():
            for entry in config.get(f"{kind}s") or ():
                entries.setdefault(str(entry["name"]), _anchored(entry.get(kind) or {}, path.absolute().parent))

    def find(kind: str, name: object) -> _Entry:
        if str(name) not in named[kind]:
            raise ValueError(f"it has no {kind} {quoted(str(name))}{suggestion(str(name), named[kind])}")
        return named[kind][str(name)]

    if not context:
        raise ValueError("it has no current-context; name one with --context")
    chosen = find("context", context) | {key: name for key, name in (("cluster", cluster), ("user", user_name)) if name}
    user = find("user", chosen["user"]) if chosen.get("user") else {}
    if (plugin := user.get("exec")) and not user.get("token") and not shutil.which(plugin["command"]):
        hint = f": {plugin['installHint'].strip()}" if plugin.get("installHint") else ""
        raise ValueError(f"its credential plugin {quoted(plugin['command'])} is not installed{hint}")
    return Access(find("cluster", chosen.get("cluster")), user, str(chosen.get("namespace") or "default"))


def _anchored(entry: _Entry, folder: Path) -> _Entry:
    """Paths are relative to the file that has them. A plugin's bare name is looked up in PATH."""
    entry = entry | {key: str(folder / entry[key]) for key in _FILES if entry.get(key)}
    if (plugin := entry.get("exec")) and os.sep in plugin["command"]:
        entry["exec"] = plugin | {"command": str(folder / plugin["command"])}
    return entry
