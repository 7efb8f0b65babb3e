"""Looks over the waiting pods, and takes the steps that are due."""

import logging
import threading
import time
from collections import Counter, defaultdict
from functools import partial
from typing import NamedTuple

from msgspec import Struct

from webhook.cluster.api import Api
from webhook.cluster.autoscalers import Word, shortage_since
from webhook.cluster.replicas import BEAT_SECONDS
from webhook.controller.act import Actor
from webhook.controller.ledger import Ledger
from webhook.controller.metrics import ControllerMetrics, label_of
from webhook.controller.next_step import Climb
from webhook.controller.remake import Remaker
from webhook.controller.shortages import Shortages
from webhook.controller.steps import Advise, NoteUngated, Recreate, Remedy, Tolerate, destination
from webhook.controller.view import ClusterView
from webhook.controller.waiting import Waiting
from webhook.controller.work_queue import WorkQueue
from webhook.engine.basics.reasons import Reason
from webhook.engine.pod import Namespace, Owner
from webhook.engine.snapshot.detours import Detour
from webhook.engine.snapshot.snapshot import Help, Snapshot
from webhook.engine.tiers.owners import owner_of
from webhook.engine.tiers.policy import Policy
from webhook.engine.tiers.tier import Tier
from webhook.fleet.objection import Objection
from webhook.runtime.reload import LivePolicy

log = logging.getLogger(__name__)

_ROUND_SECONDS = 0.25
_PLAN_SECONDS = 30  # Nodes come and go too, so a plan is made again after this long.
_AN_OWNER_A_ROUND = 4


class _Basis(NamedTuple):
    namespace: Namespace
    policy: Policy
    detours: list[Detour]
    help: Help


class _Plan(Struct):
    """The next step for a pod, for as long as what it follows from stays as it is."""

    waiting: Waiting
    basis: _Basis
    made_at: float
    detours_version: int
    tier: Tier | None = None
    counts: bool = False
    """Whether the pod is one of a tier's, and so counts in the metrics."""
    step: Remedy | None = None
    not_before: float = 0
    objected_since: float = 0
    advised: str = ""


class Controller:
    def __init__(
        self,
        api: Api,
        view: ClusterView,
        ledger: Ledger,
        shortages: Shortages,
        policy: LivePolicy,
        metrics: ControllerMetrics,
    ) -> None:
        self._view, self._ledger, self._policy, self._metrics = view, ledger, policy, metrics
        self._shortages = shortages
        self._actor, self._remaker = Actor(api, metrics), Remaker(api)
        self._plans: dict[str, _Plan] = {}
        self._queue = WorkQueue(metrics.failures.inc)

    def run(self, stop: threading.Event) -> None:
        threading.Thread(target=self._queue.run, args=(stop,), daemon=True).start()
        listed_by = 0.0
        while not stop.wait(_ROUND_SECONDS):
            # Until the controller sees itself among the replicas, it would plan as if it could not rescue.
            if self._view.unready() or not listed_by:
                listed_by = time.monotonic() + BEAT_SECONDS
            elif self._view.cluster.snapshot.help is not Help.NONE or time.monotonic() > listed_by:
                self._round()
            self._metrics.set_watches(self._view.watches())

    def _round(self) -> None:
        version, policy, snapshot = self._view.cluster.seen[0], self._policy.current, self._view.snapshot()
        now, words, detours = time.time(), self._view.last_words(), defaultdict(list)
        for key, detour in snapshot.detours.items():
            detours[key[:2]].append(detour)
        plans, of_owner, due = {}, Counter[tuple[str, str]](), defaultdict(list)
        for waiting in filter(None, list((self._view.pods.known or {}).values())):
            if (namespace := snapshot.namespaces.get(waiting.namespace)) is None:
                continue
            owner = (namespace.name, (owner_of(waiting.pod) or Owner(uid=waiting.uid)).uid)
            basis, plan = _Basis(namespace, policy, detours.get(owner, []), snapshot.help), self._plans.get(waiting.uid)
            if not (plan and plan.waiting is waiting and plan.basis == basis and now < plan.made_at + _PLAN_SECONDS):
                plan = _planned(_Plan(waiting, basis, now, version), plan, snapshot)
            plans[waiting.uid] = plan
            of_owner[owner] += 1
            if (step := plan.step) and now >= _due(plan, step, words.get((namespace.name, waiting.uid), {}), snapshot):
                due[owner].append(plan)
                self._shortages.suspect(() if isinstance(step, Advise) else step.hastened_by)
        self._plans, self._ledger.waiting_owners = plans, of_owner
        self._remaker.tried = {each for each in list(self._remaker.tried) if each.key[:2] in of_owner}
        for owner, own in due.items():
            if remade := [plan for plan in own if isinstance(plan.step, Recreate)]:
                self._queue.add(owner[0], "/".join(owner), partial(self._remake, remade, of_owner[owner]))
            taken = 0
            for plan in own:
                if taken < _AN_OWNER_A_ROUND and not isinstance(plan.step, Recreate):
                    taken += self._queue.add(owner[0], plan.waiting.uid, partial(self._take, plan))
        self._queue.keep_only({*plans, *map("/".join, of_owner)}, snapshot.namespaces)
        self._count(policy, snapshot, now)

    def _is_current(self, plan: _Plan) -> bool:
        is_same_pod = plan.waiting is (self._view.pods.known or {}).get(plan.waiting.key)
        return is_same_pod and plan.basis.policy is self._policy.current

    def _take(self, plan: _Plan) -> None:
        if not self._is_current(plan):
            return
        if isinstance(step := plan.step, Tolerate):
            self._actor.tolerate(plan.waiting, step, plan.basis.policy)
        elif isinstance(step, NoteUngated):
            self._actor.note_ungated(plan.waiting)
        elif isinstance(step, Advise):
            self._advise(plan, step)
        plan.step = None

    def _remake(self, plans: list[_Plan], waiting: int) -> None:
        """Takes an owner's pods in the order of their names, so that two controllers pick the same first one."""
        plans = sorted((each for each in plans if each.step and self._is_current(each)), key=_turn)
        if not plans or not isinstance(step := plans[0].step, Recreate) or not self._may_delete(plans[0], step):
            return
        alike = {p.waiting.uid: p for p in plans if isinstance(p.step, Recreate) and p.step.detour == step.detour}
        pods = [each.waiting for each in alike.values()]
        if not (pods := self._remaker.take(step.detour, pods) if step.is_recorded else pods):
            return
        if objection := self._remaker.objection(pods[0], step, waiting):
            for plan in alike.values():
                self._defer(plan, step, objection)
        elif not step.is_recorded:
            self._ledger.ask(step.detour)
            for plan in alike.values():
                plan.not_before = time.time() + 5
        else:
            for plan in (alike[pod.uid] for pod in pods):
                now = Climb(plan.waiting, plan.basis.namespace, plan.basis.policy, self._view.snapshot()).next_step()
                is_due = now == plan.step and self._may_delete(plan, step)
                if is_due and self._actor.delete(plan.waiting, step, plan.basis.policy):
                    self._remaker.tried.add(step.detour)
                else:
                    plan.made_at = 0
                plan.step = None

    def _may_delete(self, plan: _Plan, step: Recreate) -> bool:
        """Every replica of the webhook must run this policy, and have seen the detour."""
        cluster = self._view.cluster
        if not self._view.sees_all or cluster.snapshot.help_in(plan.waiting.namespace) is not Help.REMAKING:
            return False
        has_seen = not step.is_recorded or cluster.replicas.all_webhooks(
            lambda each: each.detours >= plan.detours_version
        )
        return has_seen and not cluster.replicas.disagreement(plan.basis.policy.digest)

    def _defer(self, plan: _Plan, step: Recreate, objection: Objection) -> None:
        """The pause grows with the time for which the objection has stood. One that passes quickly is no news."""
        plan.objected_since = plan.objected_since or time.time()
        stood = time.time() - plan.objected_since
        plan.not_before = time.time() + (min(stood / 2, _PLAN_SECONDS) if objection.passes else _PLAN_SECONDS)
        if not objection.passes or stood >= _PLAN_SECONDS:
            message = f"No node, and poolfit does not delete the pod: {objection}. Add nodes to its tier"
            self._advise(plan, Advise(0, step.origin, (), "Stranded", message))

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
            for each in snapshot.detours.values()
            if each.step
        )
        self._metrics.waits = waits
        self._metrics.counts.update(missed_pods=missed, stranded_pods=stranded, detours=detours)


def _planned(plan: _Plan, earlier: _Plan | None, snapshot: Snapshot) -> _Plan:
    waiting, record, (namespace, policy, _, _) = plan.waiting, plan.waiting.record, plan.basis
    try:
        climb = Climb(waiting, namespace, policy, snapshot)
        plan.tier, plan.step = climb.origin, climb.next_step()
        is_missed = not record.applied and climb.decision.hold and not policy.audits(namespace.name)
        plan.counts = bool(is_missed or (record.tier and not (plan.tier and plan.tier.is_empty)))
    except Exception:
        log.exception("pod %s is passed over because of this bug; please report it", waiting.key)
    if plan.step and plan.step.due > waiting.since and record.gated and not record.ungated_at:
        plan.step = None if policy.audits(namespace.name) else NoteUngated(0, plan.tier, ())
    if earlier:
        plan.advised, plan.objected_since = earlier.advised, earlier.objected_since
        plan.not_before = earlier.not_before if plan.basis == earlier.basis else 0
        if plan.step and earlier.waiting.awaits_claim:  # No tier could have helped until now.
            plan.not_before = plan.made_at + max(plan.step.due - waiting.since, 0)
    if isinstance(plan.step, Advise) and plan.step.message == plan.advised:
        plan.step = None
    return plan


def _turn(plan: _Plan) -> tuple[int, str]:
    """Sorts db-9 before db-10."""
    return len(plan.waiting.key), plan.waiting.key


def _due(plan: _Plan, step: Remedy, words: dict[str, Word], snapshot: Snapshot) -> float:
    """A lack of capacity ends the wait, unless it was reported before the pod's last step."""
    if step.hastened_by and all(tier.name in snapshot.short for tier in step.hastened_by):
        return plan.not_before
    refused_at = shortage_since(words, step.hastened_by, snapshot.nodes) if words else None
    is_refused = refused_at and refused_at > plan.waiting.last_step_at
    return max(min(step.due, refused_at) if refused_at and is_refused else step.due, plan.not_before)
