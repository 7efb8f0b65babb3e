"""Gathers what `why` reports on some pods, as far as the user's rights allow."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from webhook.cluster.api import Api, ClusterError, Object
from webhook.cluster.installation import Installation
from webhook.cluster.objects import FOR_PREVIEWS, STORAGE, Objects
from webhook.cluster.replicas import read_replicas
from webhook.cluster.resources import NODES, PODS, RUNTIME_CLASSES, Resource
from webhook.commands.explain.steps import explain_one
from webhook.commands.shortages import shortages_told
from webhook.commands.why.ask_webhook import ask_webhook
from webhook.commands.why.heard import Heard, hear
from webhook.commands.why.obstacle import Obstacle, obstacle_of
from webhook.commands.why.subject import Subject
from webhook.commands.workloads import Workload, Workloads
from webhook.documents.objects import Found
from webhook.engine.record.record import Record, record_of
from webhook.engine.tiers.policy import Policy
from webhook.fleet.api_defaults import ApiDefaults
from webhook.fleet.location import Location, Pools
from webhook.fleet.submitted import has_finished, schedulers_complaint
from webhook.fleet.verdict import State, Target, state_of, verdicts
from webhook.policy.faults import PolicyError

_MOST_DRY_RUNS = 20


@dataclass(frozen=True)
class Account:
    """What is known of one pod, or of the template of a workload that has no pods."""

    target: Target | None
    source: str
    """Where the target came from: `policy` or `webhook`."""
    state: State | None = None
    name: str | None = None
    phase: str | None = None
    node: str | None = None
    pool: str | None = None
    record: Record | None = None
    obstacle: Obstacle | None = None
    complaint: str | None = None
    not_started: str | None = None
    """Why the kubelet has not started a pod that has its node."""
    refusal: str | None = None
    """What an autoscaler says of it."""
    advice: str | None = None
    """Why poolfit's controller does not help it."""


@dataclass
class Inquiry:
    subject: Subject
    accounts: list[Account] = field(default_factory=list)
    unseen: list[str] = field(default_factory=list)
    """What the user has no right to read."""
    notes: list[str] = field(default_factory=list)

    @property
    def is_stuck(self) -> bool:
        return bool(self.subject.failure) or any(account.obstacle for account in self.accounts)


class Inquirer:
    def __init__(self, api: Api, subject: Subject, installation: Installation, given: Policy | None) -> None:
        self._api, self._installation, self._is_given = api, installation, given is not None
        self._inquiry = Inquiry(subject, unseen=list(subject.unseen))
        manifests = subject.pods or ([subject.controller] if subject.controller else [])
        self._workloads = [each for manifest in manifests for each in Workloads().of(Found(manifest, api.host))]
        self._policy = given or self._installed_policy(installation)

        # A pod that exists has what its RuntimeClass adds, and only claims lead to volumes.
        needless: list[Resource[Any]] = [RUNTIME_CLASSES] if subject.pods else []
        needless += [] if any(each.pod.spec.has_claims for each in self._workloads) else STORAGE
        wanted = [each for each in FOR_PREVIEWS if each not in needless] if self._policy else [NODES]
        self._objects = Objects(wanted)
        self._objects.read(api, namespace=subject.name.namespace)
        self._snapshot = self._objects.snapshot(installation)
        self._inquiry.unseen += [each.plural for each in self._objects.unseen]
        self._answers: dict[str, Target | None] = {}

    def _installed_policy(self, installation: Installation) -> Policy | None:
        where = f"ConfigMap {installation.namespace}/{installation.config_map}"
        try:
            if loaded := installation.policy(self._api):
                return loaded.policy
            self._inquiry.notes.append(f"There is no {where}.")
        except PolicyError:
            self._inquiry.notes.append(f"The policy in {where} is invalid; `poolfit doctor` has its faults.")
        except ClusterError as error:
            if error.status != 403:
                raise
            self._inquiry.unseen.append(f"the policy ({where})")
        return None

    def inquire(self) -> Inquiry:
        targets = self._targets_by_policy(self._policy) if self._policy else {}
        self._inquiry.accounts = [self._account(workload, targets.get(workload.name)) for workload in self._workloads]
        self._inquiry.notes += self._shortages(self._policy) if self._policy else ()
        self._inquiry.notes = list(dict.fromkeys(self._inquiry.notes))
        return self._inquiry

    def _shortages(self, policy: Policy) -> list[str]:
        records = (
            each
            for account in self._inquiry.accounts
            for each in (account.record, account.target and account.target.record)
        )
        tiers = {each.tier for each in records if each and each.overflow}
        try:
            told = shortages_told(read_replicas(self._api, self._installation), policy) if tiers else {}
        except ClusterError as error:
            if error.status != 403:
                raise
            self._inquiry.unseen.append("which tiers are short")
            return []
        return [f"T{message[1:]}." for name, message in told.items() if name in tiers]

    def _targets_by_policy(self, policy: Policy) -> dict[str | None, Target]:
        subject, snapshot, defaults = self._inquiry.subject, self._snapshot, ApiDefaults(self._objects)
        if not subject.pods:
            namespace = snapshot.namespace(subject.name.namespace)
            explained = (explain_one(each, namespace, policy, snapshot, defaults) for each in self._workloads)
            return {each.workload.name: Target.of(each.decision, each.audit) for each in explained}
        siblings = self._siblings() if subject.name.kind == "Pod" and policy.has_splits else self._workloads
        pods = {each.name: (each.pod, Location.of(each.given)) for each in siblings if not has_finished(each.manifest)}
        for each in self._workloads:  # A pod that has finished, or whose siblings are unseen, is judged alone.
            pods.setdefault(each.name, (each.pod, replace(Location.of(each.given), owner=None)))
        anew = ((defaults.pod(pod, subject.name.namespace), location) for pod, location in pods.values())
        found = verdicts(anew, policy, snapshot, self._objects[NODES])
        return {each.pod.meta.name: each.target for each in found}

    def _siblings(self) -> list[Workload]:
        """Lists the pods of the pod's owner, since they decide whether it is off its split."""
        own = self._workloads[0]
        try:
            pages = list(self._api.pages(PODS.path_in(own.namespace), Object))
        except ClusterError as error:
            if error.status != 403:
                raise
            self._inquiry.unseen.append("the other pods of its owner")
            return []
        owners = own.manifest["metadata"].get("ownerReferences")
        found = (pod for page in pages for pod in page.items or () if pod["metadata"].get("ownerReferences") == owners)
        return [each for pod in found for each in Workloads().of(Found({**pod, "kind": "Pod"}, self._api.host))]

    def _account(self, workload: Workload, by_policy: Target | None) -> Account:
        answer, pod, manifest = self._webhooks_answer(workload), workload.given, workload.manifest
        target, source = (answer, "webhook") if answer else (by_policy, "policy")
        if workload.kind != "Pod":
            return Account(target, source)
        nodes, record, node, location = self._objects[NODES], record_of(pod), pod.spec.node_name, Location.of(pod)
        state = state_of(location, target, nodes) if target else None
        # A dry run takes the next free slot, so another part of the same split tells nothing about this pod.
        if answer and record and record.split and record.split == answer.record.split:
            state = state if record.tier == answer.record.tier else State.IN_PLACE
        phase = "Terminating" if pod.meta.deletion_timestamp else manifest["status"].get("phase")
        pool = Pools(nodes, self._policy).name(location) if node else None
        known = (target, source, state, workload.name, phase, node, pool, record)
        if node or phase != "Pending":
            return Account(*known, not_started=_not_started(manifest))
        complaint = schedulers_complaint(manifest)
        seen = nodes if NODES in self._objects.known else None
        obstacle, uid = obstacle_of(pod, workload.pod, record, complaint, seen), manifest["metadata"].get("uid")
        return Account(*known, obstacle, complaint, None, self._heard.refusals.get(uid), self._heard.advice.get(uid))

    @cached_property
    def _heard(self) -> Heard:
        try:
            return hear(self._api, self._inquiry.subject.name.namespace)
        except ClusterError as error:
            if error.status != 403:
                raise
            self._inquiry.unseen.append("events")
            return Heard({}, {})

    def _webhooks_answer(self, workload: Workload) -> Target | None:
        """The webhook sees all of the cluster, so it is asked where the user does not."""
        if self._is_given or (self._policy and not self._snapshot.unseen):
            return None
        pod = workload.pod
        alike = repr((pod.spec, pod.meta.owner_references, pod.labels, pod.annotations))
        if alike not in self._answers and len(self._answers) < _MOST_DRY_RUNS:
            self._answers[alike] = self._ask_webhook(workload)
        elif alike not in self._answers:
            self._inquiry.notes.append(f"The webhook was asked about the first {_MOST_DRY_RUNS} kinds of pod only.")
        return self._answers.get(alike)

    def _ask_webhook(self, workload: Workload) -> Target | None:
        try:
            return ask_webhook(self._api, workload)
        except ClusterError as error:
            if error.status is None:
                raise
            is_refused = error.status == 403 and "cannot create resource" in str(error)
            cause = "you may not create pods here" if is_refused else str(error)
            self._inquiry.notes.append(f"The webhook could not be asked by a dry run: {cause}.")
            return None


def _not_started(manifest: Object) -> str | None:
    status = manifest["status"]
    containers = [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]
    states = (each.get("state", {}).get("waiting") for each in containers if status.get("phase") == "Pending")
    return next((": ".join(filter(None, (each.get("reason"), each.get("message")))) for each in states if each), None)
