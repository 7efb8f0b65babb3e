"""`kubectl poolfit`: the same commands, with kubectl's flags for the cluster, which may stand anywhere."""

import argparse
import json
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from webhook.cli.common import USAGE, note
from webhook.cli.main import main as poolfit
from webhook.cluster.kubeconfig import Access, access_of, kubeconfig_name
from webhook.engine.basics.wording import printable

_WITH_CLUSTER = ("why", "doctor", "move", "plan", "suggest", "explain", "init")
_IN_A_NAMESPACE = ("why", "plan", "suggest", "explain")
_OF_CLUSTER = ("server", "certificate-authority", "tls-server-name", "insecure-skip-tls-verify")
_OF_USER = ("token", "client-certificate", "client-key", "as", "as-uid", "as-groups")
_FILES = ("certificate-authority", "client-certificate", "client-key")
_PROGRAM = "kubectl poolfit"


def main() -> None:
    flags, arguments = _parser().parse_known_args()
    given = {key.replace("_", "-"): value for key, value in vars(flags).items() if value is not None}
    command = next(iter(arguments), "")
    if command not in _WITH_CLUSTER or {"-h", "--help"}.intersection(arguments):
        # The flags are passed on: `render` has its own --namespace, and a command refuses those that it lacks.
        poolfit([*arguments, *(f"--{key}={value}" for key, value in given.items() if key != "context")], _PROGRAM)
        return
    try:
        access = _overridden(access_of(flags.kubeconfig, flags.context, flags.cluster, flags.user), given)
    except Exception as error:  # A malformed file can raise anything.
        note(printable(f"{kubeconfig_name(flags.kubeconfig)}: cannot use it as a kubeconfig: {error}"))
        sys.exit(USAGE)
    namespace = flags.namespace or access.namespace if command in _IN_A_NAMESPACE else flags.namespace
    with NamedTemporaryFile("w", prefix="kubeconfig-") as file:  # Only its owner can read it.
        json.dump(access.as_kubeconfig(), file)
        file.flush()
        more = [f"--namespace={namespace}"] if namespace and command != "init" else []
        poolfit([command, f"--kubeconfig={file.name}", *more, *arguments[1:]], _PROGRAM)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(_PROGRAM, add_help=False, allow_abbrev=False)
    parser.add_argument("--kubeconfig", type=Path)
    parser.add_argument("--namespace", "-n")
    parser.add_argument("--server", "-s")
    parser.add_argument("--as-group", action="append", dest="as-groups")
    parser.add_argument(
        "--insecure-skip-tls-verify", "--insecure-skip-tls-verify=true", action="store_const", const=True
    )
    parser.add_argument("--insecure-skip-tls-verify=false", action="store_const", const=None)
    parser.add_argument("--all-namespaces", "-A", action="store_const", const=None)  # plan and doctor read all anyway.
    for name in ("context", "cluster", "user", "token", "as", "as-uid", "tls-server-name"):
        parser.add_argument(f"--{name}")
    for name in _FILES:
        parser.add_argument(f"--{name}", type=lambda path: str(Path(path).absolute()))
    return parser


def _overridden(access: Access, given: dict[str, Any]) -> Access:
    """Applies kubectl's flags, and drops the fields that would compete with them, as tokenFile does with --token."""
    displaced = {f"{key}-data" for key in _FILES if key in given}
    if "insecure-skip-tls-verify" in given:
        displaced |= {"certificate-authority", "certificate-authority-data"}
    if "certificate-authority" in given:
        displaced.add("insecure-skip-tls-verify")
    if "token" in given:
        displaced |= {"tokenFile", "exec", "auth-provider"}
    cluster, user = (
        {key: value for key, value in own.items() if key not in displaced}
        | {key: given[key] for key in keys if key in given}
        for own, keys in ((access.cluster, _OF_CLUSTER), (access.user, _OF_USER))
    )
    return replace(access, cluster=cluster, user=user)
