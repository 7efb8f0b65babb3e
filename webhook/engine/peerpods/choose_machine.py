"""Chooses the VM type of a Kata peer pod."""

from collections.abc import Collection, Sequence

from msgspec import Struct
from msgspec.structs import replace

from webhook.engine.basics.reasons import Reason
from webhook.engine.basics.wording import listed, quoted
from webhook.engine.nodes.node_kind import ARCH
from webhook.engine.nodes.selectors import AnyOf, unmet
from webhook.engine.peerpods.vm_size import HYPERVISOR, Moved, RefusedError, vm_size_of
from webhook.engine.pod import Pod
from webhook.engine.tiers.machine_types import Machines, MachineType, VmSize

MACHINE_TYPE = HYPERVISOR + "machine_type"


class MachineChoice(Struct, frozen=True):
    reason: Reason
    message: str
    need: VmSize = VmSize()
    """The size that the pod needs, without the policy's overhead."""
    machine: MachineType | None = None
    unplaceable: bool = False
    warnings: tuple[str, ...] = ()
    moved: Moved | None = None


def choose_machine(
    pod: Pod, machines: Machines, archs: Sequence[str], earlier: VmSize, before: Moved | None
) -> MachineChoice:
    """`archs` are those of the worker node. `earlier` and `before` come from the last pass: a machine never shrinks."""
    try:
        need, moved = vm_size_of(pod, earlier, before, machines.resource)
    except RefusedError as error:
        return MachineChoice(Reason.MACHINE_BAD_VALUE, str(error), earlier, unplaceable=True)
    own = pod.annotations.get(MACHINE_TYPE)  # An empty annotation counts as absent.
    return replace(_own(own, need, archs, machines) if own else _best(need, archs, machines), moved=moved)


def worker_archs(machines: Machines, wanted: Sequence[AnyOf], of_tier: Collection[str]) -> list[str]:
    """Returns the types' architectures that the worker can have, the default first. A sole one is always returned."""
    if len(machines.catalog.archs) == 1:
        return [machines.arch]
    return [
        arch
        for arch in sorted(machines.catalog.archs, key=lambda arch: (arch != machines.arch, arch))
        if (arch in of_tier or not of_tier) and unmet(wanted, {ARCH: frozenset((arch,))}, lambda _: True) is None
    ]


def _best(need: VmSize, archs: Sequence[str], machines: Machines) -> MachineChoice:
    if not archs:
        known = listed(sorted(machines.catalog.archs))
        message = f"the pod or its tier rules out every architecture of the policy's machine types: {known}"
        return MachineChoice(Reason.MACHINE_NO_FIT, message, need, unplaceable=True)
    arch, default = archs[0], machines.default
    if not need and arch == machines.arch:
        name = f"the default machine type, {default}" if default else "no machine type, as the policy has no default"
        return MachineChoice(Reason.MACHINE_DEFAULT, f"the pod states no size and gets {name}", need, default)
    machine, whole = None, need + machines.overhead if need else need
    if not need and default:  # The default is of another architecture, so find a type of its size.
        machine = machines.catalog.best(VmSize(default.vcpus, default.memory_mib), arch)
    machine = machine or machines.catalog.best(whole, arch)
    included = ", overhead included" if whole != need else ""
    if machine is None:
        return MachineChoice(Reason.MACHINE_NO_FIT, _no_fit(whole, included, arch, machines), need, unplaceable=True)
    return MachineChoice(
        Reason.MACHINE_FIT, f"machine type {machine} is the best fit for {whole}{included}", need, machine
    )


def _own(name: str, need: VmSize, archs: Sequence[str], machines: Machines) -> MachineChoice:
    machine = machines.catalog.types.get(name)
    if machine is None:
        message = f"machine_type {quoted(name)} is not allowed; remove it or use: {listed(machines.catalog.types)}"
        return MachineChoice(Reason.MACHINE_UNKNOWN, message, need, unplaceable=True)
    warnings = []
    if need and not machine.holds(need + machines.overhead):
        warnings.append(f"machine_type {machine} is smaller than the pod, which needs {need + machines.overhead}")
    if machine.arch not in archs:
        warnings.append(f"machine_type {machine.name} is {machine.arch}, which the pod or its tier rules out")
    return MachineChoice(
        Reason.MACHINE_OWN, f"the pod names machine type {machine}", need, machine, False, (*warnings,)
    )


def _no_fit(need: VmSize, included: str, arch: str, machines: Machines) -> str:
    kind = "with GPUs" if need.gpus else "without GPUs"
    alike = [m for m in machines.catalog.types.values() if m.arch == arch and bool(m.gpus) == bool(need.gpus)]
    if not alike:
        return f"the pod needs {need}, and the policy has no {quoted(arch)} machine type {kind}"
    largest = max(alike, key=lambda machine: (machine.gpus, machine.memory_mib, machine.vcpus))
    return f"no {arch} machine type offers {need}{included}; the largest {kind} is {largest}"
