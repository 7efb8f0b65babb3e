"""Decodes an AdmissionReview, reading only the fields that a decision needs."""

import json
import re

import msgspec
from msgspec import Struct

from webhook.engine.basics.wording import printable, quoted, shorten
from webhook.engine.pod import Pod

API_VERSION = "admission.k8s.io/v1"
KIND = "AdmissionReview"
MAX_BYTES = 7 * 2**20  # Twice the API server's 3 MiB limit on an object (new and old), and 1 MiB for the rest.
_MOST_VALUES = 500_000
_TOO_MANY = f"it has more than {_MOST_VALUES:,} values"
_TOO_DEEP = "it is nested hundreds of levels deep"
_OBJECT = re.compile(rb'"object"\s*:\s*(?=\{)')


class NotAReviewError(ValueError):
    """The body is no AdmissionReview, so there is no request to answer."""


class _Kind(Struct, gc=False):
    kind: str = "Pod"


class _Resource(Struct, gc=False):
    group: str = ""
    resource: str = "pods"


class _Request(Struct, rename="camel", gc=False):
    """The defaults are what someone who writes a review by hand means by leaving a field out."""

    uid: str
    kind: _Kind | None = None
    resource: _Resource | None = None
    sub_resource: str | None = None
    operation: str = "CREATE"
    namespace: str | None = None
    dry_run: bool | None = None


class _PodRequest(_Request, rename="camel"):
    object: Pod | None = None


class _Envelope(Struct, rename="camel", gc=False):
    request: _Request
    api_version: str = API_VERSION
    kind: str = KIND


class _PodEnvelope(_Envelope):
    request: _PodRequest


class Review(Struct, frozen=True, gc=False):
    api_version: str
    uid: str
    namespace: str
    creates_pod: bool
    dry_run: bool
    pod: Pod | None
    fault: str
    """Why there is no pod, if there is none."""
    too_complex: bool = False
    """Whether that is the pod's own bulk."""


_decode_with_pod = msgspec.json.Decoder(_PodEnvelope).decode
_decode_without_object = msgspec.json.Decoder(_Envelope).decode


def parse_review(body: bytes | bytearray) -> Review:
    try:
        if body[:2] != b'{"':  # Not from an API server, but perhaps a file with a byte-order mark or in UTF-16.
            body = body.decode(json.detect_encoding(body)).encode()
        envelope, pod, fault = _decode(body)
    except msgspec.ValidationError as error:
        raise NotAReviewError(f"the body is not an {KIND}: {_plain(error)}") from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise NotAReviewError(f"the body is not JSON: {_plain(error) if body else 'it is empty'}") from None
    except RecursionError:
        raise NotAReviewError("the body is nested too deeply") from None
    if envelope.kind != KIND:
        raise NotAReviewError(f"the body is not an {KIND}: its kind is {quoted(envelope.kind)}")
    if not envelope.api_version.startswith("admission.k8s.io/"):
        raise NotAReviewError(f"the body is not an {KIND}: its apiVersion is {quoted(envelope.api_version)}")

    request = envelope.request
    creates_pod = (
        request.operation == "CREATE"
        and not request.sub_resource
        and (request.kind is None or request.kind.kind == "Pod")
        and (request.resource is None or (request.resource.resource == "pods" and not request.resource.group))
    )
    namespace = request.namespace or (pod and pod.meta.namespace) or "default"
    return Review(
        envelope.api_version,
        request.uid,
        namespace,
        creates_pod,
        bool(request.dry_run),
        pod,
        fault,
        fault in (_TOO_MANY, _TOO_DEEP),
    )


def _decode(body: bytes | bytearray) -> tuple[_Envelope, Pod | None, str]:
    """If the fault lies in the object alone, there is still a request to answer."""
    try:
        # Counted before they are decoded, when each would take fifty times its few bytes.
        if len(body) > _MOST_VALUES and body.count(b",") + body.count(b"{") > _MOST_VALUES:
            return _decode_without_object(body), None, _TOO_MANY
        try:
            envelope = _decode_with_pod(body)
        except (msgspec.ValidationError, UnicodeDecodeError) as error:
            return _decode_without_object(body), None, _plain(error)
    except RecursionError:
        if (start := _OBJECT.search(body)) is None:
            raise
        # An API server writes the object after all else that an answer needs.
        return _decode_without_object(body[: start.end()] + b"null}}"), None, _TOO_DEEP
    return envelope, envelope.request.object, "the request has no object"


def _plain(error: Exception) -> str:
    return printable(shorten(str(error).removeprefix("JSON is malformed: "), 200))
