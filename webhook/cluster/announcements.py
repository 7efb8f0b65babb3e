"""What the webhook reads of the record of moves: the replacements that it must hold to their target."""

import msgspec
from msgspec import Struct

from webhook.cluster.installation import Installation
from webhook.cluster.resources import Resource
from webhook.cluster.shapes import Shape
from webhook.engine.pod import Owner
from webhook.engine.snapshot.arrivals import Arrival

NAME = "poolfit-move-back"
MOVES = "poolfit.dev/moves"


class Announcement(Struct, omit_defaults=True, kw_only=True):
    """The part of a move that concerns the webhook."""

    workload: tuple[str, str, str]
    owner: Owner
    id: str = ""
    arrival: Arrival = Arrival()
    holds: bool = False
    """Whether the owner's new pods get the arrival."""
    until: float = 0
    """Whoever carries out the move renews this. Once it has passed, the hold is off, and another may take over."""


class _Moves(Struct):
    moves: list[Announcement] = []


class _Shape(Shape, frozen=True):
    def keep(self) -> list[Announcement]:
        text = (self.metadata.annotations or {}).get(MOVES) or "{}"
        return [each for each in msgspec.json.decode(text, type=_Moves).moves if each.holds]


def announcements_in(installation: Installation) -> Resource[list[Announcement]]:
    return Resource("Lease", installation.leases_path, _Shape, fields=f"metadata.name={NAME}", optional=True)
