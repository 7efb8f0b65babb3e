"""One thing that doctor has seen."""

from dataclasses import dataclass
from enum import StrEnum
from functools import partial


class Level(StrEnum):
    OK = "ok"
    NOTE = "note"
    FAULT = "fault"


@dataclass(frozen=True)
class Finding:
    level: Level
    code: str
    """Scripts rely on these codes. docs/doctor.md lists them."""
    message: str
    remedy: str | None = None
    kind: str | None = None
    namespace: str | None = None
    name: str | None = None
    """These three name the workload, in a finding about pods."""


ok, note, fault = (partial(Finding, level) for level in Level)
