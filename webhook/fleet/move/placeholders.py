"""Pods of low priority that ask an autoscaler for a node, or hold room for a pod that is evicted first."""

import hashlib
import time
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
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
from webhook.fleet.owners import PLACEHOLDER
from webhook.fleet.running import Running, decoded

LIFETIME = 600
PROBE = "probe"
"""Stands for the maker in the label of a placeholder that finds out whether a tier is short."""
_PREFIX_LENGTH = len("poolfit-placeholder-") + 10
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


def _prefix(key: str) -> str:
    return f"poolfit-placeholder-{hashlib.sha256(key.encode()).hexdigest()[:10]}"


def _name(key: str, request: Request) -> str:
    """A pod cannot be changed, so one that asks for something else has another name."""
    asked = repr((sorted(request.size.items()), _terms(request.nodes), *map(list, request[2:])))
    return f"{_prefix(key)}-{zlib.crc32(asked.encode()):08x}"


class Placeholders:
    """They live in poolfit's own namespace. Each has a key, which is mostly the UID of the pod that it stands for."""

    def __init__(self, api: Api, installation: Installation, maker: str) -> None:
        self._api, self._installation, self.maker = api, installation, maker
        self._path = f"/api/v1/namespaces/{installation.namespace}/pods"
        self._unseen: dict[str, float] = {}
        self._removed: dict[str, float] = {}
        """The names of those that were just made, and the UIDs of those just removed, while the watch is behind."""
        self._next_sweep = 0.0
        self._server: Object | None = None
        self._known: dict[str, dict[str, Running | None]] = {}
        """By the part of the name that comes from the key, and then by name."""
        self.own: set[str] = set()
        """The names of those that this process has made or used. A controller also owns those of the ones before it."""

    def see(self, pods: Iterable[Running], in_use: Collection[str] = ()) -> None:
        """Takes note of those that exist, and now and then removes what a crash has left behind."""
        now, abandoned, spared, self._server = time.time(), [], set(map(_prefix, in_use)), None
        self._unseen, self._removed = (
            {key: at for key, at in each.items() if now < at + _WATCH_LAG_SECONDS}
            for each in (self._unseen, self._removed)
        )
        known: dict[str, Running | None] = dict.fromkeys(self._unseen)
        for pod in (each for each in pods if not each.is_stopping and each.uid not in self._removed):
            if maker := decoded(pod.template).given.labels.get(PLACEHOLDER):
                known[pod.name] = pod
                self._unseen.pop(pod.name, None)
                if maker == self.maker != "command":
                    self.own.add(pod.name)
                elif maker != PROBE and now > pod.created + 2 * LIFETIME and pod.name[:_PREFIX_LENGTH] not in spared:
                    abandoned.append(pod.name)
        self._known = {}
        for name, found in known.items():
            self._known.setdefault(name[:_PREFIX_LENGTH], {})[name] = found
        self.own &= known.keys()
        if now >= self._next_sweep:
            self._next_sweep = now + _SWEEP_SECONDS
            with suppress(ClusterError):  # A user who may not tidy up can still move pods.
                for name in (*abandoned, *self._ended()):
                    self._remove(name)

    def _ended(self) -> Iterator[str]:
        """The watch does not show a placeholder that the kubelet has ended, and that still holds its name."""
        query = {"labelSelector": PLACEHOLDER, "fieldSelector": "status.phase!=Pending,status.phase!=Running"}
        for page in self._api.pages(self._path, Object, **query):
            yield from (each["metadata"]["name"] for each in page.items or ())

    def has(self, key: str) -> bool:
        return bool(self._known.get(_prefix(key)))

    def of(self, key: str) -> Running | None:
        """Also None for one that was just made, and that the watch has not shown yet."""
        return next(iter(self._known.get(_prefix(key), {}).values()), None)

    def node_of(self, key: str) -> str | None:
        return placeholder.node if (placeholder := self.of(key)) else None

    def ensure(self, key: str, purpose: str, request: Request, grace: int = 0) -> None:
        """`grace` is how long the old pod may take to stop, for which the placeholder may have to hold the room."""
        name, known = _name(key, request), self._known.setdefault(_prefix(key), {})
        for stale in known.keys() - {name}:
            self._remove(stale)
        if name not in known:
            try:
                self._api.call("POST", self._path, self._manifest(name, purpose, request, 3 * LIFETIME + grace))
            except ClusterError as error:
                if error.status != 409:
                    raise
            self._unseen[name], known[name] = time.time(), None
        self.own.add(name)

    def remove(self, key: str) -> None:
        for name in list(self._known.get(_prefix(key), ())):
            self._remove(name)

    def keep_only(self, keys: Iterable[str]) -> None:
        kept = set(map(_prefix, keys))
        for name in [name for name in self.own if name[:_PREFIX_LENGTH] not in kept]:
            self._remove(name)

    def clear(self, node: str | None, but: Iterable[str]) -> None:
        """Removes its own from this node."""
        kept = set(map(_prefix, but))
        found = (pod for prefix, pods in self._known.items() if prefix not in kept for pod in pods.values())
        for name in [pod.name for pod in found if pod and pod.node == node and pod.name in self.own]:
            self._remove(name)

    def _remove(self, name: str) -> None:
        try:
            self._api.call("DELETE", f"{self._path}/{name}", {"gracePeriodSeconds": 0})
        except ClusterError as error:
            if error.status != 404:
                raise
        self._unseen.pop(name, None)
        if pod := self._known.get(name[:_PREFIX_LENGTH], {}).pop(name, None):
            self._removed[pod.uid] = time.time()
        self.own.discard(name)

    def _manifest(self, name: str, purpose: str, request: Request, seconds: int) -> Object:
        """It has poolfit's own image, which the cluster can pull. It holds its room even where that cannot run."""
        self._server = self._server or self._api.get(self._installation.deployment_path)
        server = self._server["spec"]["template"]["spec"]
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
                    "poolfit.dev/for": purpose,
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
