"""What every check's finding has in common."""

from typing import ClassVar

from msgspec import Struct

from webhook.engine.basics.reasons import Reason


class Rejection(Struct, frozen=True, gc=False):
    """Why a tier does not take a pod. Its text is made only when it is read, and follows the words "tier NAME"."""

    reason: ClassVar[Reason] = Reason.NO_FIT
    """The reason in the record of a pod that this rejection leaves alone."""
    firm: ClassVar[bool] = False
    """Whether the tier stays wrong for the pod even if an autoscaler brings other nodes."""
    doubt: ClassVar[bool] = False
    """Whether the tier may well take the pod after all, so that the pod should still prefer it."""

    @property
    def is_passing(self) -> bool:
        """Whether it may come only from the nodes that the tier happens to have just now."""
        return self.doubt

    @property
    def advice(self) -> str:
        """What to declare in the tier, should the rejection be mistaken."""
        return ""
