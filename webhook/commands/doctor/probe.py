"""Whether the webhook really answers. Under `failurePolicy: Ignore` nothing else tells."""

from collections.abc import Iterable, Iterator

import msgspec

from webhook.cluster.api import Api, ClusterError, Object
from webhook.cluster.dry_run import PROBE, dry_run
from webhook.cluster.installation import Installation
from webhook.commands.doctor.finding import Finding, fault, note, ok
from webhook.engine.basics.reasons import Reason
from webhook.engine.basics.wording import listed
from webhook.engine.pod import Namespace, Pod
from webhook.engine.record.record import Record
from webhook.engine.snapshot.snapshot import Snapshot
from webhook.engine.steps.skip import exemption
from webhook.engine.tiers.policy import Policy

_MOST_NAMESPACES = 5


def check_answering(
    api: Api,
    installation: Installation,
    webhook: Object,
    snapshot: Snapshot,
    namespaces: Iterable[Namespace],
    policy: Policy | None,
    own: bool,
) -> Iterator[Finding]:
    """Sends a dry-run pod. `own` is true if the policy came from the cluster, so that the webhook should run it."""
    pod = msgspec.convert(PROBE, Pod)
    usable = [
        each.name
        for each in namespaces
        if snapshot.calls_webhook(each, {}) and not (policy and exemption(pod, each, policy, snapshot))
    ]
    obstacle = "the webhook's selectors and the policy leave it no namespace"
    for name in sorted(usable, key=lambda name: (name != "default", name))[:_MOST_NAMESPACES]:
        try:
            record, _ = dry_run(api, name, PROBE)
        except ClusterError as error:
            if f'failed calling webhook "{webhook["name"]}"' in str(error):
                yield _silent(installation, f"new pods are being refused: {error}")
                return
            obstacle = str(error)  # A quota, RBAC or another webhook refused it. The next namespace may do.
            continue
        if record is None:
            yield _silent(
                installation, f"a dry-run pod in namespace {name} came back unseen, so new pods miss placement"
            )
        else:
            yield from _answered(name, record, installation, policy, own)
        return
    remedy = "name a namespace in which you may create pods, with --probe-namespace"
    yield fault("probe-blocked", f"no dry-run pod could be sent: {obstacle}", remedy)


def _silent(installation: Installation, effect: str) -> Finding:
    remedy = (
        f"mend any certificate fault here; then see `kubectl -n {installation.namespace} get pods,endpointslices`, "
        "and that no firewall or NetworkPolicy keeps the control plane from the pods' port"
    )
    return fault("webhook-silent", f"the webhook does not answer: {effect}", remedy)


def _answered(
    namespace: str, record: Record, installation: Installation, policy: Policy | None, own: bool
) -> Iterator[Finding]:
    yield ok("webhook-answers", f"the webhook answered a dry-run pod in namespace {namespace}")
    logs = f"`kubectl -n {installation.namespace} logs deployment/{installation.service}`"
    if record.reason == Reason.UNREADABLE_NAMESPACE:
        remedy = f"restore its right to get, list and watch namespaces; {logs} has the error"
        yield fault("namespaces-unreadable", "the webhook cannot read namespaces, so it steers nothing", remedy)
    elif record.unseen:
        message = f"the webhook cannot see {listed(record.unseen)}, so it may send a pod where it cannot run"
        yield fault("cluster-unseen", message, f"apply the manifests, whose ClusterRole lets it read them; see {logs}")
    if policy and record.policy != policy.digest:
        message = (
            f"the webhook runs policy {record.policy}, and {'the ConfigMap' if own else '--policy'} has {policy.digest}"
        )
        if own:
            yield fault("policy-differs", message, f"give the kubelet two minutes to deliver it, then read {logs}")
        else:
            yield note(
                "policy-differs", message, "all that follows is judged by --policy; leave it out for the live one"
            )
