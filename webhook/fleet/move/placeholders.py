"""Pods of low priority that ask an autoscaler for a node, or hold room for a pod that is evicted first."""

import hashlib
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, islice, product
from typing import NamedTuple

import msgspec

from webhook.cluster.api import Api, ClusterError, Object
from webhook.cluster.installation import Installation
from webhook.engine.basics.tolerations import Toleration
from webhook.engine.nodes.selectors import NODE_NAME, AnyOf
from webhook.engine.pod import Expression, PodTerm
from webhook.engine.quantity import CPU, PODS, Resources, is_extended
from webhook.engine.steps.skip import IGNORE
from webhook.fleet.fit import Fit
from webhook.fleet.owners import PLACEHOLDER, WorkloadName
from webhook.fleet.running import Running, decoded

LIFETIME = 600
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_MOST_TERMS = 64
_WATCH_LAG_SECONDS = 5
_SWEEP_SECONDS = 60


class Request(NamedTuple):
    size: Resources
    nodes: Sequence[AnyOf]
    apart_from: Sequence[PodTerm]
    tolerations: Sequence[Toleration]

    @classmethod
    def of(cls, fit: Fit, among: Sequence[AnyOf]) -> "Request":
        nodes = [*fit.wanted, *among, *fit.volumes, [fit.open_domains()]]
        return cls(fit.size, nodes, fit.host_anti_affinity(), fit.tolerations)


def name_for(workload: WorkloadName) -> str:
    return f"poolfit-placeholder-{hashlib.sha256(str(workload).encode()).hexdigest()[:10]}"


class Placeholders:
    """They live in poolfit's own namespace, at most one for each workload."""

    def __init__(self, api: Api, installation: Installation, maker: str) -> None:
        self._api, self._installation, self.maker = api, installation, maker
        self._path = f"/api/v1/namespaces/{installation.namespace}/pods"
        self._unseen: dict[str, float] = {}
        self._next_sweep = 0.0
        self.known: dict[str, Running | None] = {}
        """By name. None stands for one that was just made, and that the watch has not shown yet."""
        self.own: set[str] = set()
        """Those that this process has made or used. A controller's are also those of the controllers before it."""

    def see(self, workloads: Mapping[WorkloadName, Sequence[Running]], in_use: Collection[str]) -> None:
        """Takes note of those that exist, and now and then removes what a crash has left behind."""
        now, namespace, abandoned = time.time(), self._installation.namespace, []
        self._unseen = {name: at for name, at in self._unseen.items() if now < at + _WATCH_LAG_SECONDS}
        self.known = dict.fromkeys(self._unseen)
        for workload, (pod, *_) in workloads.items():
            if workload.namespace == namespace and (maker := decoded(pod.template).given.labels.get(PLACEHOLDER)):
                self.known[pod.name] = pod
                if maker == self.maker == "controller":
                    self.own.add(pod.name)
                elif now > pod.created + 2 * LIFETIME and pod.name not in in_use:
                    abandoned.append(pod.name)
        self.own &= self.known.keys()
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

    def ensure(self, workload: WorkloadName, request: Request, grace: int) -> None:
        """`grace` is how long the old pod may take to stop, for which the placeholder may have to hold the room."""
        if (name := name_for(workload)) not in self.known:
            try:
                self._api.call("POST", self._path, self._manifest(name, workload, request, 3 * LIFETIME + grace))
            except ClusterError as error:
                if error.status != 409:
                    raise
            self._unseen[name], self.known[name] = time.time(), None
        self.own.add(name)

    def remove(self, name: str) -> None:
        try:
            self._api.call("DELETE", f"{self._path}/{name}", {"gracePeriodSeconds": 0})
        except ClusterError as error:
            if error.status != 404:
                raise
        self._unseen.pop(name, None)
        self.known.pop(name, None)
        self.own.discard(name)

    def remove_for(self, workload: WorkloadName) -> None:
        if (name := name_for(workload)) in self.known:
            self.remove(name)

    def keep_only(self, names: Collection[str]) -> None:
        for name in self.own.difference(names):
            self.remove(name)

    def _manifest(self, name: str, workload: WorkloadName, request: Request, seconds: int) -> Object:
        """It has poolfit's own image, which the cluster can pull. It holds its room even where that cannot run."""
        server = self._api.get(self._installation.deployment_path)["spec"]["template"]["spec"]
        requests = {
            key: f"{amount}m" if key == CPU else str(amount) for key, amount in request.size.items() if key != PODS
        }
        seconds = min(seconds, 2**31 - 1)
        container = {
            "name": "placeholder",
            "image": server["containers"][0]["image"],
            "command": ["sleep", str(seconds)],
            "resources": {"requests": requests, "limits": {k: v for k, v in requests.items() if is_extended(k)}},
            "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        }
        terms = _terms(request.nodes)
        affinity = {
            "nodeAffinity": {_REQUIRED: {"nodeSelectorTerms": terms}} if all(terms) else None,
            "podAntiAffinity": {_REQUIRED: msgspec.to_builtins(request.apart_from)},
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
                "tolerations": msgspec.to_builtins(request.tolerations),
                "activeDeadlineSeconds": seconds,  # The kubelet ends it, should nothing be left to remove it.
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
