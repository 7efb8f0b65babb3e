"""The one place that builds the response envelope."""

import msgspec
from msgspec import Struct

from webhook.admission.operation import Operation
from webhook.admission.review import KIND, Review
from webhook.engine.basics.wording import printable, shorten
from webhook.engine.decision import Decision
from webhook.engine.tiers.policy import Policy

_WARNING_AIM = 120  # What Kubernetes asks webhooks to keep to.
_WARNING_LIMIT = 256  # Past this the API server may cut a warning itself.


class _Status(Struct, gc=False):
    code: int
    reason: str
    message: str


class _Response(Struct, omit_defaults=True, rename="camel", gc=False):
    uid: str
    allowed: bool
    audit_annotations: dict[str, str]
    patch_type: str | None = None
    patch: bytes | None = None  # msgspec writes bytes as base64, which is what the API server expects.
    status: _Status | None = None
    warnings: list[str] | None = None


class _Envelope(Struct, rename="camel", gc=False):
    api_version: str
    kind: str
    response: _Response


_encode = msgspec.json.Encoder().encode


def encode_response(review: Review, decision: Decision, patch: list[Operation], policy: Policy) -> bytes:
    annotations: dict[str, str] = {"outcome": decision.outcome, "reason": decision.reason}
    if tier := decision.tier:
        annotations["tier"] = tier.name
    if machine_type := decision.machine_type:
        annotations["machine-type"] = machine_type
    if decision.audit:
        annotations["mode"] = "audit"

    response = _Response(review.uid, decision.allowed, annotations)
    if patch:
        response.patch_type, response.patch = "JSONPatch", _encode(patch)
    if not decision.allowed:
        unseen = f" (unseen: {', '.join(decision.unseen)})" if decision.unseen else ""
        response.status = _Status(403, "Forbidden", f"{decision.message} (policy {policy.digest}){unseen}")
    elif decision.warnings:
        prefix = "poolfit (audit): " if decision.audit else "poolfit: "
        response.warnings = [line for warning in decision.warnings for line in _lines(prefix, warning)]
    return _encode(_Envelope(review.api_version, KIND, response))


def _lines(prefix: str, warning: str) -> list[str]:
    """A long warning becomes several, broken between its clauses. One with a newline would be dropped."""
    lines: list[str] = []
    for clause in printable(warning).split("; "):
        if lines and len(lines[-1]) + len(clause) + 2 <= _WARNING_AIM:
            lines[-1] += f"; {clause}"
        else:
            lines.append(shorten(prefix + clause, _WARNING_LIMIT))
    return lines
