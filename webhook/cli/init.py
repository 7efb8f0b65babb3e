from contextlib import closing
from typing import Annotated

import typer

from webhook.cli.common import ContextOption, ForceOption, KubeconfigOption, UnusedPolicyOption, fail
from webhook.cli.output import OutOption, deliver
from webhook.cluster.api import Api
from webhook.cluster.resources import DAEMONSETS, PODS
from webhook.commands.init.pools import find_pools
from webhook.commands.init.spot import find_offer
from webhook.commands.init.spot_text import notes_on, spot_policy_text
from webhook.commands.init.survey import SAVE_COMMAND, from_cluster, from_file
from webhook.commands.init.text import in_no_tier, policy_text
from webhook.documents.text import read_source
from webhook.engine.basics.wording import listed, quoted
from webhook.engine.nodes.label_syntax import check_label_key


def init(
    file: Annotated[
        str | None,
        typer.Argument(metavar="FILE", help="Saved nodes and DaemonSets; - is standard input. Default: the cluster."),
    ] = None,
    by: Annotated[
        str | None,
        typer.Option(metavar="LABEL", help="The label that names a node's pool. Default: GKE, EKS, AKS, Karpenter."),
    ] = None,
    spot: Annotated[
        bool, typer.Option("--spot", help="Write the policy that runs workloads on spot, with a floor.")
    ] = False,
    spare_pool: Annotated[
        bool, typer.Option("--spare-pool", help="With --spot: the tainted pool for batch work exists, at zero nodes.")
    ] = False,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
    out: OutOption = None,
    force: ForceOption = False,
    policy: UnusedPolicyOption = None,
) -> None:
    """Print a starter policy, with a tier for each node pool.

    \b
    Examples:
      poolfit init --out policy.yaml
      poolfit init --spot --out policy.yaml
      kubectl get nodes,daemonsets -A -o json | poolfit init - --by example.com/pool
    """
    if spare_pool and not spot:
        fail("--spare-pool goes with --spot")
    if by is not None:
        try:
            check_label_key(by)
        except ValueError as error:
            fail(f"--by takes the key of a label: {error}")
    if file is not None:
        survey = from_file(read_source(file))
    else:
        with closing(Api(kubeconfig, context)) as api:
            survey = from_cluster(api)
    pools, unpooled = find_pools(survey, by)
    offer = find_offer(survey, pools, has_spare=spare_pool) if spot else None
    notes = notes_on(offer) if offer else []
    notes += [f"{'pool' if offer else 'tier'} {pool.name}: {remark}" for pool in pools for remark in pool.remarks]
    if unpooled:
        notes.append(in_no_tier(unpooled))
    if kinds := [quoted(kind) for kind in survey.other_kinds]:
        notes.append(f"{survey.origin}: only nodes and what takes room on them are read, not the kind {listed(kinds)}")
    if file is not None and not survey.objects[DAEMONSETS]:
        notes.append(f"{survey.origin} has no DaemonSet, so nothing is reserved for them; save `{SAVE_COMMAND}`")
    elif file is not None and not survey.objects[PODS]:
        notes.append(f"{survey.origin} has no Pod, so nothing is reserved for static pods; save `{SAVE_COMMAND}`")
    text = spot_policy_text(offer) if offer else policy_text(survey, pools, unpooled)
    deliver(text, out, force, notes + survey.objects.notes())
