"""A record of `gcloud compute machine-types list --format json`."""

from typing import Any

from msgspec import Struct

from webhook.commands.catalog.entry import OTHER_ACCELERATOR, SHARED_CORES, Offer, kubernetes_arch
from webhook.documents.objects import Found
from webhook.engine.nodes.arm import architecture_of
from webhook.engine.tiers.machine_types import MachineType

_SLICES = {"g4-standard-6": 0.125, "g4-standard-12": 0.25, "g4-standard-24": 0.5}  # Listed as one whole GPU each.


class _Accelerator(Struct, rename="camel"):
    guest_accelerator_type: str = "nvidia"
    guest_accelerator_count: int = 0


class _Deprecation(Struct):
    state: str = ""


class _MachineType(Struct, rename="camel"):
    name: str
    guest_cpus: int = 0
    memory_mb: int = 0
    """The memory in MiB, despite the field's name."""
    architecture: str = ""
    accelerators: list[_Accelerator] | None = None
    is_shared_cpu: bool = False
    deprecated: _Deprecation | None = None


def recognises(record: dict[str, Any]) -> bool:
    return "guestCpus" in record or "memoryMb" in record or record.get("kind") == "compute#machineType"


def entry(found: Found) -> Offer:
    record = found.read(_MachineType)
    accelerators = record.accelerators or []
    gpus = [each.guest_accelerator_count for each in accelerators if each.guest_accelerator_type.startswith("nvidia")]
    stated = record.architecture in ("ARM64", "X86_64")
    arch = kubernetes_arch(record.architecture) if stated else architecture_of(record.name)
    caveat = OTHER_ACCELERATOR if len(gpus) < len(accelerators) else SHARED_CORES if record.is_shared_cpu else ""
    gone = record.deprecated and record.deprecated.state in ("OBSOLETE", "DELETED")
    machine = MachineType(record.name, record.guest_cpus, record.memory_mb, gpus_of(record.name, sum(gpus)), arch)
    return Offer(machine, found.where, caveat, "obsolete" if gone else "")


def gpus_of(machine_type: str, listed: float) -> float:
    return _SLICES.get(machine_type, listed)
