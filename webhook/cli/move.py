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

from webhook.cli.common import FINDINGS, ContextOption, InstalledPolicyOption, KubeconfigOption, fail, note, repeatable
from webhook.cli.policy_file import policy_from
from webhook.cluster import informer
from webhook.cluster.api import Api
from webhook.cluster.installation import Installation
from webhook.cluster.objects import Objects
from webhook.cluster.replicas import read_replicas
from webhook.cluster.resources import NAMESPACES, NODES
from webhook.commands.move.apply import Application
from webhook.commands.move.listing import Listing, Selection, list_moves
from webhook.commands.move.report import as_json, as_text
from webhook.engine.basics.durations import parse_duration
from webhook.engine.basics.wording import printable, quoted, suggestion
from webhook.engine.snapshot.snapshot import PAUSED, is_paused
from webhook.fleet.census import Census
from webhook.fleet.move.journal import Journal
from webhook.fleet.move.prospect import Consent
from webhook.fleet.move.starter import MoveOptions


def move(
    policy: InstalledPolicyOption = None,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
    namespace: Annotated[str | None, typer.Option("--namespace", "-n", help="Only its pods. Default: all.")] = None,
    source: Annotated[
        list[str] | None, repeatable("--from", "LABEL=VALUE", "Only pods on these nodes; names all that would be left")
    ] = None,
    apply: Annotated[bool, typer.Option("--apply", help="Move them. Without this, nothing is changed.")] = False,
    at_once: Annotated[int, typer.Option(min=1, max=100, help="How many workloads may move a pod at a time.")] = 1,
    include_single: Annotated[
        bool, typer.Option("--include-single", help="Move a workload's only replica too.")
    ] = False,
    delete_local_data: Annotated[
        bool,
        typer.Option("--delete-local-data", help="Also move a StatefulSet's pods whose data is deleted with them."),
    ] = False,
    settle: Annotated[str, typer.Option(help="How long a workload's first replacement must stay ready.")] = "30s",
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
    consent = Consent(include_single, delete_local_data)
    options = MoveOptions(at_once, _seconds("--settle", settle), 0, _seconds("--wait", wait), 1, consent)
    selection = Selection(namespace, [_label(each) for each in dict.fromkeys(source or ())], consent)
    given = policy_from(policy) if policy else None
    with closing(Api(kubeconfig, context)) as api:
        installation = Installation.found_in(api)
        if (loaded := given or installation.policy(api)) is None:
            fail(
                f"there is no ConfigMap {installation.namespace}/{installation.config_map}; give a policy with --policy"
            )
        objects = Objects()
        objects.read(api, required=(NAMESPACES, NODES))
        # Room depends on every namespace's pods, so all are read whatever is selected.
        census = Census.taken(api, objects, objects.snapshot(installation), loaded.policy)
        _check(selection, census)
        listing = list_moves(api, census, selection, objects.notes())
        has_leftovers = apply and _has_leftovers(Journal(api, installation), census)
        if apply and listing.to_move and not has_leftovers:
            _check_may_move(api, installation, census)
        if apply and (has_leftovers or listing.to_move or listing.slotted):
            _apply(Application(api, installation, census, listing, options), listing)
    for line in dict.fromkeys(listing.notes):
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
    labels = {"=".join(pair) for node in census.nodes.values() for pair in node.labels.items()}
    for wanted in map("=".join, selection.node_labels):
        if wanted not in labels:
            fail(f"--from: no node has the label {quoted(wanted)}{suggestion(wanted, sorted(labels))}")


def _has_leftovers(journal: Journal, census: Census) -> bool:
    journal.read()
    released = (pod.template.is_released and not pod.is_stopping for pods in census.workloads.values() for pod in pods)
    return bool(journal.record.moves) or any(released)


def _check_may_move(api: Api, installation: Installation, census: Census) -> None:
    if is_paused(census.snapshot.namespaces.get(installation.namespace)):
        fail(f"nothing was moved: namespace {installation.namespace} has the annotation {PAUSED}")
    if disagreement := read_replicas(api, installation).disagreement(census.policy.digest):
        fail(f"nothing was moved: {disagreement}; `poolfit doctor` shows each replica")


def _seconds(flag: str, text: str) -> int:
    try:
        return parse_duration(text)
    except ValueError as error:
        fail(f"{flag}: {error}")


def _label(text: str) -> tuple[str, str]:
    key, sign, value = text.partition("=")
    return (key, value) if key and sign else fail(f"--from takes LABEL=VALUE, not {quoted(text)}")


def _apply(application: Application, listing: Listing) -> None:
    # A shell has its background jobs ignore SIGINT, and moves must be undone there too. Under nohup the run goes on.
    hangup = [each for each in signal.Signals if each.name == "SIGHUP" and signal.getsignal(each) != signal.SIG_IGN]
    for number in (signal.SIGINT, signal.SIGTERM, *hangup):
        with suppress(ValueError):  # Only the main thread may handle signals.
            signal.signal(number, signal.default_int_handler)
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
            application.run(show)
        except KeyboardInterrupt:
            listing.notes.append("Interrupted. Run it again to go on.")
        finally:
            logging.getLogger(informer.__name__).removeFilter(quiet)
