"""Why a pod is not taken away."""

from typing import NamedTuple


class Objection(NamedTuple):
    text: str
    passes: bool = False
    """Whether it is likely to end by itself, and so is worth waiting for."""

    def __str__(self) -> str:
        return self.text
