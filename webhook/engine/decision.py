"""What was decided about one pod, and the findings of each step on the way."""

from msgspec import Struct

from webhook.engine.basics.reasons import Outcome, Reason
from webhook.engine.checks.demand import Demand
from webhook.engine.checks.never import Never
from webhook.engine.peerpods.choose_machine import MachineChoice
from webhook.engine.record.record import NOTHING, Additions
from webhook.engine.steps.choose_part import Division
from webhook.engine.steps.choose_tier import Placement
from webhook.engine.steps.hold import Hold
from webhook.engine.steps.judge_tier import Judgement
from webhook.engine.steps.name_tier import Naming
from webhook.engine.steps.skip import Skip
from webhook.engine.tiers.tier import Tier


class Decision(Struct, frozen=True, gc=False):
    outcome: Outcome
    reason: Reason
    message: str
    warnings: tuple[str, ...] = ()
    tier: Tier | None = None
    machine_type: str | None = None

    # The change to the pod.
    undone: Additions = NOTHING
    added: Additions = NOTHING
    record: str | None = None
    """The text that the record's annotation should have afterwards; None for no annotation."""

    # What each step found, or None if the step was not taken.
    skip: Skip | None = None
    demand: Demand | None = None
    naming: Naming | None = None
    placement: Placement | None = None
    machine: MachineChoice | None = None

    audit: bool = False
    """Whether the pod's namespace is in audit mode, so that the decision is only recorded."""
    unseen: tuple[str, ...] = ()
    """The kinds of object that poolfit could not read, and decided without."""

    @property
    def allowed(self) -> bool:
        return self.outcome is not Outcome.DENIED

    @property
    def unplaceable(self) -> bool:
        return self.outcome in (Outcome.UNPLACEABLE, Outcome.DENIED)

    @property
    def overflow(self) -> tuple[str, ...]:
        """The tiers on which the pod may run when its own is full."""
        return tuple([tier.name for tier in self.placement.overflow]) if self.tier and self.placement else ()

    @property
    def overruled(self) -> str | None:
        """The tier that was asked for, and that a rule's `force` or the tier's `never` withheld."""
        naming = self.naming
        if naming and naming.tier and naming.tier.never and naming.by_name and self.placement:
            judgement = self.placement.judgements.get(naming.tier.name)
            return naming.tier.name if judgement and isinstance(judgement.rejection, Never) else None
        return naming.overruled if naming else None

    @property
    def kept_off(self) -> Judgement | None:
        return self.placement.kept_off if self.placement else None

    @property
    def division(self) -> Division | None:
        return self.placement.division if self.tier and self.placement else None

    @property
    def hold(self) -> Hold | None:
        return self.placement.hold if self.tier and self.placement else None
