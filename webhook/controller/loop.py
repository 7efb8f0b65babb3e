"""Looks over the waiting pods, and takes the steps that are due."""

import logging
import threading
import time
from collections import Counter
from functools import partial
from typing import NamedTuple

from msgspec import Struct

from webhook.cluster.api import Api
from webhook.cluster.autoscalers import Word
from webhook.controller.act import Actor
from webhook.controller.ledger import Ledger
from webhook.controller.metrics import ControllerMetrics, label_of
from webhook.controller.overflow import next_opening, origin_of
from webhook.controller.pace import Pace
from webhook.controller.policy_lag import PolicyLag
from webhook.controller.rescue import Rescue
from webhook.controller.steps import Advise, NoteUngated, Recreate, Step, Tolerate, destination
from webhook.controller.view import ClusterView
from webhook.controller.waiting import Waiting
from webhook.controller.work_queue import WorkQueue
from webhook.engine.basics.reasons import Reason
from webhook.engine.pod import Namespace, Owner
from webhook.engine.snapshot.detours import Detour
from webhook.engine.snapshot.snapshot import Snapshot
from webhook.engine.tiers.policy import Policy
from webhook.engine.tiers.slots import owner_of
from webhook.engine.tiers.tier import Tier
from webhook.fleet.replacing import Owners
from webhook.runtime.reload import LivePolicy

log = logging.getLogger(__name__)

_ROUND_SECONDS = 0.25
_PLAN_SECONDS = 30  # Nodes come and go too, so a plan is made again after this long.
_OTHER_AUTOSCALER_SECONDS = 3  # After a refusal, a second autoscaler gets this long to promise a node.
_AN_OWNER_A_ROUND = 4


class _Basis(NamedTuple):
    namespace: Namespace
    policy: Policy
    detours: list[Detour]
    sees_all: bool


class _Plan(Struct):
    """The next step for a pod, for as long as what it follows from stays as it is."""

    waiting: Waiting
    basis: _Basis
    made_at: float
    tier: Tier | None = None
    counts: bool = False
    """Whether the pod is one of a tier's, and so counts in the metrics."""
    step: Step | None = None
    not_before: float = 0
    advised: str = ""


class Controller:
    def __init__(
        self, api: Api, view: ClusterView, ledger: Ledger, policy: LivePolicy, metrics: ControllerMetrics
    ) -> None:
        self._view, self._ledger, self._policy, self._metrics = view, ledger, policy, metrics
        self._actor, self._owners, self._pace = Actor(api, metrics), Owners(api), Pace()
        self._lag = PolicyLag()
        self._plans: dict[str, _Plan] = {}
        self._queue = WorkQueue(metrics.failures.inc)
        self._of_owner = Counter[tuple[str, str]]()

    def run(self, stop: threading.Event) -> None:
        threading.Thread(target=self._queue.run, args=(stop,), daemon=True).start()
        while not stop.wait(_ROUND_SECONDS):
            if not self._view.unready():
                self._round()
            self._metrics.set_watches(self._view.watches())

    def _round(self) -> None:
        policy, snapshot, sees_all = self._policy.current, self._view.snapshot(), self._view.sees_all
        self._lag.see(policy)
        now, refusals = time.time(), self._view.refusals()
        detours: dict[tuple[str, str], list[Detour]] = {}
        for key, detour in snapshot.detours.by_key.items():
            detours.setdefault(key[:2], []).append(detour)
        plans, of_owner, due = {}, Counter[tuple[str, str]](), []
        for waiting in filter(None, list((self._view.pods.known or {}).values())):
            if (namespace := snapshot.namespaces.get(waiting.namespace)) is None:
                continue
            owner = (namespace.name, (owner_of(waiting.pod) or Owner(uid=waiting.uid)).uid)
            basis = _Basis(namespace, policy, detours.get(owner, []), sees_all)
            plan = self._plans.get(waiting.uid)
            if not (plan and plan.waiting is waiting and plan.basis == basis and now < plan.made_at + _PLAN_SECONDS):
                plan = self._planned(_Plan(waiting, basis, now), plan, snapshot)
            plans[waiting.uid] = plan
            of_owner[owner] += 1
            if (step := plan.step) and now >= _due(plan, step, refusals.get((namespace.name, waiting.uid)), self._lag):
                due.append((owner, plan))
        # The counts come before any step, since whether a Job can afford a deletion depends on them.
        self._plans, self._of_owner, self._ledger.waiting_owners = plans, of_owner, of_owner
        taken = Counter[tuple[str, str]]()
        for owner, plan in due:
            if taken[owner] < _AN_OWNER_A_ROUND:
                taken[owner] += self._queue.add(owner[0], plan.waiting.uid, partial(self._take, plan))
        self._queue.keep_only(plans, snapshot.namespaces)
        self._count(policy, snapshot, now)

    def _planned(self, plan: _Plan, earlier: _Plan | None, snapshot: Snapshot) -> _Plan:
        waiting, policy = plan.waiting, plan.basis.policy
        try:
            _choose(plan, snapshot)
        except Exception:
            log.exception("pod %s is passed over because of this bug; please report it", waiting.key)
        if earlier:
            plan.advised = earlier.advised
            plan.not_before = earlier.not_before if plan.basis.detours == earlier.basis.detours else 0
            if plan.step and earlier.waiting.awaits_claim:  # No tier could have helped until now.
                plan.not_before = plan.made_at + max(plan.step.due - waiting.since, 0)
        if isinstance(plan.step, Advise) and plan.step.message == plan.advised:
            plan.step = None
        is_news = earlier is None or earlier.basis.policy is not policy
        if is_news and waiting.record.tier and plan.tier is None and policy.rescue_after is None:
            log.warning("pod %s waits on a tier that the policy no longer has, and cannot overflow", waiting.key)
        return plan

    def _take(self, plan: _Plan) -> None:
        waiting, step, policy = plan.waiting, plan.step, plan.basis.policy
        if policy is not self._policy.current or waiting is not (self._view.pods.known or {}).get(waiting.key):
            return
        if isinstance(step, Recreate):
            self._recreate(plan, step)
            return
        if isinstance(step, Tolerate):
            self._actor.tolerate(waiting, step, policy)
        elif isinstance(step, NoteUngated):
            self._actor.note_ungated(waiting)
        elif isinstance(step, Advise):
            self._advise(plan, step)
        plan.step = None

    def _recreate(self, plan: _Plan, step: Recreate) -> None:
        waiting, (namespace, policy, _, _), owner = plan.waiting, plan.basis, owner_of(plan.waiting.pod)
        assert owner
        if step.is_recorded and not self._pace.take(owner.uid):
            return
        if objection := self._owners.objection(namespace.name, owner, self._of_owner[namespace.name, owner.uid]):
            message = f"No node, and poolfit does not delete the pod: {objection}. Add nodes to its tier"
            self._advise(plan, Advise(0, step.origin, "Stranded", message))
            plan.not_before = time.time() + 2 * _PLAN_SECONDS
        elif not step.is_recorded:
            self._ledger.ask(step.detour)
            plan.not_before = time.time() + 5
        elif self._view.sees_all and step == Rescue(waiting, namespace, policy, self._view.snapshot()).next_step():
            self._actor.delete(waiting, step, policy)
            plan.step = None
        else:
            plan.step, plan.made_at = None, 0

    def _advise(self, plan: _Plan, step: Advise) -> None:
        if step.message != plan.advised:
            self._actor.advise(plan.waiting, step)
            plan.advised = step.message

    def _count(self, policy: Policy, snapshot: Snapshot, now: float) -> None:
        waits: dict[str, list[float]] = {
            name: [] for name, tier in policy.tiers.items() if not (tier.is_empty or tier.split)
        }
        zeros = {(name,): 0 for name in waits}
        missed, stranded = Counter(zeros), Counter(zeros)
        for plan in (each for each in self._plans.values() if each.counts):
            waits.setdefault(label := label_of(plan.tier), []).append(now - plan.waiting.since)
            missed[label,] += not plan.waiting.record.applied or plan.waiting.record.reason == Reason.MISSED
            stranded[label,] += bool(plan.advised)
        detours = Counter(
            (label_of(policy.tier(each.tier)), destination(each, policy))
            for each in snapshot.detours.by_key.values()
            if each.step
        )
        self._metrics.waits = waits
        self._metrics.counts.update(missed_pods=missed, stranded_pods=stranded, detours=detours)


def _choose(plan: _Plan, snapshot: Snapshot) -> None:
    """A toleration for an overflow tier comes before a rescue, since it deletes nothing."""
    waiting, (namespace, policy, _, sees_all) = plan.waiting, plan.basis
    record = waiting.record
    if record.tier:
        plan.tier = origin_of(waiting, policy)
        plan.counts = plan.tier is None or not plan.tier.is_empty
        plan.step = next_opening(waiting, namespace, policy)
    may_rescue = policy.rescue_after is not None and sees_all and plan.step is None
    if may_rescue or not record.applied:
        rescue = Rescue(waiting, namespace, policy, snapshot)
        plan.step = rescue.next_step() if may_rescue else None
        if not record.applied and rescue.decision.hold and not policy.audits(namespace.name):
            plan.tier, plan.counts = rescue.decision.tier, True
    if plan.step and plan.step.due > waiting.since and record.gated and not record.ungated_at:
        plan.step = None if policy.audits(namespace.name) else NoteUngated(0, plan.tier)


def _due(plan: _Plan, step: Step, refusal: Word | None, lag: PolicyLag) -> float:
    """A refusal ends the wait, unless it came before the last step, or the webhook is not following the detour."""
    due, waiting, policy = step.due, plan.waiting, plan.basis.policy
    if refusal and refusal.at > waiting.last_step_at and not (isinstance(step, Recreate) and step.is_recorded):
        due = min(due, refusal.at + _OTHER_AUTOSCALER_SECONDS)
    # The pod's own policy may be the earlier one or the later one. Either way, the webhook may still have it.
    if isinstance(step, Recreate) and waiting.record.policy != policy.digest:
        due = max(due, lag.end(policy.rescue_after or 0, waiting.created))
    return max(due, plan.not_before)
