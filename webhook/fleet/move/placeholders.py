"""Pods of low priority that ask an autoscaler for a node, so that no pod is evicted before there is room for it."""

import hashlib
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, islice, product

import msgspec

from webhook.cluster.api import Api, ClusterError, Object
from webhook.cluster.installation import Installation
from webhook.engine.nodes.selectors import NODE_NAME, AnyOf
from webhook.engine.pod import Expression
from webhook.engine.quantity import CPU, PODS, is_extended
from webhook.engine.steps.skip import IGNORE
from webhook.fleet.fit import Fit
from webhook.fleet.owners import WorkloadName
from webhook.fleet.running import Running, decoded

PLACEHOLDER = "poolfit.dev/placeholder"
"""Its value says who made the pod: `controller` or `command`."""
LIFETIME = 600
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_MOST_TERMS = 64
_WATCH_LAG_SECONDS = 5
_SWEEP_SECONDS = 60


class Placeholders:
    """They live in poolfit's own namespace, at most one for each workload."""

    def __init__(
        self, api: Api, installation: Installation, maker: str, workloads: Iterable[WorkloadName] | None = None
    ) -> None:
        """With `workloads`, only their placeholders are one's own, so two commands can run side by side."""
        self._api, self._installation, self.maker = api, installation, maker
        self._path = f"/api/v1/namespaces/{installation.namespace}/pods"
        self._names = None if workloads is None else set(map(self.name_for, workloads))
        self._unseen: dict[str, float] = {}
        self._next_sweep = 0.0
        self.own: dict[str, Running | None] = {}
        """By name. None stands for one that was just made, and that the watch has not shown yet."""

    def name_for(self, workload: WorkloadName) -> str:
        return f"poolfit-placeholder-{hashlib.sha256(f'{self.maker} {workload}'.encode()).hexdigest()[:10]}"

    def see(self, workloads: Mapping[WorkloadName, Sequence[Running]]) -> None:
        """Takes note of those that exist, and now and then removes what a crash has left behind."""
        now, namespace, abandoned = time.time(), self._installation.namespace, []
        self._unseen = {name: at for name, at in self._unseen.items() if now < at + _WATCH_LAG_SECONDS}
        self.own = dict.fromkeys(self._unseen)
        for workload, (pod, *_) in workloads.items():
            if workload.namespace == namespace and (maker := decoded(pod.template).given.labels.get(PLACEHOLDER)):
                if maker == self.maker and (self._names is None or pod.name in self._names):
                    self.own[pod.name] = pod
                elif now > pod.created + 2 * LIFETIME:
                    abandoned.append(pod.name)
        if now >= self._next_sweep:
            self._next_sweep = now + _SWEEP_SECONDS
            with suppress(ClusterError):  # A user who may not tidy up can still move pods.
                for name in (*abandoned, *self._ended()):
                    self.remove(name)

    def _ended(self) -> Iterator[str]:
        """The watch does not show a placeholder that the kubelet has ended, and that still holds its name."""
        query = {"labelSelector": PLACEHOLDER, "fieldSelector": "status.phase!=Pending,status.phase!=Running"}
        for page in self._api.pages(self._path, Object, **query):
            yield from (each["metadata"]["name"] for each in page.items or ())

    def make(self, workload: WorkloadName, fit: Fit, target: Sequence[AnyOf]) -> None:
        name = self.name_for(workload)
        try:
            self._api.call("POST", self._path, self._manifest(name, workload, fit, target))
        except ClusterError as error:
            if error.status != 409:
                raise
        self._unseen[name], self.own[name] = time.time(), None

    def remove(self, name: str) -> None:
        try:
            self._api.call("DELETE", f"{self._path}/{name}", {"gracePeriodSeconds": 0})
        except ClusterError as error:
            if error.status != 404:
                raise
        self._unseen.pop(name, None)
        self.own.pop(name, None)

    def keep_only(self, workloads: Iterable[WorkloadName]) -> None:
        for name in self.own.keys() - map(self.name_for, workloads) if self.own else ():
            self.remove(name)

    def _manifest(self, name: str, workload: WorkloadName, fit: Fit, target: Sequence[AnyOf]) -> Object:
        """It has poolfit's own image, which the cluster can pull. It holds its room even where that cannot run."""
        server = self._api.get(self._installation.deployment_path)["spec"]["template"]["spec"]
        requests = {key: f"{amount}m" if key == CPU else str(amount) for key, amount in fit.size.items() if key != PODS}
        container = {
            "name": "placeholder",
            "image": server["containers"][0]["image"],
            "command": ["sleep", str(2 * LIFETIME)],
            "resources": {"requests": requests, "limits": {k: v for k, v in requests.items() if is_extended(k)}},
            "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        }
        terms = _terms([*fit.wanted, *target, *fit.volumes, [fit.open_domains()]])
        affinity = {
            "nodeAffinity": {_REQUIRED: {"nodeSelectorTerms": terms}} if all(terms) else None,
            "podAntiAffinity": {_REQUIRED: msgspec.to_builtins(fit.host_anti_affinity())},
        }
        return {
            "metadata": {
                "name": name,
                "labels": {PLACEHOLDER: self.maker, IGNORE: "true"},
                "annotations": {
                    "poolfit.dev/for": str(workload),
                    "cluster-autoscaler.kubernetes.io/safe-to-evict": "true",
                },
            },
            "spec": {
                "containers": [container],
                "imagePullSecrets": server.get("imagePullSecrets"),
                "priorityClassName": f"{self._installation.service}-placeholder",
                "affinity": affinity,
                "tolerations": msgspec.to_builtins(fit.tolerations),
                "activeDeadlineSeconds": 2 * LIFETIME,  # The kubelet ends it, should nothing be left to remove it.
                "terminationGracePeriodSeconds": 0,
                "automountServiceAccountToken": False,
                "enableServiceLinks": False,
                "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
            },
        }


def _terms(wanted: Sequence[AnyOf]) -> list[Object]:
    """Multiplies the alternatives out, since a node affinity is one list of them."""
    terms = []
    for combination in islice(product(*wanted), _MOST_TERMS):
        term: Object = {}
        for each in {repr(each): each for each in chain(*combination)}.values():
            term.setdefault("matchFields" if each.key == NODE_NAME else "matchExpressions", []).append(_plain(each))
        terms.append(term)
    return terms


def _plain(expression: Expression) -> Object:
    return {"key": expression.key, "operator": expression.operator, "values": sorted(expression.values or ())}
