"""Kubernetes resource quantities, in exact integer arithmetic."""

import re
from collections.abc import Mapping
from functools import lru_cache

from webhook.engine.basics.wording import printable, quoted, shorten

CPU = "cpu"
MEMORY = "memory"
PODS = "pods"
MIB = 2**20

Quantity = str | int | float
Resources = Mapping[str, int]
"""Amounts as the scheduler holds them: millicores for CPU, whole units (bytes, devices) for all else."""

# Both bounds are checked before any arithmetic, so that 1e999999999 costs no more than 1.
_MAX_LENGTH = 64
_MAX_EXPONENT = 99
_MAX_MILLI = (2**63 - 1) * 1000

_BINARY = {"Ki": 10, "Mi": 20, "Gi": 30, "Ti": 40, "Pi": 50, "Ei": 60}
_DECIMAL = {"n": -9, "u": -6, "m": -3, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_BYTE_UNITS = (("Gi", 2**30), ("Mi", MIB), ("G", 10**9), ("M", 10**6), ("Ki", 2**10))
_USUAL = {"m": 1, "": 1000, "Ki": 1000 << 10, "Mi": 1000 << 20, "Gi": 1000 << 30}
_SYNTAX = re.compile(r"([+-]?)(?=\.?\d)(\d*)(?:\.(\d*))?(?:([KMGTPE]i)|[eE]([+-]?\d+)|([numkMGTPE]))?", re.ASCII)


class QuantityError(ValueError):
    """The text is no quantity, or not one that a pod or a node could have."""


@lru_cache(maxsize=4096, typed=True)
def parse_milli(quantity: Quantity) -> int:
    """The quantity in thousandths, rounded up."""
    text = str(quantity)
    digits = text.rstrip("mKMGi")
    if len(digits) < 10 and digits.isascii() and digits.isdigit() and (unit := _USUAL.get(text[len(digits) :])):
        return int(digits) * unit  # Nearly all quantities look like this, and it takes a third of the time.
    match = _SYNTAX.fullmatch(text) if len(text) <= _MAX_LENGTH else None
    if match is None:
        raise QuantityError(f"{quoted(text)} is not a quantity{_advice(text)}")
    sign, whole, fraction, binary, exponent, decimal = match.groups("")
    power = int(exponent) if exponent else _DECIMAL.get(decimal, 0)
    if abs(power) > _MAX_EXPONENT:
        raise QuantityError(f"{quoted(text)} is out of range")
    number = int(whole + fraction) << _BINARY.get(binary, 0)
    power += 3 - len(fraction)
    milli: int = number * 10**power if power >= 0 else divide_up(number, 10**-power)
    if milli and sign == "-":
        raise QuantityError(f"{quoted(text)} is negative")
    if milli > _MAX_MILLI:
        raise QuantityError(f"{quoted(text)} is out of range")
    return milli


def _advice(text: str) -> str:
    if near := re.fullmatch(r"([0-9.]{1,20}) ?([KMGT])(I|B|IB)?", text.upper()):
        number, unit = near[1], near[2]
        return f": write {number}{unit}i for powers of 1024, or {number}{unit.replace('K', 'k')} for powers of 1000"
    return ", such as 500m, 2 or 4Gi"


def divide_up(amount: int, unit: int) -> int:
    return -(-amount // unit)


def to_resources(milli: Mapping[str, int]) -> dict[str, int]:
    return {name: amount if name == CPU else divide_up(amount, 1000) for name, amount in milli.items()}


def parse_resources(quantities: Mapping[str, Quantity]) -> dict[str, int]:
    return to_resources({name: parse_milli(quantity) for name, quantity in quantities.items()})


def counts_bytes(resource: str) -> bool:
    return resource in (MEMORY, "ephemeral-storage") or resource.startswith("hugepages-")


def is_extended(resource: str) -> bool:
    """Whether the resource is one that only some nodes have, such as a device."""
    return "/" in resource or resource.startswith("hugepages-")


def format_shortfall(resource: str, requested: int, available: int) -> tuple[str, str]:
    """Formats both amounts in one unit. If none suits both, they are rounded away from each other, to Mi."""
    if resource == CPU:
        suffix, unit = ("m", 1) if requested % 1000 or available % 1000 else ("", 1000)
    elif counts_bytes(resource):
        exact = (each for each in _BYTE_UNITS[:-1] if not (requested % each[1] or available % each[1]))
        suffix, unit = next(exact, ("Mi", MIB))
    else:
        suffix, unit = "", 1
    return f"{divide_up(requested, unit)}{suffix}", f"{available // unit}{suffix}"


def format_amount(resource: str, amount: int) -> str:
    """The shortest usual spelling that parses back to exactly this amount."""
    if resource == CPU:
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    if amount and counts_bytes(resource):
        for suffix, unit in _BYTE_UNITS:
            if amount % unit == 0:
                return f"{amount // unit}{suffix}"
    return str(amount)


def format_resources(resources: Resources) -> str:
    amounts = [f"{printable(shorten(name, 70))} {format_amount(name, n)}" for name, n in sorted(resources.items()) if n]
    return ", ".join(amounts) or "no requests"
