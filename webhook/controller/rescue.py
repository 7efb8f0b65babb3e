"""The next step for a pod that waits, whatever the cause: what would the webhook give it if it held it less tightly?"""

import math

from msgspec.structs import replace

from webhook.cluster.detours import NEWS_SECONDS
from webhook.controller.steps import Advise, Recreate, Step, Tolerate
from webhook.controller.waiting import Waiting
from webhook.engine.additions import missing_tolerations
from webhook.engine.basics.reasons import Outcome
from webhook.engine.basics.tolerations import Toleration
from webhook.engine.decide import decide
from webhook.engine.decision import Decision
from webhook.engine.pod import Namespace, Owner
from webhook.engine.record.record import Additions
from webhook.engine.snapshot.detours import LOOSE, Detour, Detours, always_replaces
from webhook.engine.snapshot.snapshot import Snapshot
from webhook.engine.steps.hold import without_selector
from webhook.engine.steps.judge_tier import Trial
from webhook.engine.tiers.policy import Policy
from webhook.engine.tiers.slots import owner_of
from webhook.engine.tiers.tier import Tier
from webhook.fleet.location import Location
from webhook.fleet.submitted import as_submitted

_LONGEST_WAIT = 3600
_BY_HAND = "add nodes to its tier, or create it again with the label poolfit.dev/ignore=true"


class Rescue:
    def __init__(self, waiting: Waiting, namespace: Namespace, policy: Policy, snapshot: Snapshot) -> None:
        self._waiting, self._namespace, self._policy, self._snapshot = waiting, namespace, policy, snapshot
        self._submitted, self._location = as_submitted(waiting.pod, {}), Location.of(waiting.pod)
        if not owner_of(self._submitted):  # A detour is found by the owner, and a bare pod is told if one would help.
            self._submitted = replace(
                self._submitted, metadata=replace(self._submitted.meta, owner_references=[Owner()])
            )
        self._since = max(waiting.since, waiting.last_step_at)
        self.decision = self._decided(None)
        """What the pod would get now, without a detour."""

    def next_step(self) -> Step | None:
        waiting, after = self._waiting, self._policy.rescue_after
        if after is None or waiting.awaits_claim or waiting.nominated or self.decision.outcome is Outcome.ERROR:
            return None
        step = self._in_place() or self._by_owner(after)
        if isinstance(step, Tolerate | Recreate) and self._policy.audits(self._namespace.name):
            would = "give it a toleration" if isinstance(step, Tolerate) else "have it made again, held less tightly"
            return Advise(step.due, step.origin, "RescueAudited", f"No node. If it enforced, poolfit would {would}")
        return step

    def _in_place(self) -> Tolerate | None:
        """A toleration is enough for a pod whose selector is right already, or that has none of ours."""
        decision, had = self.decision, _required(self._location.added)
        tier, hold = decision.tier, decision.hold
        if not decision.allowed or (had != [{}] and had != _required(decision.added)):
            return None
        if (missing := self._missing(decision.added.tolerations)) and had == _required(decision.added):
            return Tolerate(0, tier, tier, missing)
        if had != [{}] or tier is None or hold is None:
            return None
        for count, target in enumerate([tier, *hold.overflow], 1):
            if missing := self._missing(target.tolerations):
                due = 0 if target is tier else self._since + tier.overflow_after
                return Tolerate(due, tier, target, missing) if self._is_safe([tier, *hold.overflow][:count]) else None
        return None

    def _is_safe(self, opened: list[Tier]) -> bool:
        """Whether these tiers' tolerations do no harm without a selector, which a pod cannot be given later."""
        assert self.decision.demand
        trial = Trial(self.decision.demand, self._policy, self._snapshot.nodes, None, ())
        nodes, withheld = without_selector(opened, False, trial, self._policy)
        return not (withheld or nodes.selects)

    def _by_owner(self, after: int) -> Step | None:
        tier, owner = self.decision.tier, owner_of(self._waiting.pod) or Owner()
        is_held = _required(self._location.added) != [{}]
        if not self.decision.allowed:
            message = f"No node, and a new pod would be refused: {self.decision.message}"
            return Advise(self._since + after, tier, "Stranded", message) if is_held else None
        # A new pod might get another tier, or miss the webhook. So only a changed policy ends a wait on a strict tier.
        record = self._waiting.record
        held_on = self._policy.tier(record.tier) if is_held and record.tier else None
        stays = held_on is not None and held_on.strict and record.policy == self._policy.digest
        found = None if stays else self._next_detour(tier, owner, after, is_held)
        if found is None:
            cause = self.decision.hold.fixed_by if self.decision.hold else ""
            cause = f"tier {record.tier} is strict" if stays else cause
            message = f"No node, and the pod must wait for tier {self._location.tier}, since {cause}"
            return Advise(self._since + after, tier, "Stranded", message) if is_held and cause else None
        if not (owner.controller and (always_replaces(owner) or owner.kind == "Job")):
            message = f"No node, and nothing is known to replace the pod, so poolfit does not delete it: {_BY_HAND}"
            return Advise(found.due, tier, "Stranded", message)
        return found

    def _next_detour(self, tier: Tier | None, owner: Owner, after: int, is_held: bool) -> Recreate | None:
        name, fingerprint = (tier.name, self._policy.fingerprint(tier)) if tier else ("", "")
        planned = Detour(self._namespace.name, owner.uid, name, 0, fingerprint, 0, f"{owner.kind}/{owner.name}"[:100])
        steps = [0, *range(1, len(tier.overflow) + 1), LOOSE] if tier and is_held else [0]
        recorded = self._snapshot.detours.by_key.get(planned.key)
        if recorded and recorded.fingerprint == fingerprint:
            if self._helps(self._decided(replace(recorded, paused_until=0))):
                # A pod that is younger than the detour shows that the webhook does not follow it, as when it is down.
                # The wait then doubles with each replacement, so that pods are never deleted in a quick loop.
                begun = max(recorded.at, recorded.paused_until)
                age, due = self._waiting.created - begun, begun + NEWS_SECONDS
                if age >= NEWS_SECONDS:
                    due = math.ceil(self._since + max(min(age, _LONGEST_WAIT), after))
                return Recreate(due, tier, recorded, is_recorded=True)
            steps = [step for step in steps if step > recorded.step]
        for step in steps:
            if self._helps(self._decided(detour := replace(planned, step=step)) if step else self.decision):
                own = tier.overflow_after if tier and tier.overflow_after else after
                wait = after if step == LOOSE else own if step else min(own, after)
                return Recreate(self._since + wait, tier, detour if step else planned, is_recorded=False)
        return None

    def _decided(self, detour: Detour | None) -> Decision:
        snapshot = replace(self._snapshot, detours=Detours({detour.key: detour} if detour else {}, math.inf))
        return decide(self._submitted, self._namespace, self._policy.enforcing(), snapshot, slot=self._location.slot)

    def _helps(self, decision: Decision) -> bool:
        """Whether a pod with this decision could use a node that the waiting pod cannot."""
        had, gets = self._location.added, decision.added
        is_within = all(
            any(all(key in new and new[key] <= values for key, values in old.items()) for old in _required(had))
            for new in _required(gets)
        )
        return not is_within or bool(self._missing(gets.tolerations) or (had.min_domains and not gets.min_domains))

    def _missing(self, wanted: tuple[Toleration, ...]) -> tuple[Toleration, ...]:
        demand = self.decision.demand
        return missing_tolerations(wanted, replace(demand, spec=self._waiting.pod.spec)) if demand else ()


def _required(added: Additions) -> list[dict[str, set[str]]]:
    """Returns the alternative sets of nodes that these additions allow, each as the values that labels must have."""
    selector = {key: {value} for key, value in added.node_selector.items()}
    terms = added.node_affinity.required or [[]]
    return [selector | {each.key: set(each.values or ()) for each in term} for term in terms]
