"""Decodes an AdmissionReview, reading only the fields that a decision needs."""

import codecs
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
    """The defaults let a review that is written by hand leave out all but the UID."""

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
    """Whether the pod is missing because it was too large or too deep to decode."""


_decode_with_pod = msgspec.json.Decoder(_PodEnvelope).decode
_decode_without_object = msgspec.json.Decoder(_Envelope).decode


def parse_review(body: bytes | bytearray) -> Review:
    try:
        envelope, pod, fault = _decode(body.removeprefix(codecs.BOM_UTF8))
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
    """Returns the envelope, the pod, and why there may be no pod. A bad pod still leaves a request to answer."""
    try:
        # Values are counted before decoding, since a decoded value takes some fifty times the memory of its JSON.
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
