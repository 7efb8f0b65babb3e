"""Pods that must not be steered."""

from msgspec import Struct

from webhook.engine.basics.reasons import Reason
from webhook.engine.basics.wording import listed, quoted
from webhook.engine.checks.demand import Demand
from webhook.engine.pod import Namespace, Pod
from webhook.engine.snapshot.snapshot import Snapshot
from webhook.engine.tiers.policy import Policy

IGNORE = "poolfit.dev/ignore"
MIRROR = "kubernetes.io/config.mirror"
_FARGATE_PROFILE = "eks.amazonaws.com/fargate-profile"


class Skip(Struct, frozen=True):
    reason: Reason
    message: str


def exemption(pod: Pod, namespace: Namespace, policy: Policy, snapshot: Snapshot) -> Skip | None:
    """Returns why the pod gets neither a tier nor a machine type, or None."""
    if MIRROR in pod.annotations:
        return Skip(Reason.MIRROR_POD, "it is the mirror of a static pod")
    if pod.labels.get(IGNORE) == "true":
        return Skip(Reason.IGNORE_LABEL, f"the pod has the label {IGNORE}=true")
    if namespace.labels.get(IGNORE) == "true":
        return Skip(Reason.IGNORE_LABEL, f"the namespace has the label {IGNORE}=true")
    if namespace.name in policy.skip_namespaces:
        return Skip(Reason.SKIPPED_NAMESPACE, f"the policy skips namespace {quoted(namespace.name)}")
    for owner in pod.meta.owner_references or ():
        if owner.kind in policy.skip_owners:
            return Skip(Reason.SKIPPED_OWNER, f"the policy skips pods owned by a {owner.kind}")
    if not snapshot.calls_webhook(namespace, pod.labels):
        return Skip(Reason.OUT_OF_SCOPE, "the webhook's selectors leave the pod out, so poolfit is never called for it")
    return None


def given_node(pod: Pod) -> Skip | None:
    if pod.spec.node_name:
        return Skip(Reason.NODE_NAME, "the pod names its node")
    if pod.spec.scheduler_name == "fargate-scheduler" or _FARGATE_PROFILE in pod.labels:
        return Skip(Reason.FARGATE, "Fargate makes a node for the pod, and that is in no pool")
    for owner in pod.meta.owner_references or ():
        if owner.kind == "DaemonSet":
            return Skip(Reason.DAEMONSET, "a DaemonSet chooses its pods' nodes")
    return None


def own_destination(pod: Pod, demand: Demand, policy: Policy) -> Skip | None:
    """Returns why the pod gets no tier, or None. Such a pod may still get a machine type."""
    if skip := given_node(pod):
        return skip
    if demand.picked and not any(map(policy.has_tier_with, demand.picked)):
        return Skip(Reason.OWN_NODES, f"the pod picks nodes that are no tier, by {listed(demand.picked[0])}")
    return None
