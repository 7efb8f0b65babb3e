"""What every check's finding has in common."""

from typing import ClassVar

from msgspec import Struct

from webhook.engine.basics.reasons import Reason


class Rejection(Struct, frozen=True, gc=False):
    """It keeps its numbers, and becomes words only when someone reads them. The words follow "tier NAME"."""

    reason: ClassVar[Reason] = Reason.NO_FIT
    """That of a pod which is left alone because of it."""
    firm: ClassVar[bool] = False
    """Whether the tier stays wrong for the pod even if an autoscaler brings other nodes."""

    @property
    def advice(self) -> str:
        """What to declare in the tier, should the rejection be mistaken."""
        return ""
