"""Whether a change to the policy's ConfigMap may be stored. An error is never a denial."""

import logging

from webhook.admission.config_map import KEY, change_in
from webhook.admission.response import encode_allowed, encode_refused
from webhook.admission.review import Review, parse_review
from webhook.engine.basics.wording import counted, shorten
from webhook.policy.faults import PolicyError
from webhook.policy.load import parse_replacement

log = logging.getLogger(__name__)

_MOST_FAULTS = 20
_LONGEST_FAULT = 500
_IF_NEWER = "If the policy is for a newer poolfit, apply it again once all replicas run the new image."
_ROLLED_BACK = "this is a rollback, so it passes; but a replica of this version will not load its policy"


def check_review(body: bytes | bytearray) -> bytes:
    """Returns the bytes of the response to a review's bytes. Raises NotAReviewError."""
    review = parse_review(body)
    try:
        return _answer(review, body)
    except Exception as error:
        log.exception("a policy was allowed unchecked because of this bug; please report it")
        return encode_allowed(review, [f"the policy is unchecked, since poolfit failed with {type(error).__name__}"])


def _answer(review: Review, body: bytes | bytearray) -> bytes:
    change = change_in(body)
    if change is None or change.keeps_policy or not (faults := _faults_of(change.new.policy)):
        return encode_allowed(review, [])
    shown = [shorten(fault, _LONGEST_FAULT) for fault in faults[:_MOST_FAULTS]]
    if len(faults) > _MOST_FAULTS:
        shown.append(f"and {len(faults) - _MOST_FAULTS:,} more, which `poolfit validate` lists")
    if change.is_rollback:
        return encode_allowed(review, [_ROLLED_BACK, *shown])
    heading = f"poolfit finds {counted(len(faults), 'fault')} in the policy:"
    log.info("refused a policy with %s", counted(len(faults), "fault"))
    return encode_refused(review, "\n".join([heading, *shown, _IF_NEWER]))


def _faults_of(policy: bytes | None) -> list[str]:
    if policy is None:
        return [f"the ConfigMap has no key {KEY}, which is the file that the replicas read"]
    try:
        parse_replacement(policy, KEY)
    except PolicyError as error:
        return error.lines
    return []
