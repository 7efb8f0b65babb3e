"""Limits how fast pods are deleted, so that a mistake is slow and the API server and the owners keep up."""

import threading
import time
from collections import Counter

IN_ALL = 40
FOR_AN_OWNER = 10
"""Both in pods a second, for one controller."""


class Pace:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._second, self._taken = 0, Counter[str]()

    def take(self, owner: str) -> bool:
        """Returns whether one of the owner's pods may be deleted now, and counts it if so."""
        with self._lock:
            if (second := int(time.monotonic())) != self._second:
                self._second, self._taken = second, Counter()
            may = self._taken[owner] < FOR_AN_OWNER and self._taken.total() < IN_ALL
            self._taken[owner] += may
            return may
