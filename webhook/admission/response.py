"""The one place that builds the response envelope."""

import msgspec

from webhook.admission.operation import Operation
from webhook.admission.review import KIND, Review
from webhook.engine.basics.wording import printable, shorten
from webhook.engine.decision import Decision
from webhook.engine.tiers.policy import Policy

_WARNING_AIM = 120  # What Kubernetes asks webhooks to keep to.
_WARNING_LIMIT = 256  # Past this the API server may cut a warning itself.

_encode = msgspec.json.Encoder().encode


def encode_response(review: Review, decision: Decision, patch: list[Operation], policy: Policy) -> bytes:
    annotations: dict[str, str] = {"outcome": decision.outcome, "reason": decision.reason}
    if tier := decision.tier:
        annotations["tier"] = tier.name
    if machine_type := decision.machine_type:
        annotations["machine-type"] = machine_type
    if decision.audit:
        annotations["mode"] = "audit"

    response: dict[str, object] = {"uid": review.uid, "allowed": decision.allowed, "auditAnnotations": annotations}
    if patch:
        # msgspec writes bytes as base64, which is what the API server expects.
        response["patchType"], response["patch"] = "JSONPatch", _encode(patch)
    if not decision.allowed:
        unseen = f" (unseen: {', '.join(decision.unseen)})" if decision.unseen else ""
        message = f"{decision.message} (policy {policy.digest}){unseen}"
        response["status"] = _forbidden(message)
    elif decision.warnings:
        prefix = "poolfit (audit): " if decision.audit else "poolfit: "
        response["warnings"] = [line for warning in decision.warnings for line in _lines(prefix, warning)]
    return _envelope(review, response)


def encode_allowed(review: Review, warnings: list[str]) -> bytes:
    lines = [line for warning in warnings for line in _lines("poolfit: ", warning)]
    return _envelope(review, {"uid": review.uid, "allowed": True, "warnings": lines})


def encode_refused(review: Review, message: str) -> bytes:
    return _envelope(review, {"uid": review.uid, "allowed": False, "status": _forbidden(message)})


def _forbidden(message: str) -> dict[str, object]:
    """Not `Invalid`, on which `kubectl apply --force` deletes the object to create it anew."""
    return {"code": 403, "reason": "Forbidden", "message": message}


def _envelope(review: Review, response: dict[str, object]) -> bytes:
    return _encode({"apiVersion": review.api_version, "kind": KIND, "response": response})


def _lines(prefix: str, warning: str) -> list[str]:
    """Breaks a long warning between its clauses. Newlines are escaped, or the API server would drop the warning."""
    lines: list[str] = []
    for clause in printable(warning).split("; "):
        if lines and len(lines[-1]) + len(clause) + 2 <= _WARNING_AIM:
            lines[-1] += f"; {clause}"
        else:
            lines.append(shorten(prefix + clause, _WARNING_LIMIT))
    return lines
