"""Tries a pod's replacement as a dry run. What admission let in months ago, it may refuse or enlarge today."""

import re
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from webhook.cluster.api import Api, ClusterError, Object
from webhook.engine.pod import Container, Pod, PodSpec, Requirements
from webhook.engine.quantity import parse_milli, parse_resources
from webhook.engine.size import pod_size
from webhook.engine.tiers.slots import POD_INDEX
from webhook.fleet.location import Location
from webhook.fleet.objection import Objection

_OVER_QUOTA = re.compile(r"exceeded quota: \S+, requested: (\S+), used: ")


class Rehearsal(NamedTuple):
    pod: Pod | None = None
    """As admission would leave it. None if it was refused, or if the caller may not create pods."""
    refusal: str = ""

    def lacks_only_share_of(self, spec: PodSpec) -> bool:
        """Whether a quota refuses it no more than a pod with this spec holds. Quotas are checked after all else."""
        if (wanted := _OVER_QUOTA.search(self.refusal)) is None:
            return False
        requests, limits = pod_size(spec), pod_size(_limits_as_requests(spec))
        for key, _, amount in (each.partition("=") for each in wanted[1].split(",")):
            name = key.removeprefix("limits.").removeprefix("requests.")
            held = limits if key.startswith("limits.") else requests
            if name not in ("pods", "count/pods") and parse_resources({name: amount})[name] > held.get(name, 0):
                return False
        return True

    def objection(self, *, needs_decision: bool) -> Objection | None:
        if self.refusal:
            return Objection(f"its replacement would be refused: {self.refusal}")
        if self.pod and needs_decision and not Location.of(self.pod).decided:
            return Objection("the webhook did not decide a dry run of its replacement", True)
        return None


UNREHEARSED = Objection("its replacement cannot be tried first, for lack of the right to create pods in its namespace")


def rehearse(api: Api, owner: Object, ordinal: int | None) -> Rehearsal:
    try:
        path = f"/api/v1/namespaces/{owner['metadata']['namespace']}/pods"
        return Rehearsal(msgspec.convert(api.call("POST", path, new_pod(owner, ordinal), dryRun="All"), Pod))
    except ClusterError as error:
        if error.status is None:
            raise
        return Rehearsal(refusal="" if 'cannot create resource "pods"' in str(error) else str(error).partition(": ")[2])


def _limits_as_requests(spec: PodSpec) -> PodSpec:
    def limited(containers: list[Container] | None) -> list[Container]:
        return [
            replace(each, resources=each.resources and Requirements(limits=each.resources.limits))
            for each in containers or ()
        ]

    return replace(spec, containers=limited(spec.containers), init_containers=limited(spec.init_containers))


def has_overdrawn_quota(api: Api, namespace: str) -> bool:
    """A deleted pod frees its share of a full quota. A refusal names only one quota, and another may be overdrawn."""
    for page in api.pages(f"/api/v1/namespaces/{namespace}/resourcequotas", Object):
        for status in (each.get("status") or {} for each in page.items or ()):
            hard = status.get("hard") or {}
            if any(
                parse_milli(used) > parse_milli(hard.get(name, used))
                for name, used in (status.get("used") or {}).items()
            ):
                return True
    return False


def new_pod(owner: Object, ordinal: int | None) -> Object:
    meta, template = owner["metadata"], owner["spec"]["template"]
    claims = [each["metadata"]["name"] for each in owner["spec"].get("volumeClaimTemplates") or ()]
    volumes = [each for each in template["spec"].get("volumes") or () if each["name"] not in claims]
    volumes += [
        {"name": name, "persistentVolumeClaim": {"claimName": f"{name}-{meta['name']}-{ordinal}"}} for name in claims
    ]
    reference = {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": meta["name"], "uid": meta["uid"]}
    own = template.get("metadata") or {}
    return {
        "metadata": {
            "name": f"poolfit-dry-run-{meta['uid'][:8]}",  # A refusal quotes the name, and must not vary.
            "namespace": meta["namespace"],
            "labels": (own.get("labels") or {}) | ({} if ordinal is None else {POD_INDEX: str(ordinal)}),
            "annotations": own.get("annotations"),
            "ownerReferences": [reference | {"controller": True}],
        },
        "spec": template["spec"] | {"volumes": volumes},
    }
