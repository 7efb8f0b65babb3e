"""Tolerations, and when one makes another needless."""

import re
from collections.abc import Iterable
from typing import Annotated

from msgspec import Meta, Struct

from webhook.engine.basics.wording import printable

_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,18}")


class Toleration(Struct, frozen=True, omit_defaults=True, rename="camel"):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""
    toleration_seconds: Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)] | None = None

    def tolerates(self, key: str, value: str, effect: str) -> bool:
        """Whether a pod with this toleration may be scheduled on a node with that taint."""
        if self.effect and self.effect != effect:
            return False
        if self.operator == "Exists":
            return self.key in ("", key)
        if self.operator in ("Gt", "Lt"):
            if self.key not in ("", key) or not (_NUMBER.fullmatch(value) and _NUMBER.fullmatch(self.value)):
                return False
            return int(value) > int(self.value) if self.operator == "Gt" else int(value) < int(self.value)
        return self.operator in ("", "Equal") and self.key == key and self.value == value

    def covers(self, other: "Toleration") -> bool:
        """Whether this tolerates every taint that the other does, for at least as long."""
        # Gt and Lt count only while a feature gate is on, so they never make another toleration needless.
        if self.operator in ("Gt", "Lt") or not self.tolerates(other.key, other.value, other.effect):
            return False
        if other.operator == "Exists" and self.operator != "Exists":
            return False
        if self.toleration_seconds is None:
            return True
        return other.toleration_seconds is not None and self.toleration_seconds >= other.toleration_seconds

    def names_same_taint(self, other: "Toleration") -> bool:
        same_effect = self.effect == other.effect or "" in (self.effect, other.effect)
        return same_effect and (self.key, self.value) == (other.key, other.value)

    def overlaps(self, other: "Toleration") -> bool:
        """Whether some taint is tolerated by both."""
        pairs = (self.key, other.key), (self.effect, other.effect)
        if not all(one == another or "" in (one, another) for one, another in pairs):
            return False
        return "Exists" in (self.operator, other.operator) or self.value == other.value

    def cuts_short(self, other: "Toleration") -> bool:
        """Whether this toleration, if it came first, would have the pod evicted sooner than the other allows."""
        if self.toleration_seconds is None or other.effect not in ("", "NoExecute") or self.key not in ("", other.key):
            return False
        shorter = other.toleration_seconds is None or self.toleration_seconds < other.toleration_seconds
        return shorter and ("Exists" in (self.operator, other.operator) or self.value == other.value)

    def is_covered_by(self, others: Iterable["Toleration"]) -> bool:
        """Whether the others make this one needless. Their order counts: the first match decides on eviction."""
        for other in others:
            if other.key in ("", self.key):
                if other.covers(self):
                    return True
                if other.cuts_short(self):
                    return False
        return False

    def __str__(self) -> str:
        taint = self.key or "*" if self.operator == "Exists" else f"{self.key}={self.value}"
        limit = "" if self.toleration_seconds is None else f" for {self.toleration_seconds}s"
        return printable(f"{taint}:{self.effect}{limit}" if self.effect else taint)
