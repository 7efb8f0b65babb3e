"""Compiles `machines` into engine values."""

from webhook.engine.basics.wording import listed, quoted, suggestion
from webhook.engine.quantity import CPU, MEMORY, MIB, divide_up
from webhook.engine.tiers.machine_types import Catalog, Machines, MachineType, VmSize
from webhook.engine.tiers.tier import AUTO
from webhook.policy.compile_tiers import names_nothing
from webhook.policy.faults import Fault
from webhook.policy.schema import MachineTypeSection, OverheadSection, PolicyFile
from webhook.policy.values import parse_amount

# Maps vendors' names of architectures to those of the label kubernetes.io/arch, which are the ones that pods select.
KUBERNETES_ARCH = {"x86_64": "amd64", "x86-64": "amd64", "x64": "amd64", "aarch64": "arm64"}


def compile_machines(file: PolicyFile, faults: list[Fault]) -> Machines | None:
    section = file.machines
    if section is None or not section.model_fields_set:
        return None
    if not section.types:
        faults.append(Fault(("machines", "types"), "there are none, so no peer pod could start"))
    types: dict[str, MachineType] = {}
    for index, entry in enumerate(section.types):
        at = ("machines", "types", index)
        if entry.name in types:
            faults.append(Fault((*at, "name"), f"{entry.name} is listed twice"))
        if section.strategy == "cheapest" and entry.price is None:
            faults.append(Fault((*at, "price"), f"{entry.name} has none, and strategy: cheapest needs every price"))
        arch = KUBERNETES_ARCH.get(entry.arch.lower(), entry.arch.lower())
        if arch != entry.arch:
            faults.append(Fault((*at, "arch"), f"Kubernetes calls this architecture {arch}"))
        try:
            memory_mib = _memory_mib(entry)
        except ValueError as error:
            faults.append(Fault((*at, "memory"), str(error)))
            memory_mib = 0
        types[entry.name] = MachineType(entry.name, entry.vcpus, memory_mib, entry.gpus, arch, entry.price)

    default = types.get(section.default or "")
    archs = sorted({machine.arch for machine in types.values()})
    if section.default and default is None:
        message = f"{quoted(section.default)} is not among the types{suggestion(section.default, types)}"
        faults.append(Fault(("machines", "default"), message))
    elif default is None and len(archs) > 1:
        message = f"missing: the types are {listed(archs)}, and the default's is for pods that select no architecture"
        faults.append(Fault(("machines", "default"), message))
    if section.tier and section.tier not in file.tiers:
        message = "peer pods bypass auto: name a tier" if section.tier == AUTO else ""
        faults.append(Fault(("machines", "tier"), message or names_nothing(section.tier, file.tiers)))
    return Machines(
        runtime_classes=frozenset(section.runtime_classes),
        catalog=Catalog(types.values(), cheapest=section.strategy == "cheapest"),
        arch=default.arch if default else next(iter(archs), ""),
        default=default,
        tier=section.tier,
        deny=section.on_unplaceable == "deny",
        overhead=_overhead(section.overhead or OverheadSection(), faults),
        resource=section.resource_name,
    )


def _overhead(section: OverheadSection, faults: list[Fault]) -> VmSize:
    amounts = {CPU: 0, MEMORY: 0}
    for resource, text in section.model_dump(exclude_none=True).items():
        try:
            amounts[resource] = parse_amount(resource, text)
        except ValueError as error:
            faults.append(Fault(("machines", "overhead", resource), str(error)))
    return VmSize(divide_up(amounts[CPU], 1000), divide_up(amounts[MEMORY], MIB))


def _memory_mib(entry: MachineTypeSection) -> int:
    memory_mib = parse_amount(MEMORY, entry.memory) // MIB
    if not memory_mib:
        raise ValueError(f"{quoted(entry.memory)} is less than 1Mi")
    return memory_mib
