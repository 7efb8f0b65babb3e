"""What each replica runs, whether the policy has the controller that it needs, and what that has recorded."""

import time
from collections import Counter
from collections.abc import Iterator

from webhook.cluster.api import Api, ClusterError
from webhook.cluster.detours import MOST_DETOURS, NAME, read_stored
from webhook.cluster.installation import Installation
from webhook.cluster.replicas import CONTROLLER, WEBHOOK, Replicas, read_replicas
from webhook.commands.doctor.finding import Finding, fault, note, ok
from webhook.commands.shortages import shortages_told
from webhook.engine.basics.wording import counted, listed, quoted
from webhook.engine.snapshot.snapshot import PAUSED, is_paused
from webhook.engine.tiers.policy import Policy
from webhook.fleet.census import Census
from webhook.fleet.move.journal import Journal


def check_controller(api: Api, installation: Installation, census: Census, *, is_installed: bool) -> Iterator[Finding]:
    """`is_installed` says that the census has the cluster's own policy, which every replica should then run."""
    policy = census.policy
    yield from _check_pauses(installation, census)
    try:
        replicas = read_replicas(api, installation)
        yield from _check_replicas(replicas, policy.digest if is_installed else None)
        yield from _check_components(replicas, policy)
        yield from _check_shortages(replicas, policy)
        yield from _check_moves(Journal(api, installation), census)
        yield from _check_detours(api, installation) if policy.rescue_after is not None else ()
    except ClusterError as error:
        yield note("controller-unchecked", str(error), "run doctor as someone who may read that")


def _check_shortages(replicas: Replicas, policy: Policy) -> Iterator[Finding]:
    for message in shortages_told(replicas, policy).values():
        yield note("tier-short", message, "nothing, in a stock-out; else raise the pool's limit, or correct the tier")


def _check_pauses(installation: Installation, census: Census) -> Iterator[Finding]:
    if paused := sorted(name for name, each in census.snapshot.namespaces.items() if is_paused(each)):
        where = "anywhere" if installation.namespace in paused else f"in namespace {listed(paused)}"
        remedy = f"to go on: kubectl annotate namespace {' '.join(paused[:8])} {PAUSED}-"
        yield note("paused", f"poolfit is paused, and deletes and evicts no pod {where}", remedy)


def _check_replicas(replicas: Replicas, digest: str | None) -> Iterator[Finding]:
    for name, replica in sorted(replicas.live().items(), key=lambda each: (each[1].role != WEBHOOK, each[0])):
        runs = f"the {replica.role} {name} runs policy {replica.policy}"
        if replica.error:
            yield fault("replica-stale", f"{runs}, and cannot load its file: {replica.error}", "correct the policy")
        elif digest not in (None, replica.policy):
            remedy = "give the kubelet two minutes to deliver it; until then no pod is deleted or evicted"
            yield fault("replica-stale", f"{runs}, and the ConfigMap has {digest}", remedy)
        else:
            yield ok("replica-runs", runs)
    if not replicas.live(WEBHOOK):
        message = "no replica of the webhook says what it runs, so no pod is deleted or evicted"
        yield note("replicas-unknown", message, "apply the manifests or the chart of this version, with its image")


def _check_moves(journal: Journal, census: Census) -> Iterator[Finding]:
    journal.read()
    tended = {move.uid for move in journal.record.moves if time.time() < move.until}
    for workload, pods in sorted(census.workloads.items()):
        released = (each for each in pods if each.template.is_released and not each.is_stopping)
        for pod in (each for each in released if each.uid not in tended):
            message = f"{workload}: a move that was broken off has left pod {pod.name} outside its ReplicaSet"
            yield fault("pod-released", message, "`poolfit move --apply`, or any controller, gives it back", *workload)
    for road in sorted(road for road, brake in journal.record.brakes.items() if brake.is_on):
        message = f"moves to tier {quoted(road.partition(' ')[0])} are stopped for now, since two have failed in a row"
        yield note("tier-braked", message, "`kubectl get events -A --field-selector reason=MoveFailed` has the causes")


def _check_components(replicas: Replicas, policy: Policy) -> Iterator[Finding]:
    controllers = replicas.live(CONTROLLER).values()
    if waiting := [tier.name for tier in policy.all_tiers if tier.overflow_after]:
        if controllers:
            yield ok("controller-runs", "a controller runs, and opens overflow tiers to pods that wait")
        else:
            message = f"tier {listed(waiting)} overflows after a wait, and without a controller its pods do not wait"
            yield fault("controller-missing", message, "add the component controller, or set controller.enabled")
    wanted = (
        ("rescue", "rescue", any(each.rescues for each in controllers), policy.rescue_after is not None),
        ("moveBack", "move-back", any(each.moves for each in controllers), policy.move_back),
    )
    for key, component, runs, is_wanted in wanted:
        if is_wanted and runs:
            yield ok(f"{component}-runs", f"a controller runs with the rights that {key} needs")
        elif is_wanted:  # Pods are placed as safely as without the key, so this is no fault.
            message = f"the policy has {key}, and no controller runs with the rights for it"
            remedy = f"add the components controller and {component}, or set controller.enabled and {key}.enabled"
            yield note(f"{component}-missing", message, remedy)


def _check_detours(api: Api, installation: Installation) -> Iterator[Finding]:
    stored = read_stored(api, installation)
    for tier, count in sorted(Counter(each.tier for each in stored.by_key.values() if each.step).items()):
        message = (
            f"a detour leads out of tier {quoted(tier)} for {counted(count, 'owner')}, whose pods found no node there"
        )
        yield note("tier-detoured", message, "nothing, if that was a shortage; else correct the tier or its pool")
    if stored.damaged or len(stored.by_key) >= MOST_DETOURS:
        state = f"has {counted(stored.damaged, 'damaged line')}" if stored.damaged else "is full"
        yield note(
            "detours-unrecorded", f"ConfigMap {NAME} {state}, so some pods wait longer", "see the controller's log"
        )
