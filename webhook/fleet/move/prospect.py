"""How a pod would be moved, or why it stays. The preview and the move itself both ask here."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from webhook.cluster.api import Api, ClusterError, Object
from webhook.cluster.informer import list_all
from webhook.cluster.resources import CLAIMS
from webhook.engine.decide import decide
from webhook.engine.nodes.node_kind import HOSTNAME
from webhook.engine.pod import Owner, Pod
from webhook.engine.tiers.owners import owner_of
from webhook.fleet.census import Census, Judged
from webhook.fleet.fit import Fit
from webhook.fleet.move.budgets import BUDGETS, Budget, objection_of
from webhook.fleet.move.release import as_released
from webhook.fleet.objection import Objection
from webhook.fleet.owners import TEMPLATE_HASH
from webhook.fleet.protection import has_local_data, protection_of
from webhook.fleet.rehearse import Rehearsal, new_pod, rehearse
from webhook.fleet.replacing import read_owner
from webhook.fleet.running import Running, decoded
from webhook.fleet.verdict import State

ONLY_REPLICA = Objection("it is its workload's only replica")
LOCAL_DATA = Objection("it keeps its data in a volume that is deleted with it")
NEEDED_BY_TWIN = Objection("the other pod of its StatefulSet seems unready without it, so it would not be made again")
_TOGETHER_SECONDS = 30
_ON_MANY_NODES = frozenset(("ReadWriteMany", "ReadOnlyMany"))


class Consent(NamedTuple):
    """What moves only when a person says so."""

    single: bool = False
    local_data: bool = False


class Prospect(NamedTuple):
    pod: Pod
    """The replacement as it will be submitted, at the size that its template and admission give it now."""
    owner: Object
    gap: str | None
    """Why it cannot run beside the old pod, which must then be evicted first."""
    rehearsal: Rehearsal
    budget: Objection | None
    """One that passes."""


def why_it_stays(pod: Judged, census: Census, consent: Consent) -> Objection | None:
    """Gives the reasons that need no call to the API server."""
    running = pod.running
    given, node = decoded(running.template).given, census.nodes.get(running.node or "")
    if protection := protection_of(given, running.age, node, census.snapshot):
        return Objection(protection)
    if not consent.local_data and has_local_data(given):
        return LOCAL_DATA
    return ONLY_REPLICA if not consent.single and len(census.live(running.template.workload)) < 2 else None


def why_not_taken(pod: Judged) -> Objection | None:
    """Says why the pod's tier may not take its replacement."""
    target, placement = pod.verdict.target, pod.verdict.decision.placement
    if target.kept_off and pod.verdict.state is State.KEPT_OFF:
        return Objection(f"it belongs on tier {target.kept_off.name}, but {target.cause}")
    return Objection(f"its tier may not take it: {placement.doubt}") if placement and placement.doubt else None


class Prospector:
    """Remembers what it has read, so make a new one for each census."""

    def __init__(self, api: Api, census: Census) -> None:
        self._api, self._census = api, census
        self._owner = cache(lambda namespace, owner: read_owner(api, namespace, owner))
        self._budgets = cache(lambda namespace: list(list_all(api, BUDGETS, {}, namespace)[0].values()))
        self._rehearsals: dict[tuple[str, int | None], Rehearsal] = {}

    def of(self, pod: Judged) -> Prospect | Objection:
        try:
            return self._of(pod)
        except ClusterError as error:
            if error.status != 403:
                raise
            return Objection(f"poolfit cannot tell whether that is safe: {error}")

    def _of(self, judged: Judged) -> Prospect | Objection:
        running, verdict, given = judged.running, judged.verdict, decoded(judged.running.template).given
        owner = self._owner(running.namespace, owner_of(given))
        if isinstance(owner, Objection):
            return owner
        exclusive = list(self._exclusive_claims(given))
        if shared := self._shared_with_neighbour(running, exclusive):
            # The scheduler would bind the replacement to another node, where its volume could never attach.
            return Objection(f"it shares the ReadWriteOnce claim {shared} with another pod on its node")
        ordinal = verdict.location.slot if verdict.location.has_ordinal else None
        if _needs_its_twin(owner, ordinal, self._census.live(running.template.workload)):
            return NEEDED_BY_TWIN
        gap = self._gap(judged, owner, exclusive)
        if gap and (unknown := _unknown_room(owner["spec"]["template"]["spec"], judged)):
            return Objection(
                f"it would be evicted first, and poolfit cannot tell where there is room for its {unknown}"
            )
        budgets: list[Budget] = self._budgets(running.namespace)
        if (budget := objection_of(budgets, given.labels, surges=not gap)) and not budget.passes:
            return budget
        if (key := (running.template.owner, ordinal)) not in self._rehearsals:
            self._rehearsals[key] = rehearse(self._api, owner, ordinal)
        rehearsal = self._rehearsals[key]
        if refusal := rehearsal.objection(needs_decision=False):
            return refusal
        defaults = self._census.defaults
        made = rehearsal.pod or defaults.pod(msgspec.convert(new_pod(owner, ordinal), Pod), running.namespace)
        sizes = {name: getattr(made.spec, name) for name in ("containers", "init_containers", "resources", "overhead")}
        pod = replace(verdict.pod, spec=replace(verdict.pod.spec, **sizes))
        return self._other_decision(judged, pod) or Prospect(pod, owner, gap, rehearsal, budget)

    def _other_decision(self, judged: Judged, pod: Pod) -> Objection | None:
        """A pod that was resized in place is replaced at its template's size, and that may be for another tier."""
        census, was = self._census, judged.verdict.decision
        namespace = census.snapshot.namespace(judged.running.namespace)
        slot = was.division.slot if was.division else None
        now = decide(pod, namespace, census.policy, census.snapshot.as_usual(), slot=slot, changes=False)
        is_alike = (now.tier, now.outcome) == (was.tier, was.outcome)
        return None if is_alike else Objection(f"its replacement would differ from it: {now.message}")

    def _gap(self, judged: Judged, owner: Object, exclusive: list[str]) -> str | None:
        references = owner["metadata"].get("ownerReferences", ())
        above: Object = next((each for each in references if each.get("controller")), {})
        if above.get("kind") != "Deployment" or TEMPLATE_HASH not in owner["spec"]["selector"].get("matchLabels", ()):
            return f"it belongs to a {above.get('kind') or owner['kind']}"
        deployment = self._owner(judged.running.namespace, msgspec.convert(above, Owner))
        if isinstance(deployment, Objection):
            return deployment.text
        strategy = deployment["spec"]["strategy"]
        if strategy["type"] == "Recreate":
            return "its Deployment has the strategy Recreate"
        if str(strategy["rollingUpdate"]["maxSurge"]) in ("0", "0%"):
            return "its Deployment has maxSurge: 0"
        if exclusive:
            return "it has a ReadWriteOnce claim"
        return None if self._has_spare_domain(judged) else "its anti-affinity leaves no spare domain"

    def _has_spare_domain(self, judged: Judged) -> bool:
        """Hosts always count as spare, since an autoscaler can bring another."""
        old, node, decision = decoded(judged.running.template).given, judged.running.node, judged.verdict.decision
        if all(term.topology_key == HOSTNAME for term in old.spec.anti_affinity_terms):
            return True
        occupancy = self._census.occupancy
        with occupancy.supposing(old, node, -1):
            without = Fit(occupancy, judged.verdict.pod).shunned
            with occupancy.supposing(as_released(old), node, 1):
                beside = Fit(occupancy, judged.verdict.pod).shunned
        nodes = [each for each in occupancy.nodes.values() if each.matches(decision.added.preferred_nodes)]
        declared = decision.tier.labels if decision.tier else {}
        for key in {key for key, _ in beside - without} - {HOSTNAME}:
            domains = {each.labels.get(key, "") for each in nodes}.union(declared.get(key, ()))
            if all((key, domain) in beside for domain in domains):
                return False
        return True

    def _exclusive_claims(self, pod: Pod) -> Iterator[str]:
        for name in pod.spec.claim_names:
            claim = self._api.find(CLAIMS.path_of(f"{pod.meta.namespace}/{name}")) or {}
            if _ON_MANY_NODES.isdisjoint((claim.get("status") or {}).get("accessModes") or ()):
                yield name

    def _shared_with_neighbour(self, pod: Running, claims: list[str]) -> str | None:
        workloads = self._census.workloads.items() if claims else ()
        nearby = (each for name, pods in workloads if name.namespace == pod.namespace for each in pods)
        others = (each for each in nearby if each.node == pod.node and each is not pod and not each.is_stopping)
        return next(
            (name for each in others for name in decoded(each.template).given.spec.claim_names if name in claims), None
        )


def _needs_its_twin(owner: Object, ordinal: int | None, pods: list[Running]) -> bool:
    """Under OrderedReady a second pod is made only while the first is ready, which a quorum of two never is alone.

    The sign of that is that the older pod became ready again together with the younger.
    """
    spec = owner["spec"]
    if spec.get("podManagementPolicy") != "OrderedReady" or len(pods) != 2:
        return False
    older, younger = sorted(pods, key=lambda pod: pod.created)
    is_second = ordinal != (spec.get("ordinals") or {}).get("start", 0)
    return is_second and younger.created < (older.ready_since or 0) <= (younger.ready_since or 0) + _TOGETHER_SECONDS


def _unknown_room(template: Object, judged: Judged) -> str | None:
    """Names what the scheduler, or another, would go by, and poolfit's search for room does not."""
    containers = [*template["containers"], *template.get("initContainers", ())]
    ports = [port for each in containers for port in each.get("ports", ())]
    demand = judged.verdict.decision.demand
    unknown = {
        "resourceClaims": template.get("resourceClaims") or (demand and demand.devices),
        "host ports": any(port.get("hostPort") or template.get("hostNetwork") for port in ports),
        "scheduling gates": template.get("schedulingGates"),
        "scheduler": template.get("schedulerName", "default-scheduler") != "default-scheduler",
    }
    return next(filter(unknown.get, unknown), None)
