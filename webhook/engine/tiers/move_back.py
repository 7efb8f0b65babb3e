"""The policy's `moveBack`. It changes no decision, and only the controller reads it."""

from typing import NamedTuple

_DAY = 24 * 60


class MoveBack(NamedTuple):
    at_once: int
    min_age: int
    settle: int
    """Both in seconds."""
    include_single: bool = False
    window: tuple[int, int] | None = None
    """Its first minute and the minute after its last, counted from midnight UTC."""

    def is_open_at(self, timestamp: float) -> bool:
        if self.window is None:
            return True
        start, end = self.window
        return (timestamp // 60 - start) % _DAY < (end - start) % _DAY
