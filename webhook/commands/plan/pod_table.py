"""Pods out of a CSV of their sizes."""

import re
from collections.abc import Iterator, Sequence

from webhook.commands.plan.inventory import Group, Template
from webhook.commands.workloads import MOST_REPLICAS
from webhook.documents.table import Column, CsvTable, Row
from webhook.documents.text import Source
from webhook.engine.basics.globs import Globs
from webhook.engine.basics.wording import counted, listed, quoted
from webhook.engine.pod import Container, Metadata, Pod, PodSpec, Requirements
from webhook.engine.quantity import CPU, MEMORY, Quantity
from webhook.engine.steps.name_tier import TIER
from webhook.fleet.owners import WorkloadName
from webhook.policy.schema import ACCELERATORS
from webhook.policy.values import parse_amount

_GPU = "nvidia.com/gpu"
_STORAGE = "ephemeral-storage"
_ABSENT = ("", "<none>")  # kubectl's custom columns print <none> for a missing value.
_CPU_UNITS = {"cores": "", "core": "", "milli": "m", "millis": "m", "millicores": "m", "m": "m"}
_BYTE_UNITS = {"MiB": "Mi", "GiB": "Gi", "KiB": "Ki", "TiB": "Ti", "bytes": "", "Mi": "Mi", "Gi": "Gi", "Ki": "Ki"}
_SUFFIXES = {unit.lower(): suffix for unit, suffix in (_CPU_UNITS | _BYTE_UNITS).items() if len(unit) > 2}
_QUALIFIED = re.compile(r"[a-z0-9-]+(\.[a-z0-9-]+)+/[\w.-]+", re.IGNORECASE)


def _requested(*names: str) -> tuple[str, ...]:
    forms = ("{}", "{} request", "{} requests", "requests {}", "requested {}")
    return tuple(form.format(name) for name in names for form in forms)[1:]


_RESOURCES = (
    Column(CPU, _requested(CPU, "cpus", "vcpu", "vcpus", "cores"), required=True, units=_CPU_UNITS, numeric=True),
    Column(MEMORY, _requested(MEMORY, "mem", "ram"), required=True, units=_BYTE_UNITS, numeric=True),
    Column(_GPU, _requested(_GPU, "gpu", "gpus", "num gpu", "num gpus", "gpu count"), numeric=True),
    Column(_STORAGE, _requested(_STORAGE), units=_BYTE_UNITS, numeric=True),
)
_COLUMNS = (
    *_RESOURCES,
    Column("name", ("pod", "pod name")),
    Column("workload"),
    Column("namespace", ("ns",)),
    Column("replicas", ("count", "pods"), numeric=True),
    Column("tier", (TIER,)),
)


class PodTable:
    def __init__(
        self, source: Source, default_namespace: str, more_accelerators: Sequence[str] = (), label: str = ""
    ) -> None:
        """`label` is a pod label whose column counts even though its key has no domain."""
        self._name = source.name
        self._default_namespace = default_namespace
        others = CsvTable(source, _COLUMNS).unread
        qualified = {text.lower() for text in others if _QUALIFIED.fullmatch(text) or text.lower() == label}
        accelerators = sorted(filter(Globs([*ACCELERATORS, *more_accelerators]).__contains__, qualified))
        self._labels = sorted(qualified.difference(accelerators))
        self._unread = [text for text in others if text.lower() not in qualified]
        self._table = CsvTable(source, (*_COLUMNS, *map(Column, qualified)))
        resources = [c.name for c in _RESOURCES if c.name in self._table.positions] + accelerators
        self._quantities: dict[str, dict[str, Quantity]] = {name: dict.fromkeys(_ABSENT, 0) for name in resources}
        """For each resource, a cache from a cell's text to its quantity."""
        self.pod_names: list[tuple[WorkloadName, str]] = []
        """The rows that name both a pod and its workload."""
        self._blank: list[int] = []
        self._remarks: list[int] = []
        self._named_total: int | None = None

    def __iter__(self) -> Iterator[Group]:
        table = self._table
        pod_columns = [at for name, at in table.positions.items() if name not in ("name", "workload", "replicas")]
        templates: dict[tuple[str, ...], Template] = {}
        cpu, memory = table.positions[CPU], table.positions[MEMORY]
        for row in table:
            if " " in row.cells[0] and not any(row.cells[1:]):
                self._remarks.append(row.line)
                continue
            key = tuple([row.cells[at] for at in pod_columns])
            if (template := templates.get(key)) is None:
                template = templates[key] = self._template(row)
            if row.cells[cpu] in _ABSENT or row.cells[memory] in _ABSENT:
                self._blank.append(row.line)
            kind, name = "Workload", table.text(row, "workload")
            if not name:
                kind, name = "Pod", table.text(row, "name") or f"{self._name}:{row.line}"
            if name == "total":
                self._named_total = row.line
            workload = WorkloadName(kind, template.namespace, name)
            if kind != "Pod" and (pod_name := table.text(row, "name")):
                self.pod_names.append((workload, pod_name))
            yield Group(workload, template, self._replicas(row))

    def notes(self) -> Iterator[str]:
        """Yields what was assumed or skipped. Call it after the rows have been read."""
        yield from self._table.notes()
        if self._named_total:
            yield f"{self._name}:{self._named_total}: this row is counted as pods; if it is the totals, label it Total."
        if self._unread:
            yield f"{self._name}: columns not read: {listed(self._unread)}."
        if self._remarks:
            yield f"{self._name}: lines taken for remarks, not pods: {listed([*map(str, self._remarks)])}."
        if self._blank:
            rows = f"{counted(len(self._blank), 'row')}, first on line {self._blank[0]}"
            yield f"{self._name}: an empty CPU or memory cell counts as no request ({rows})."

    def _template(self, row: Row) -> Template:
        table = self._table
        requests: dict[str, Quantity] = {}
        for resource, known in self._quantities.items():
            if (text := table.text(row, resource)) not in known:
                amount = self._amount(row, resource)
                known[text] = f"{amount}m" if amount and resource == CPU else amount
            if known[text]:
                requests[resource] = known[text]
        cells = {TIER: table.text(row, "tier"), **{key: table.text(row, key) for key in self._labels}}
        labels = {key: value for key, value in cells.items() if value not in _ABSENT}
        pod = Pod(PodSpec([Container(Requirements(requests))]), Metadata(labels=labels) if labels else None)
        return Template(table.text(row, "namespace") or self._default_namespace, pod)

    def _amount(self, row: Row, resource: str) -> int:
        number, written = self._table.number(row, resource)
        unit = _SUFFIXES.get(written.lower(), written) if written else self._table.units.get(resource, "")
        try:
            return parse_amount(resource, f"{number:f}{unit}")
        except ValueError as error:
            unitless = resource in (CPU, MEMORY) and not written and resource not in self._table.units
            advice = f", or name the unit in the header, as in {'cpu_milli' if resource == CPU else 'memory_mib'}"
            raise self._table.error(row, f"{error}{advice if unitless else ''}", resource) from None

    def _replicas(self, row: Row) -> int:
        if not (text := self._table.text(row, "replicas")):
            return 1
        number, unit = self._table.number(row, "replicas")
        if unit or number > MOST_REPLICAS or number % 1:
            raise self._table.error(row, f"{quoted(text)} is not a number of pods", "replicas")
        return int(number)
