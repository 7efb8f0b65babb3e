import json
import logging
import signal
import sys
from contextlib import closing, suppress
from typing import Annotated, Literal

import typer
from rich import progress
from rich.console import Console
from rich.table import Column

from webhook.cli.common import FINDINGS, ContextOption, InstalledPolicyOption, KubeconfigOption, fail, note
from webhook.cli.policy_file import policy_from
from webhook.cluster import informer
from webhook.cluster.api import Api
from webhook.cluster.installation import Installation
from webhook.commands.move.apply import Application, WebhookError, check_webhook
from webhook.commands.move.listing import Listing, Selection, list_moves, take_census
from webhook.commands.move.report import as_json, as_text
from webhook.engine.basics.wording import printable, quoted, suggestion
from webhook.fleet.move.census import Census
from webhook.fleet.move.mover import Pace
from webhook.policy.values import parse_duration


def move(
    policy: InstalledPolicyOption = None,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
    namespace: Annotated[str | None, typer.Option("--namespace", "-n", help="Only its pods. Default: all.")] = None,
    source: Annotated[
        str | None,
        typer.Option("--from", metavar="LABEL=VALUE", help="Only pods on these nodes; names all that would be left."),
    ] = None,
    apply: Annotated[bool, typer.Option("--apply", help="Move them. Without this, nothing is changed.")] = False,
    at_once: Annotated[int, typer.Option(min=1, max=100, help="How many workloads may move a pod at a time.")] = 1,
    include_single: Annotated[
        bool, typer.Option("--include-single", help="Move a workload's only replica too.")
    ] = False,
    wait: Annotated[str, typer.Option(help="How long to wait for a node, or for a replacement to be ready.")] = "5m",
    output: Annotated[Literal["text", "json"], typer.Option("--output", "-o")] = "text",
) -> None:
    """List the running pods that are not where the policy would put them, and with --apply move them.

    With --apply it exits with 1 if a listed pod was not moved, or if a pod is left on the nodes of --from.

    \b
    Examples:
      poolfit move
      poolfit move --from pool=blue --apply --at-once 5
    """
    if source is not None and "=" not in source[1:]:
        fail(f"--from takes LABEL=VALUE, not {quoted(source)}")
    try:
        pace = Pace(at_once, patience=parse_duration(wait), include_single=include_single, rehearses=True)
    except ValueError as error:
        fail(f"--wait: {error}")
    key, _, value = (source or "").partition("=")
    selection = Selection(namespace, (key, value) if source else None, include_single)
    given = policy_from(policy) if policy else None
    with closing(Api(kubeconfig, context)) as api:
        installation = Installation.found_in(api)
        if (loaded := given or installation.policy(api)) is None:
            fail(
                f"there is no ConfigMap {installation.namespace}/{installation.config_map}; give a policy with --policy"
            )
        census, notes = take_census(api, installation, loaded.policy)
        _check(selection, census)
        listing = list_moves(census, selection, notes)
        if apply and listing.to_move:
            try:
                check_webhook(api, installation, loaded.policy, listing.to_move[0].workload.namespace)
            except WebhookError as error:
                fail(f"nothing was moved: {error}")
            _apply(Application(api, installation, census, listing), listing, pace)
    for line in listing.notes:
        note(printable(line))
    if output == "json":
        print(json.dumps(as_json(listing, applied=apply), indent=2))
    else:
        Console(soft_wrap=True, highlight=False).print(*as_text(listing, applied=apply), sep="\n")
    if apply and not all(entry.moved for entry in (listing.entries if source else listing.to_move)):
        raise typer.Exit(FINDINGS)


def _check(selection: Selection, census: Census) -> None:
    """A typo must not read as "no pod is left", on which someone would delete a pool."""
    namespaces = census.snapshot.namespaces
    if selection.namespace is not None and selection.namespace not in namespaces:
        fail(f"there is no namespace {quoted(selection.namespace)}{suggestion(selection.namespace, namespaces)}")
    if selection.node_label:
        labels = {"=".join(pair) for node in census.nodes.values() for pair in node.labels.items()}
        if (wanted := "=".join(selection.node_label)) not in labels:
            fail(f"--from: no node has the label {quoted(wanted)}{suggestion(wanted, sorted(labels))}")


def _apply(application: Application, listing: Listing, pace: Pace) -> None:
    with suppress(ValueError):  # Only the main thread may handle signals.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    # The display and the report already say what cannot be followed.
    logging.getLogger(informer.__name__).addFilter(quiet := lambda _: False)
    text = progress.TextColumn("{task.description}", markup=False, table_column=Column(ratio=1, no_wrap=True))
    with progress.Progress(
        progress.BarColumn(10),
        progress.MofNCompleteColumn(),
        text,
        console=Console(stderr=True),
        expand=True,
        transient=True,
        disable=not sys.stderr.isatty(),
    ) as bar:
        task, said = bar.add_task("", total=len(listing.to_move)), set()

        def show(activity: str) -> None:
            done, total = sum(entry.moved is not None for entry in listing.to_move), len(listing.to_move)
            bar.update(task, completed=done, total=total, description=printable(activity))
            if bar.disable and (line := f"{done} of {total}: {printable(activity)}") not in said:
                said.add(line)
                note(line)

        try:
            application.run(pace, show)
        except KeyboardInterrupt:
            listing.notes.append("Interrupted. Run it again to go on.")
        finally:
            logging.getLogger(informer.__name__).removeFilter(quiet)
