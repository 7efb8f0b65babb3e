"""Balloon pods: they keep spare nodes running, and give way to any real pod."""

import hashlib
import re
from typing import Any

import msgspec

from webhook.commands.generated import Generated
from webhook.documents.text import InputError
from webhook.documents.yaml_writer import documents
from webhook.engine.quantity import CPU, MEMORY, MIB, format_amount
from webhook.engine.record.affinity import confine
from webhook.engine.steps.skip import IGNORE
from webhook.engine.tiers.policy import Policy
from webhook.engine.tiers.tier import Tier
from webhook.policy.load import Loaded
from webhook.policy.schema import WarmSection
from webhook.policy.values import parse_amount

NAME = "cluster-warmer"
IMAGE = "registry.k8s.io/pause:3.10"
_PRIORITY = -10  # The lowest for which the cluster autoscaler still adds a node.
# A balloon takes over half of a node, so that no two share one, and not all, so that it fits when a DaemonSet grows.
_PERCENT_OF_ROOM = 90
_HEAD = "# Made by `poolfit render warmers`. Change the policy and render again, rather than edit this.\n"


def render_warmers(loaded: Loaded, origin: str, namespace: str, image: str) -> Generated:
    warm = {name: section.warm for name, section in sorted(loaded.file.tiers.items()) if section.warm}
    if not warm:
        raise InputError(f"{origin}: no tier asks for warm capacity; add `warm: 1` to one, to keep a spare node")
    priority_class = {
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": {"name": NAME, "labels": {"app.kubernetes.io/name": NAME}},
        "value": _PRIORITY,
        "preemptionPolicy": "Never",
        "description": "Balloon pods that keep spare nodes running. Any ordinary pod preempts them.",
    }
    deployments = []
    for name, section in warm.items():
        tier = loaded.policy.tiers[name]
        spec = _balloon(tier, _size(tier, section, loaded.policy), image)
        deployments.append(_deployment(name, namespace, section.replicas, spec))
    return Generated(_HEAD + documents([priority_class, *deployments]))


def _size(tier: Tier, warm: WarmSection, policy: Policy) -> dict[str, int]:
    if warm.requests:
        return {resource: parse_amount(resource, text) for resource, text in warm.requests.items()}
    size = {
        resource: tier.room[resource] * _PERCENT_OF_ROOM // 100 // unit * unit or tier.room[resource]
        for resource, unit in ((CPU, 1), (MEMORY, MIB))
        if resource in tier.room
    }
    # The balloon holds the GPUs too. Otherwise a pod could take them without evicting it, and no node would be added.
    return size | {resource: tier.room[resource] for resource in policy.accelerators_in(tier.room)}


def _deployment(tier: str, namespace: str, replicas: int, pod_spec: dict[str, Any]) -> dict[str, Any]:
    labels = {"app.kubernetes.io/name": NAME, "poolfit.dev/warms": tier}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": _object_name(tier), "namespace": namespace, "labels": labels},
        "spec": {
            "replicas": replicas,
            "strategy": {"type": "Recreate"},  # A surge would start a node only to stop it again.
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": {**labels, IGNORE: "true"}}, "spec": pod_spec},
        },
    }


def _object_name(tier: str) -> str:
    """A tier's name may hold capitals, dots and underscores. The hash keeps apart those that differ only there."""
    slug = re.sub(r"[^a-z0-9]+", "-", tier.lower())[:36].rstrip("-")
    return f"{NAME}-{slug}" if slug == tier else f"{NAME}-{slug}-{hashlib.sha256(tier.encode()).hexdigest()[:6]}"


def _balloon(tier: Tier, size: dict[str, int], image: str) -> dict[str, Any]:
    amounts = {resource: format_amount(resource, amount) for resource, amount in size.items()}
    container = {
        "name": "balloon",
        "image": image,
        "resources": {"requests": amounts, "limits": amounts},
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
    }
    return {
        "priorityClassName": NAME,
        "terminationGracePeriodSeconds": 0,  # The pod that preempts it waits this long.
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        **_confined_to(tier),
        **({"tolerations": msgspec.to_builtins(list(tier.tolerations))} if tier.tolerations else {}),
        "securityContext": {"runAsNonRoot": True, "runAsUser": 65535, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [container],
    }


def _confined_to(tier: Tier) -> dict[str, Any]:
    """A balloon never overflows: it is there to keep a node of this tier."""
    selector, ours = confine([tier])
    terms = {"nodeSelectorTerms": [{"matchExpressions": each} for each in msgspec.to_builtins(ours.required)]}
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}
    return {**({"nodeSelector": selector} if selector else {}), **({"affinity": affinity} if ours else {})}
