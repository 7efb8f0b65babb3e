"""One machine type, as a file gave it."""

from dataclasses import dataclass

from pydantic import ValidationError

from webhook.documents.text import InputError
from webhook.engine.basics.wording import printable, shorten
from webhook.engine.tiers.machine_types import MachineType
from webhook.policy.compile_machines import KUBERNETES_ARCH
from webhook.policy.schema import MachineTypeSection

OTHER_ACCELERATOR = "accelerators that are not NVIDIA GPUs"
SHARED_CORES = "shared cores"


@dataclass(frozen=True)
class Offer:
    machine: MachineType
    where: str
    caveat: str = ""
    """A remark for the user on something that the type's numbers do not show."""
    unusable: str = ""
    """Why the type is left out of the policy; empty if it is not."""
    sev_snp: bool | None = None
    """Whether AWS can run it as a confidential VM; None if the file does not say."""


def kubernetes_arch(name: str) -> str:
    return KUBERNETES_ARCH.get(name.lower(), name.lower())


def checked(entry: Offer) -> Offer:
    """Refuses an entry that the policy's loader would refuse, while the error can still name its row."""
    machine = entry.machine
    for what, amount in (("vCPUs", machine.vcpus), ("memory", machine.memory_mib)):
        if amount <= 0:
            raise _error(entry, f"it has no size: the {what} figure is missing or zero")
    if machine.memory_mib > 2**30:
        raise _error(entry, "its memory is above 1Pi; is the unit right?")
    fields = {name: getattr(machine, name) for name in ("name", "vcpus", "gpus", "arch", "price")}
    try:
        MachineTypeSection.model_validate({**fields, "memory": f"{machine.memory_mib}Mi"})
    except ValidationError as error:
        detail = error.errors()[0]
        message = detail["msg"].removeprefix("Value error, ").removeprefix("Input ")
        raise _error(entry, f"{detail['loc'][0]}: {message}") from None
    return entry


def _error(entry: Offer, message: str) -> InputError:
    return InputError(printable(": ".join(filter(None, (entry.where, shorten(entry.machine.name, 70), message)))))
