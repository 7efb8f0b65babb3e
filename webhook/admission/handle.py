"""From a review to its answer. An error is never a denial."""

from msgspec import Struct

from webhook.admission.operation import Operation
from webhook.admission.patch import patch_for
from webhook.admission.response import encode_response
from webhook.admission.review import Review, parse_review
from webhook.engine.basics.reasons import Outcome, Reason
from webhook.engine.decide import decide, too_complex, unreadable
from webhook.engine.decision import Decision
from webhook.engine.pod import Namespace, Pod, PodSpec
from webhook.engine.snapshot.snapshot import NO_CLUSTER, Snapshot
from webhook.engine.tiers.policy import Policy


class Answer(Struct, frozen=True, gc=False):
    body: bytes
    decision: Decision
    error: Exception | None
    """The exception, if a bug made poolfit allow the pod unchanged. It is meant for the log."""
    review: Review


def admit(body: bytes, policy: Policy, snapshot: Snapshot = NO_CLUSTER) -> bytes:
    """Returns the bytes of the response to a review's bytes. Raises NotAReviewError."""
    review = parse_review(body)
    return answer(review, snapshot.namespace(review.namespace), policy, snapshot).body


def answer(review: Review, namespace: Namespace, policy: Policy, snapshot: Snapshot = NO_CLUSTER) -> Answer:
    patch: list[Operation] = []
    try:
        if not review.creates_pod:
            message = "only the creation of a pod is steered"
            decision = Decision(Outcome.SKIPPED, Reason.NOT_POD_CREATE, message, audit=policy.audits(namespace.name))
        elif review.too_complex:
            decision = too_complex(Pod(PodSpec()), review.fault, namespace, policy, snapshot)
        elif review.pod is None:
            decision = unreadable(review.fault, policy.audits(namespace.name))
        else:
            decision = decide(review.pod, namespace, policy, snapshot)
            patch = patch_for(review.pod, decision)
        return Answer(encode_response(review, decision, patch, policy), decision, None, review)
    except Exception as error:
        cause = f"poolfit failed with {type(error).__name__}; see its log"
        decision = unreadable(cause, policy.audits(namespace.name), Reason.INTERNAL_ERROR)
        return Answer(encode_response(review, decision, [], policy), decision, error, review)
