"""Tries a pod's replacement as a dry run. What admission let in months ago, it may refuse today."""

import re

from webhook.cluster.api import Api, ClusterError, Object
from webhook.engine.quantity import parse_milli

_QUOTA = re.compile(r"exceeded quota: .* used: (\S+), limited: (\S+)")


def why_irreplaceable(api: Api, owner: Object) -> str | None:
    """Returns None also if the user may not create pods, and so cannot tell."""
    try:
        api.call("POST", f"/api/v1/namespaces/{owner['metadata']['namespace']}/pods", _new_pod(owner), dryRun="All")
    except ClusterError as error:
        if error.status is None:
            raise
        if 'cannot create resource "pods"' not in str(error) and not _is_only_full(str(error)):
            return f"its replacement would be refused: {error}"
    return None


def _is_only_full(refusal: str) -> bool:
    """The evicted pod frees its share of a quota. That is enough, unless the quota is overdrawn."""
    found = _QUOTA.search(refusal)
    return found is not None and all(
        parse_milli(used.partition("=")[2]) <= parse_milli(limited.partition("=")[2])
        for used, limited in zip(found[1].split(","), found[2].split(","), strict=False)
    )


def _new_pod(owner: Object) -> Object:
    meta, template = owner["metadata"], owner["spec"]["template"]
    claims = [each["metadata"]["name"] for each in owner["spec"].get("volumeClaimTemplates") or ()]
    volumes = [each for each in template["spec"].get("volumes") or () if each["name"] not in claims]
    first = (owner["spec"].get("ordinals") or {}).get("start", 0)
    volumes += [
        {"name": name, "persistentVolumeClaim": {"claimName": f"{name}-{meta['name']}-{first}"}} for name in claims
    ]
    reference = {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": meta["name"], "uid": meta["uid"]}
    kept = {key: template["metadata"].get(key) for key in ("labels", "annotations")}
    name = f"poolfit-dry-run-{meta['uid'][:8]}"  # A refusal quotes the name, and should read the same each time.
    return {
        "metadata": {**kept, "name": name, "ownerReferences": [reference | {"controller": True}]},
        "spec": template["spec"] | {"volumes": volumes},
    }
