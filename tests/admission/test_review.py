import json

import pytest

from tests.support.pods import admit, pod, review, shipped
from webhook.admission import handle
from webhook.admission.review import NotAReviewError


def respond(body):
    return json.loads(handle.admit(body if isinstance(body, bytes) else json.dumps(body).encode(), shipped("default")))


def test_uid_version_and_kind_are_echoed():
    envelope = respond({**review(pod(), uid="abc"), "apiVersion": "admission.k8s.io/v1beta1"})
    assert (envelope["apiVersion"], envelope["kind"]) == ("admission.k8s.io/v1beta1", "AdmissionReview")
    assert envelope["response"]["uid"] == "abc"


def test_a_review_with_only_uid_and_object_works():
    assert respond({"request": {"uid": "1", "object": pod(tier="small")}})["response"]["patchType"] == "JSONPatch"


def test_a_review_saved_with_a_byte_order_mark_works():
    assert respond(json.dumps(review(pod(tier="small"))).encode("utf-8-sig")) == respond(review(pod(tier="small")))


@pytest.mark.parametrize(
    "request_fields",
    [
        {"operation": "UPDATE"},
        {"operation": "DELETE", "object": None},
        {"subResource": "binding"},
        {"resource": {"group": "apps", "resource": "deployments"}},
        {"resource": {"group": "example.com", "resource": "pods"}},
        {"kind": {"kind": "Scale"}, "object": {"spec": 1}},
    ],
)
def test_all_but_the_creation_of_a_pod_is_allowed_untouched(request_fields):
    result = admit(pod(tier="small"), "default", **request_fields)
    assert (result.allowed, result.patch, result.warnings) == (True, [], [])


@pytest.mark.parametrize(
    "manifest",
    [None, 3, {}, {"spec": {"containers": "x"}}, pod(labels={"a": 1}), pod("1e999999999"), pod("-1"), pod(True)],
    ids=range(8),
)
def test_a_pod_that_cannot_be_read_is_allowed_with_a_warning(manifest):
    result = admit(manifest, "gke-ratio")
    assert (result.allowed, result.patch, result.reason) == (True, [], "unreadable-pod")
    assert result.warnings[0].startswith("poolfit: the pod was left as it is")


def test_a_bug_of_ours_allows_the_pod(monkeypatch):
    monkeypatch.setattr(handle, "decide", lambda *_: 1 / 0)
    response = respond(review(pod(tier="small")))["response"]
    assert (response["allowed"], "patch" in response) == (True, False)
    assert response["auditAnnotations"]["reason"] == "internal-error"


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "not JSON: it is empty"),
        (b"kind: Pod", "not JSON"),
        (b'{"request": {"uid": "\xff"}}', "not JSON"),
        (b"[]", "not an AdmissionReview: Expected `object`"),
        (pod(), "missing required field `request`"),
        ({"request": {"object": pod()}}, "missing required field `uid`"),
        ({**review(pod()), "kind": "TokenReview"}, "its kind is 'TokenReview'"),
        (b'{"x":' * 1_000_000, "nested too deeply"),
    ],
    ids=range(8),
)
def test_a_body_that_is_no_review_is_refused_with_the_cause(body, cause):
    with pytest.raises(NotAReviewError, match=cause):
        respond(body)


def test_a_long_warning_is_broken_between_its_clauses():
    assert admit(pod("9", tier="small"), "default").warnings == [
        "poolfit: no tier fits: tier small offers cpu 740m a node, and the pod requests 9000m",
        "poolfit: tier large offers cpu 3720m a node, and the pod requests 9000m",
    ]
