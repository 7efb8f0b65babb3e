import re
from pathlib import Path
from typing import Annotated

import typer

from webhook.cli.common import ForceOption, PolicyOption, fail, new_command, repeatable
from webhook.cli.output import OutOption, deliver
from webhook.cli.policy_file import policy_from
from webhook.cluster.installation import Installation
from webhook.commands.render.gke import render_gke
from webhook.commands.render.guard import render_guard
from webhook.commands.render.warmers import IMAGE, render_warmers
from webhook.documents.text import name_of
from webhook.engine.basics.wording import quoted
from webhook.policy.values import check_namespace_pattern

app = new_command("render")

NamespaceOption = Annotated[
    str, typer.Option("--namespace", "-n", metavar="NAME", help="Where poolfit is installed, and the balloons run.")
]


@app.callback(no_args_is_help=True)
def render() -> None:
    """Print node pools, balloon pods or a guard that match the policy.

    \b
    Example:
      poolfit render warmers --policy tiers/gke-tenants.yaml | kubectl apply -f -
    """


@app.command()
def warmers(
    policy: PolicyOption = None,
    namespace: NamespaceOption = Installation.namespace,
    image: Annotated[str, typer.Option("--image", metavar="IMAGE", help="An image that does nothing.")] = IMAGE,
    out: OutOption = None,
    force: ForceOption = False,
) -> None:
    """Balloon pods that keep spare nodes for the tiers with `warm`.

    \b
    Example:
      poolfit render warmers --policy tiers/gke-tenants.yaml | kubectl apply -f -
    """
    _check_namespace(namespace)
    if not re.fullmatch(r"[A-Za-z0-9\[][\w.:/@+\[\]-]*", image, re.ASCII):
        fail(f"--image {quoted(image)} is not the name of an image, such as {IMAGE}")
    rendered = render_warmers(policy_from(policy), _origin(policy), namespace, image)
    deliver(rendered.text, out, force, rendered.notes, rendered.findings)


@app.command()
def gke(policy: PolicyOption = None, out: OutOption = None, force: ForceOption = False) -> None:
    """OpenTofu for a GKE Standard cluster with one pool a tier.

    \b
    Example:
      poolfit render gke --policy tiers/gke-tenants.yaml --out cluster/main.tf
    """
    rendered = render_gke(policy_from(policy), _origin(policy))
    deliver(rendered.text, out, force, rendered.notes, rendered.findings)


@app.command()
def guard(
    policy: PolicyOption = None,
    namespace: NamespaceOption = Installation.namespace,
    exempt: Annotated[
        list[str] | None,
        repeatable("--exempt-namespace", "PATTERN", "Its pods may tolerate anything"),
    ] = None,
    out: OutOption = None,
    force: ForceOption = False,
) -> None:
    """An admission policy that enforces the tiers' `namespaces`.

    Exits with 1 if a tier has no taint by which to guard it.

    \b
    Example:
      poolfit render guard --policy policy.yaml --exempt-namespace 'gke-managed-*' | kubectl apply -f -
    """
    _check_namespace(namespace)
    for pattern in exempt or ():
        try:
            check_namespace_pattern(pattern)
        except ValueError as error:
            fail(f"--exempt-namespace {error}")
    rendered = render_guard(policy_from(policy), [namespace, *(exempt or ())])
    deliver(rendered.text, out, force, rendered.notes, rendered.findings)


def _check_namespace(name: str) -> None:
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", name):
        fail(f"--namespace {quoted(name)} is not the name of a namespace: use a-z, 0-9 and '-'")


def _origin(policy: Path | None) -> str:
    return name_of(policy) if policy else "the default policy (name yours with --policy)"
