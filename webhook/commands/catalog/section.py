"""Filters a catalog, and writes what is left as a policy."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from webhook.commands.catalog.aws import has_sev_snp
from webhook.commands.catalog.entry import OTHER_ACCELERATOR, Offer, kubernetes_arch
from webhook.commands.catalog.peer_pods import Allowed
from webhook.commands.generated import Generated
from webhook.documents.text import InputError
from webhook.documents.yaml_writer import comment, inline
from webhook.engine.basics.globs import Globs
from webhook.engine.basics.wording import counted, few_suggestions, listed, quoted, suggestion
from webhook.engine.nodes.arm import AMD64
from webhook.engine.quantity import MIB
from webhook.engine.tiers.machine_types import Catalog, MachineType, VmSize
from webhook.policy.load import MAX_BYTES

_NO_SEV_SNP = "no SEV-SNP, which the ConfigMap asks for by not setting DISABLECVM"
_MODEST = VmSize(vcpus=2, memory_mib=2048)  # The very smallest types are a poor home for a pod of unknown size.


@dataclass(frozen=True)
class Wanted:
    match: Sequence[str] = ()
    exclude: Sequence[str] = ()
    archs: Sequence[str] = ()
    allowed: Allowed | None = None
    default: str | None = None


def machines_section(origin: str, entries: list[Offer], wanted: Wanted) -> Generated:
    notes: list[str] = []
    matching = wanted_entries(origin, entries, wanted, notes)
    if wanted.allowed and wanted.allowed.needs_sev_snp:
        matching = [entry if has_sev_snp(entry) else replace(entry, unusable=_NO_SEV_SNP) for entry in matching]
    kept = [entry for entry in matching if not entry.unusable]
    reasons = dict.fromkeys(entry.unusable for entry in matching if entry.unusable)
    notes += [f"Left out {_named(e for e in matching if e.unusable == reason)}: {reason}." for reason in reasons]
    if not kept:
        raise InputError(f"{origin}: no usable machine type is left. {' '.join(notes)}")
    if others := [entry for entry in kept if entry.caveat == OTHER_ACCELERATOR]:
        notes.append(f"With {OTHER_ACCELERATOR}: {_named(others)}. Unless your pods can use those, --exclude them.")
    if not wanted.allowed and (plain := [entry for entry in kept if entry.sev_snp is False]):
        notes.append(f"Without SEV-SNP, and so only for peer pods with DISABLECVM set: {_named(plain)}.")
    kept.sort(key=lambda e: (e.machine.arch, e.machine.gpus, e.machine.memory_mib, e.machine.vcpus, e.machine.name))
    default = _default(origin, kept, wanted, notes)
    lines = [
        "",  # The text may be appended to a policy that ends without a newline.
        comment(f"Made by `poolfit catalog import`: {counted(len(kept), 'machine type')}."),
        "machines:",
        *([f"  default: {inline(default)}"] if default else []),
        "  types:",
        *(f"    - {inline(_fields(e.machine))}{f' {comment(e.caveat)}' if e.caveat else ''}" for e in kept),
    ]
    text = "\n".join(lines) + "\n"
    if len(text) > MAX_BYTES:
        raise InputError(f"{origin}: {len(kept):,} types are more than a policy's {MAX_BYTES // MIB}MiB; use --match")
    return Generated(text, notes, _missing(origin, entries, wanted))


def wanted_entries(origin: str, entries: list[Offer], wanted: Wanted, notes: list[str]) -> list[Offer]:
    """Applies one filter at a time, so that the error can name the one that left nothing."""
    match, exclude = (Globs(pattern.lower() for pattern in patterns) for patterns in (wanted.match, wanted.exclude))
    archs = set(map(kubernetes_arch, wanted.archs))
    kept = entries
    if wanted.allowed and not (kept := [e for e in kept if e.machine.name in wanted.allowed.names]):
        raise InputError(
            f"{origin}: it has none of the types that the ConfigMap allows: {listed(wanted.allowed.names)}"
        )
    before, hint = kept, "a pattern covers the whole name, with * for any text"
    if wanted.match and not (kept := [e for e in kept if e.machine.name.lower() in match]):
        raise InputError(f"{origin}: --match {listed(wanted.match)} fits none of {_named(before)}; {hint}")
    if not (kept := [e for e in kept if e.machine.name.lower() not in exclude]):
        raise InputError(f"{origin}: --exclude {listed(wanted.exclude)} leaves no machine type")
    for flag, patterns in (("--match", wanted.match), ("--exclude", wanted.exclude)):
        for pattern in patterns:
            fitting = Globs([pattern.lower()])
            if not any(entry.machine.name.lower() in fitting for entry in entries):
                notes.append(f"warning: {origin}: {flag} {quoted(pattern)} fits no type; {hint}")
    present = sorted({entry.machine.arch for entry in kept})
    if archs and not (kept := [e for e in kept if e.machine.arch in archs]):
        raise InputError(f"{origin}: --arch {listed(wanted.archs)} leaves no machine type; they are {listed(present)}")
    return kept


@few_suggestions()
def _missing(origin: str, entries: list[Offer], wanted: Wanted) -> list[str]:
    names = {entry.machine.name for entry in entries}
    missing = [name for name in wanted.allowed.names if name not in names] if wanted.allowed else []
    return [
        f"The ConfigMap has spaces around {quoted(name.strip())}, which the adaptor keeps, and so it refuses that type"
        if name != name.strip()
        else f"The ConfigMap allows {quoted(name)}, which {origin} lacks{suggestion(name, names)}"
        for name in missing
    ]


def _default(origin: str, entries: list[Offer], wanted: Wanted, notes: list[str]) -> str | None:
    machines = {entry.machine.name: entry.machine for entry in entries}
    if wanted.default is not None:
        if wanted.default not in machines:
            hint = suggestion(wanted.default, machines)
            raise InputError(f"{origin}: --default {quoted(wanted.default)} is not among the imported types{hint}")
        return wanted.default
    if wanted.allowed and (theirs := wanted.allowed.default):
        if theirs in machines:
            return theirs
        notes.append(f"The ConfigMap's default, {quoted(theirs)}, is not among the imported types.")
    archs = sorted({machine.arch for machine in machines.values()}, key=lambda arch: (arch != AMD64, arch))
    if len(archs) == 1:
        return None
    modest = Catalog(entry.machine for entry in entries if not entry.caveat).best(_MODEST, archs[0])
    name = (modest or next(machine for machine in machines.values() if machine.arch == archs[0])).name
    notes.append(f"Several architectures ({listed(archs)}) need a default: it is {name}, unless you give --default.")
    return name


def _fields(machine: MachineType) -> dict[str, object]:
    gib, rest = divmod(machine.memory_mib, 1024)
    fields: dict[str, object] = {
        "name": machine.name,
        "vcpus": machine.vcpus,
        "memory": f"{machine.memory_mib}Mi" if rest else f"{gib}Gi",
    }
    if machine.gpus:
        fields["gpus"] = machine.gpus if machine.gpus % 1 else int(machine.gpus)
    fields["arch"] = machine.arch
    return fields if machine.price is None else {**fields, "price": machine.price}


def _named(entries: Iterable[Offer]) -> str:
    return listed([entry.machine.name for entry in entries], 3)
