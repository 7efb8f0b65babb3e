"""Reads files of any kind, and a live cluster, into one inventory."""

import re
from collections.abc import Sequence
from pathlib import PurePath

from webhook.cluster.api import Api
from webhook.cluster.resources import NAMESPACES
from webhook.commands.plan.collector import Collector
from webhook.commands.plan.inventory import Inventory
from webhook.commands.plan.pod_table import PodTable
from webhook.commands.plan.progress import SILENT, Progress
from webhook.documents.folders import DOCUMENTS, Inputs
from webhook.documents.objects import Found, read_objects
from webhook.documents.text import Source
from webhook.engine.basics.wording import shorten

_TABLES = (".csv", ".tsv")
_CONTENT = re.compile(r"^[ \t]*[^#\s]", re.MULTILINE)
_OBJECTS = re.compile(r"""\A\s*(\[\s*)?(\{|\])|^---\s*$|^[ -]*["']?(apiVersion|kind)["']?:""", re.MULTILINE)


def read_inventory(
    files: Sequence[str],
    api: Api | None = None,
    namespace: str = "default",
    progress: Progress = SILENT,
    accelerators: Sequence[str] = (),
    label: str = "",
) -> Inventory:
    """The cluster comes first, so that the files can say what is about to change in it."""
    collector = Collector(namespace)
    if api:
        collector.cluster.read(api, required=[NAMESPACES])
        for item in progress.track(api.unfinished_pods(), "Listing pods"):
            collector.add(Found({**item, "kind": "Pod"}, api.host))
    inputs, objects = Inputs(files, _TABLES), 0
    for source in inputs:
        activity = f"Reading {shorten(PurePath(source.name).name, 30)}"
        if _is_table(source):
            table = PodTable(source, namespace, accelerators, label)
            rows = list(progress.track(table, activity, source.text.count("\n")))
            objects += len(rows)
            collector.groups += rows
            collector.notes += table.notes()
            for workload, name in table.pod_names:
                collector.pod_names[workload].append(name)
        else:
            for found in progress.track(read_objects(source), activity):
                objects += 1
                collector.add(found)
    if files and not objects:
        raise inputs.nothing_in_them()
    collector.notes += inputs.notes()
    return collector.inventory()


def _is_table(source: Source) -> bool:
    suffix = PurePath(source.name).suffix.lower()
    if suffix in DOCUMENTS or not _CONTENT.search(source.text):
        return False
    return suffix in _TABLES or not _OBJECTS.search(source.text)
