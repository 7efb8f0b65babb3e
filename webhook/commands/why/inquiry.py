"""Puts together what can be seen of some pods."""

from dataclasses import dataclass, field

from webhook.cluster.api import Api, ClusterError, Object
from webhook.cluster.installation import Installation
from webhook.cluster.objects import FOR_PREVIEWS, STORAGE, Objects
from webhook.cluster.resources import LIMIT_RANGES, NODES, RUNTIME_CLASSES
from webhook.commands.why.fresh_decision import FreshDecision, by_policy, by_webhook
from webhook.commands.why.obstacle import Obstacle, obstacle_of
from webhook.commands.why.subject import Subject
from webhook.commands.workloads import Workload, Workloads
from webhook.documents.objects import Found
from webhook.engine.record.record import Record, record_of
from webhook.engine.tiers.policy import Policy
from webhook.fleet.location import Location, Pools
from webhook.fleet.submitted import schedulers_complaint
from webhook.policy.faults import PolicyError

_MOST_DRY_RUNS = 20


@dataclass(frozen=True)
class Account:
    """Of one pod, or of the template of a workload that has none."""

    name: str | None
    phase: str | None
    node: str | None
    pool: str | None
    record: Record | None
    fresh: FreshDecision | None
    obstacle: Obstacle | None = None
    complaint: str | None = None
    not_started: str | None = None
    """Why the kubelet has not started a pod that has its node."""

    @property
    def would_change(self) -> bool:
        now, then = self.fresh, self.record if self.record and self.record.applied else Record(v=1)
        if now is None or now.denied or (now.split and now.split == then.split and now.source == "webhook"):
            return False
        added = then.added
        if now.added.node_selector != (added.node_selector if added else {}):
            return True
        if now.added.node_affinity.required != (added.node_affinity.required if added else []):
            return True
        lacking = set(now.added.tolerations).difference(added.tolerations if added else ())
        return bool(lacking) or (not now.audit and now.machine_type != then.machine_type)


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
        self._api, self._is_given = api, given is not None
        self._inquiry = Inquiry(subject, unseen=list(subject.unseen))
        manifests = subject.pods or ([subject.controller] if subject.controller else [])
        self._workloads = [each for manifest in manifests for each in Workloads().of(Found(manifest, api.host))]
        self._policy = given or self._installed_policy(installation)

        # A pod that exists has what a LimitRange or a RuntimeClass adds, and only claims lead to volumes.
        needless = [LIMIT_RANGES, RUNTIME_CLASSES] if subject.pods else []
        needless += [] if any(each.pod.spec.has_claims for each in self._workloads) else STORAGE
        wanted = [each for each in FOR_PREVIEWS if each not in needless] if self._policy else [NODES]
        self._objects = Objects(wanted)
        self._objects.read(api, namespace=subject.name.namespace)
        self._snapshot = self._objects.snapshot(installation)
        self._inquiry.unseen += [each.plural for each in self._objects.unseen]
        self._answers: dict[str, FreshDecision | None] = {}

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
        self._inquiry.accounts = [self._account(workload) for workload in self._workloads]
        self._inquiry.notes = list(dict.fromkeys(self._inquiry.notes))
        return self._inquiry

    def _account(self, workload: Workload) -> Account:
        fresh, pod, manifest = self._fresh(workload), workload.given, workload.manifest
        if workload.kind != "Pod":
            return Account(None, None, None, None, None, fresh)
        nodes, record, node = self._objects[NODES], record_of(pod), pod.spec.node_name
        phase = "Terminating" if "deletionTimestamp" in manifest["metadata"] else manifest["status"].get("phase")
        if node or phase != "Pending":
            pool = Pools(nodes, self._policy).name(Location.of(pod)) if node else None
            return Account(workload.name, phase, node, pool, record, fresh, not_started=_not_started(manifest))
        complaint = schedulers_complaint(manifest)
        seen = list(nodes.values()) if NODES in self._objects.known else None
        obstacle = obstacle_of(pod, workload.pod, record, complaint, seen)
        return Account(workload.name, phase, None, None, record, fresh, obstacle, complaint)

    def _fresh(self, workload: Workload) -> FreshDecision | None:
        """The webhook sees all of the cluster, so it is asked where the user does not."""
        if not self._is_given and (self._policy is None or self._snapshot.unseen):
            pod = workload.pod
            alike = repr((pod.spec, pod.meta.owner_references, pod.labels, pod.annotations))
            if alike not in self._answers and len(self._answers) < _MOST_DRY_RUNS:
                self._answers[alike] = self._ask_webhook(workload)
            elif alike not in self._answers:
                self._inquiry.notes.append(f"The webhook was asked about the first {_MOST_DRY_RUNS} kinds of pod only.")
            if answer := self._answers.get(alike):
                return answer
        return by_policy(workload, self._policy, self._snapshot, self._objects) if self._policy else None

    def _ask_webhook(self, workload: Workload) -> FreshDecision | None:
        try:
            return by_webhook(self._api, workload)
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
