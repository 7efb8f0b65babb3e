"""How large a VM a peer pod needs, before and after the peer-pods webhook has changed it."""

import re

from msgspec import Struct
from msgspec.structs import replace

from webhook.engine.basics.wording import quoted
from webhook.engine.pod import Pod, PodSpec
from webhook.engine.quantity import CPU, MEMORY, MIB, QuantityError, divide_up, is_extended, parse_milli
from webhook.engine.size import add_quantities, requests_of
from webhook.engine.tiers.machine_types import VmSize

HYPERVISOR = "io.katacontainers.config.hypervisor."

# These belong to the protocol of Kata and the peer-pods webhook, so no policy can change them.
_GPU = "nvidia.com/gpu"
_WHOLE = re.compile(r"[0-9]{1,10}")
_FRACTIONAL = re.compile(r"\+?([0-9]{1,10}\.?[0-9]{0,20}|\.[0-9]{1,20})([eE][+-]?0?[0-6])?")
_SIDECAR_VCPUS = 2


class Moved(Struct, frozen=True):
    """What a pass found once the peer-pods webhook had moved the containers' totals into the annotations."""

    containers: int
    annotated: VmSize


class RefusedError(ValueError):
    """An annotation that Kata would not accept."""


def vm_size_of(pod: Pod, earlier: VmSize, before: Moved | None, resource: str) -> tuple[VmSize, Moved | None]:
    spec, totals = pod.spec, _container_totals(pod.spec)
    annotated = VmSize(
        vcpus=_annotation(pod, "default_vcpus", _FRACTIONAL, "a number of vCPUs"),
        memory_mib=_annotation(pod, "default_memory", _WHOLE, "a whole number of MiB", MIB),
        gpus=_annotation(pod, "default_gpus", _WHOLE, "a whole number"),
    )
    least = earlier
    for amounts in (spec.resources.requests, spec.resources.limits) if spec.resources else ():
        least = least.at_least(_as_vm_size({name: parse_milli(amount) for name, amount in (amounts or {}).items()}))
    if resource not in totals:
        return annotated.at_least(_as_vm_size(totals)).at_least(least), None
    moved = Moved(len(spec.containers or ()) + len(spec.init_containers or ()), annotated)
    if before and moved.containers > before.containers and annotated != before.annotated:
        annotated = _with_overwritten(annotated, before.annotated)
    return (annotated + _as_vm_size(totals)).at_least(least), moved  # Requests on containers came later.


def _with_overwritten(now: VmSize, before: VmSize) -> VmSize:
    """Called again, the peer-pods webhook has put a late sidecar's amounts in the place of the pod's.

    An unchanged amount means that the sidecar requests none. One or two vCPUs may be the sidecar's all the same.
    """
    has_vcpus = now.vcpus != before.vcpus or now.vcpus <= _SIDECAR_VCPUS
    return before + VmSize(
        now.vcpus if has_vcpus else 0,
        now.memory_mib if now.memory_mib != before.memory_mib else 0,
        now.gpus if now.gpus != before.gpus else 0,
    )


def with_vm_size_restored(pod: Pod, need: VmSize) -> Pod:
    """Puts the recorded size back for previews, since a late sidecar's size may have replaced it in the annotations."""
    totals = _container_totals(pod.spec)
    if not any(map(is_extended, totals)) or _as_vm_size(totals):  # Whatever the VM's resource is called.
        return pod
    amounts = {"default_vcpus": need.vcpus, "default_memory": need.memory_mib, "default_gpus": need.gpus}
    annotations = pod.annotations | {HYPERVISOR + name: str(amount) for name, amount in amounts.items() if amount}
    return replace(pod, metadata=replace(pod.meta, annotations=annotations))


def _as_vm_size(milli: dict[str, int]) -> VmSize:
    vcpus, gpus = (divide_up(milli.get(name, 0), 1000) for name in (CPU, _GPU))
    return VmSize(vcpus, divide_up(milli.get(MEMORY, 0), 1000 * MIB), gpus)


def _container_totals(spec: PodSpec) -> dict[str, int]:
    """As the peer-pods webhook counts: plain sums, init containers too, and the larger of requests and limits."""
    requests: dict[str, int] = {}
    limits: dict[str, int] = {}
    for container in (*(spec.containers or ()), *(spec.init_containers or ())):
        add_quantities(requests, requests_of(container))
        if container.resources and container.resources.limits:
            add_quantities(limits, container.resources.limits)
    return {name: max(amount, limits.get(name, 0)) for name, amount in requests.items()}


def _annotation(pod: Pod, name: str, syntax: re.Pattern[str], expected: str, unit: int = 1) -> int:
    text = pod.annotations.get(HYPERVISOR + name)
    if text is None:
        return 0
    if syntax.fullmatch(text) and float(text) < 2**32:
        return divide_up(parse_milli(text), 1000)
    meant = _meant(text.strip().removesuffix("B"), unit, fractional=syntax is _FRACTIONAL)
    advice = f', so write "{meant}"' if meant else ""
    raise RefusedError(f"Kata refuses {name}: {quoted(text)}; it takes {expected}{advice}")


def _meant(text: str, unit: int, *, fractional: bool) -> str | None:
    """Kata's spelling of what was written as a Kubernetes quantity, if that is plain to see."""
    try:
        milli = parse_milli(text.removesuffix("m") if unit == MIB else text)  # 512m of memory is never millibytes.
    except QuantityError:
        return None
    if unit == MIB and text[-1].isalpha() and text[-1] != "m":
        milli = divide_up(milli, MIB)
    if milli >= (10**10 if unit == MIB else 10**7):
        return None
    return f"{milli / 1000:.9g}" if fractional else str(divide_up(milli, 1000))
