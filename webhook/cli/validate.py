from pathlib import Path
from typing import Annotated

import typer

from webhook.cli.common import FINDINGS, PolicyOption, fail, note
from webhook.cli.policy_file import policy_from
from webhook.documents.text import name_of
from webhook.engine.basics.wording import counted
from webhook.engine.tiers.policy import Policy
from webhook.policy.faults import PolicyError
from webhook.policy.warnings import warnings_on


def validate(
    files: Annotated[list[Path] | None, typer.Argument(metavar="FILE", help="- is standard input.")] = None,
    policy: PolicyOption = None,
) -> None:
    """Check a policy, and list all of its faults.

    \b
    Example:
      poolfit validate tiers/gke-tenants.yaml
    """
    paths = files or ([policy] if policy else fail("name the policy to check: poolfit validate FILE"))
    valid = True
    for path in paths:
        try:
            loaded = policy_from(path).policy
            print(f"{name_of(path)}: valid; {_summary(loaded)}")
            for warning in warnings_on(loaded):
                note(f"{name_of(path)}: warning: {warning}")
        except PolicyError as error:
            note(str(error))
            valid = False
    if not valid:
        raise typer.Exit(FINDINGS)


def _summary(policy: Policy) -> str:
    types = len(policy.machines.catalog.types) if policy.machines else 0
    counts = (
        counted(len(policy.tiers), "tier"),
        counted(len(policy.rules.rules), "rule"),
        counted(types, "machine type"),
    )
    return f"{', '.join(counts)}; mode {policy.mode}; hash {policy.digest}"
