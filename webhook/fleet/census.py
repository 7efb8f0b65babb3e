"""A cluster's pods by workload, with the verdict on each. `doctor`, `move` and the controller all go by this."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from webhook.cluster.api import Api
from webhook.cluster.informer import list_all
from webhook.cluster.objects import Objects
from webhook.cluster.resources import NODES
from webhook.engine.pod import Pod
from webhook.engine.snapshot.snapshot import Snapshot
from webhook.engine.tiers.policy import Policy
from webhook.fleet.api_defaults import ApiDefaults
from webhook.fleet.fit import Occupancy
from webhook.fleet.owners import PLACEHOLDER, WorkloadName
from webhook.fleet.running import PodTemplate, Running, annotations_read_by, decoded, running_pods
from webhook.fleet.verdict import State, Verdict, verdicts


class Judged(NamedTuple):
    running: Running
    verdict: Verdict

    @property
    def is_astray(self) -> bool:
        return self.verdict.state not in (State.IN_PLACE, State.LEFT_ALONE)

    @property
    def is_under_floor(self) -> bool:
        return self.verdict.state is State.OFF_SPLIT and bool(self.verdict.balance and self.verdict.balance.under_floor)


class Census:
    """Holds one moment of the cluster. Make a new one to see changes."""

    def __init__(self, pods: Iterable[Running], objects: Objects, snapshot: Snapshot, policy: Policy) -> None:
        self.nodes, self.defaults, self.snapshot, self.policy = objects[NODES], ApiDefaults(objects), snapshot, policy
        self.workloads: dict[WorkloadName, list[Running]] = defaultdict(list)
        for pod in pods:
            self.workloads[pod.template.workload].append(pod)
        self.workloads = dict(self.workloads)

    @classmethod
    def taken(cls, api: Api, objects: Objects, snapshot: Snapshot, policy: Policy) -> "Census":
        pods = list_all(api, running_pods(annotations_read_by(policy)), {})[0]
        return cls(pods.values(), objects, snapshot, policy)

    def live(self, workload: WorkloadName) -> list[Running]:
        """Returns the pods that the workload counts as its own."""
        return [pod for pod in self.workloads.get(workload, ()) if not (pod.is_stopping or pod.template.is_released)]

    def judged(self, workload: WorkloadName, *, exact: bool = False) -> list[Judged]:
        """The order is always the same, so that a preview and a move pick the same pods of a split."""
        pods = sorted(self.live(workload), key=lambda pod: (pod.template.encoded, pod.name))
        located = {replace(decoded(pod.template).location, node_name=pod.node): pod for pod in pods}
        anew = {each: self._as_made_anew(each) for each in {pod.template for pod in pods}}
        submitted = ((anew[pod.template], location) for location, pod in located.items())
        found = verdicts(submitted, self.policy, self.snapshot, self.nodes, exact=exact)
        return [Judged(located[each.location], each) for each in found]

    def _as_made_anew(self, template: PodTemplate) -> Pod:
        return self.defaults.pod(decoded(template).submitted, template.workload.namespace)

    @cached_property
    def occupancy(self) -> Occupancy:
        """Placeholders are left out, since they give way to any pod."""
        occupancy = Occupancy(self.nodes, self.snapshot)
        for pods in self.workloads.values():
            alike: defaultdict[tuple[PodTemplate, bool], Counter[str | None]] = defaultdict(Counter)
            for pod in pods:
                alike[pod.template, pod.is_stopping][pod.node] += 1
            for (template, is_stopping), hosts in alike.items():
                given = decoded(template).given
                if is_stopping:  # It still takes room, but a spread does not count it.
                    given = replace(given, metadata=replace(given.meta, deletion_timestamp=""))
                if PLACEHOLDER not in given.labels:
                    occupancy.add_all(given, hosts)
        return occupancy
