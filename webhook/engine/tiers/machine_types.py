"""The VM types that peer pods may run on, and the best one for a need."""

from collections.abc import Iterable

from msgspec import Struct

from webhook.engine.basics.bit_sets import Thresholds, first, mask_of
from webhook.engine.basics.wording import counted
from webhook.engine.quantity import MEMORY, MIB, format_amount

VM = "kata.peerpods.io/vm"


class VmSize(Struct, frozen=True, omit_defaults=True, rename={"memory_mib": "memoryMiB"}):
    vcpus: int = 0
    memory_mib: int = 0
    gpus: int = 0

    def __bool__(self) -> bool:
        return bool(self.vcpus or self.memory_mib or self.gpus)

    def __add__(self, other: "VmSize") -> "VmSize":
        return VmSize(self.vcpus + other.vcpus, self.memory_mib + other.memory_mib, self.gpus + other.gpus)

    def at_least(self, other: "VmSize") -> "VmSize":
        return VmSize(max(self.vcpus, other.vcpus), max(self.memory_mib, other.memory_mib), max(self.gpus, other.gpus))

    def __str__(self) -> str:
        return _describe(self.vcpus, self.memory_mib, self.gpus)


class MachineType(Struct, frozen=True):
    name: str
    vcpus: int
    memory_mib: int
    gpus: float = 0
    """Below 1 for a slice of a GPU. Such a type is never chosen: it is too little for one GPU, and wasted on none."""
    arch: str = "amd64"
    price: float | None = None

    def holds(self, need: VmSize) -> bool:
        return self.vcpus >= need.vcpus and self.memory_mib >= need.memory_mib and self.gpus >= need.gpus

    def __str__(self) -> str:
        return f"{self.name} ({_describe(self.vcpus, self.memory_mib, self.gpus)})"


class Catalog:
    def __init__(self, types: Iterable[MachineType], *, cheapest: bool = False) -> None:
        order = sorted(types, key=lambda t: ((t.price or 0) if cheapest else 0, t.gpus, t.memory_mib, t.vcpus, t.name))
        self.types = {machine.name: machine for machine in order}
        self._order = order
        self._vcpus = Thresholds(machine.vcpus for machine in order)
        self._memory = Thresholds(machine.memory_mib for machine in order)
        self._gpus = Thresholds(machine.gpus for machine in order)
        self._plain = mask_of(not machine.gpus for machine in order)
        self.archs = {machine.arch for machine in order}
        self._by_arch = {arch: mask_of(m.arch == arch for m in order) for arch in self.archs}

    def best(self, need: VmSize, arch: str) -> MachineType | None:
        fitting = (
            self._by_arch.get(arch, 0)
            & (self._gpus.at_least(need.gpus) if need.gpus else self._plain)
            & self._memory.at_least(need.memory_mib)
            & self._vcpus.at_least(need.vcpus)
        )
        return self._order[first(fitting)] if fitting else None


class Machines(Struct, frozen=True):
    """The policy's `machines` section."""

    runtime_classes: frozenset[str]
    catalog: Catalog
    arch: str
    """The architecture for pods that select none."""
    default: MachineType | None = None
    tier: str | None = None
    deny: bool = True
    overhead: VmSize = VmSize()
    resource: str = VM
    """The extended resource that the peer-pods webhook gives a pod in place of its requests."""


def _describe(vcpus: int, memory_mib: int, gpus: float) -> str:
    amounts = [
        counted(vcpus, "vCPU") if vcpus else "",
        format_amount(MEMORY, memory_mib * MIB) if memory_mib else "",
        counted(gpus, "GPU") if gpus else "",
    ]
    return ", ".join(filter(None, amounts)) or "no stated size"
