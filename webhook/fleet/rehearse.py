"""Tries a pod's replacement as a dry run. What admission let in months ago, it may refuse or enlarge today."""

from typing import NamedTuple

import msgspec

from webhook.cluster.api import Api, ClusterError, Object
from webhook.engine.pod import Pod
from webhook.engine.quantity import parse_milli
from webhook.engine.tiers.slots import POD_INDEX
from webhook.fleet.location import Location
from webhook.fleet.objection import Objection


class Rehearsal(NamedTuple):
    pod: Pod | None = None
    """As admission would leave it. None if it was refused, or if the caller may not create pods."""
    refusal: str = ""

    @property
    def lacks_quota(self) -> bool:
        """Quotas are checked last, so all else has let such a pod in."""
        return "exceeded quota: " in self.refusal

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
