import json
from contextlib import closing
from pathlib import Path
from typing import Annotated, Literal

import typer
from rich.console import Console

from webhook.cli.common import FINDINGS, ContextOption, KubeconfigOption, fail
from webhook.cli.policy_file import policy_from
from webhook.cluster.api import Api
from webhook.cluster.installation import Installation
from webhook.commands.why.inquiry import Inquirer
from webhook.commands.why.report import as_json, as_text
from webhook.commands.why.subject import find_subject
from webhook.engine.basics.wording import quoted
from webhook.engine.nodes.label_syntax import is_label_name

Format = Literal["text", "json"]


def why(
    target: Annotated[str, typer.Argument(metavar="POD", help="A pod, or a workload as in deployment/NAME.")],
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", help="The pod's. Default: that of the context.")
    ] = None,
    # POOLFIT_POLICY is ignored here, since the question is about the policy that is in the cluster.
    policy: Annotated[Path | None, typer.Option(metavar="FILE", help="Judge by this, not by the cluster's.")] = None,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
    output: Annotated[Format, typer.Option("--output", "-o")] = "text",
) -> None:
    """Tell why a pod is where it is, or what keeps it waiting. Exits with 1 if it has no node.

    \b
    Examples:
      poolfit why web-5d9c7b-x2k4q -n shop
      poolfit why deployment/web -n shop
    """
    if namespace is not None and not is_label_name(namespace):
        fail(f"{quoted(namespace)} is no name of a namespace")
    given = policy_from(policy).policy if policy else None
    with closing(Api(kubeconfig, context)) as api:
        subject = find_subject(api, namespace or api.namespace, target)
        inquiry = Inquirer(api, subject, Installation.found_in(api), given).inquire()
    if output == "json":
        print(json.dumps(as_json(inquiry), indent=2))
    else:
        Console(soft_wrap=True, highlight=False).print(*as_text(inquiry), sep="\n")
    if inquiry.is_stuck:
        raise typer.Exit(FINDINGS)
