"""Some fields of a pod work only on a node that declares a feature, as when pools are upgraded one by one."""

from collections.abc import Iterator

from webhook.engine.basics.reasons import Reason
from webhook.engine.checks.rejection import Rejection
from webhook.engine.checks.sieve import Candidates
from webhook.engine.pod import PodSpec


class NoFeature(Rejection, frozen=True):
    feature: str
    reason = Reason.ALONE_FEATURE
    doubt = True

    def __str__(self) -> str:
        return f"has no node that declares the feature {self.feature}, which the pod needs"


def check_features(spec: PodSpec, usable: Candidates) -> NoFeature | None:
    index = usable.index
    for feature in _needed(spec):
        if index.features.get(feature, 0) not in (0, index.labels.all) and not index.features[feature] & usable.now:
            return NoFeature(feature)
    return None


def _needed(spec: PodSpec) -> Iterator[str]:
    if spec.host_network and spec.host_users is False:
        yield "UserNamespacesHostNetworkSupport"
    for container in (*(spec.containers or ()), *(spec.init_containers or ())):
        if any(rule.action == "RestartAllContainers" for rule in container.restart_policy_rules or ()):
            yield "RestartAllContainersOnContainerExits"
