"""Taints, and which of them tell of a pool rather than of one node's passing state."""

from collections.abc import Iterable

from webhook.engine.basics.globs import Globs
from webhook.engine.basics.tolerations import Toleration
from webhook.engine.basics.wording import printable
from webhook.engine.pod import View

_TRANSIENT_KEYS = Globs(
    (
        # Not all of node.kubernetes.io: GKE marks its Windows pools there.
        "node.kubernetes.io/not-ready",
        "node.kubernetes.io/unreachable",
        "node.kubernetes.io/unschedulable",
        "node.kubernetes.io/*-pressure",
        "node.kubernetes.io/network-unavailable",
        "node.kubernetes.io/out-of-*",
        "NodeWithImpairedVolumes",
        "node.cloudprovider.kubernetes.io/*",
        "node.cluster.x-k8s.io/*",
        "readiness.k8s.io/*",
        "ToBeDeletedByClusterAutoscaler",
        "DeletionCandidateOfClusterAutoscaler",
        "*-taint.cluster-autoscaler.kubernetes.io/*",
        "karpenter.sh/disrupted",
        "karpenter.sh/disruption",
        "karpenter.sh/unregistered",
        "cloud.google.com/impending-node-termination",
        "aws-node-termination-handler/*",
        "weave.works/kured-node-reboot",
        "*/agent-not-ready",  # Cilium and the CSI drivers, until their pod is up.
        "cni.istio.io/not-ready",
        "remediator.kubernetes.azure.com/unschedulable",
    )
)
_EKS_UPGRADE = ("eks.amazonaws.com/nodegroup", "unschedulable")


class Taint(View, frozen=True, order=True):
    key: str
    value: str = ""
    effect: str = ""

    @property
    def is_transient(self) -> bool:
        """Whether it tells of one node's passing state, which no tier should tolerate, rather than of its pool."""
        return self.key in _TRANSIENT_KEYS or (self.key, self.value) == _EKS_UPGRADE

    @property
    def repels(self) -> bool:
        """PreferNoSchedule only lowers a node's score."""
        return self.effect in ("NoSchedule", "NoExecute")

    def is_tolerated_by(self, tolerations: Iterable[Toleration]) -> bool:
        return any(toleration.tolerates(self.key, self.value, self.effect) for toleration in tolerations)

    def __str__(self) -> str:
        return printable(f"{self.key}={self.value}:{self.effect}" if self.value else f"{self.key}:{self.effect}")


CORDON = Taint("node.kubernetes.io/unschedulable", "", "NoSchedule")
