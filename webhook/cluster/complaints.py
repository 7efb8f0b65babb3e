"""Keeps a lasting fault from filling the log."""

import time
from collections.abc import Hashable

_QUIET_SECONDS = 60
_MOST_REMEMBERED = 1000


class Complaints:
    def __init__(self) -> None:
        self._made_at: dict[Hashable, float] = {}

    def is_due(self, subject: Hashable = None) -> bool:
        """Returns True once a minute for each subject."""
        now = time.monotonic()
        if now < self._made_at.get(subject, -_QUIET_SECONDS) + _QUIET_SECONDS:
            return False
        if len(self._made_at) >= _MOST_REMEMBERED:
            self._made_at = {}
        self._made_at[subject] = now
        return True
