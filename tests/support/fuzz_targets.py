"""What must hold for any bytes at all. The tests feed these briefly, and benchmarks/fuzz.py for minutes."""

import json
from fractions import Fraction

from tests.support.pods import Admitted, admit, pod, shipped
from tests.support.tools import ROOT, TIERS
from webhook.admission.handle import answer
from webhook.admission.review import NotAReviewError, parse_review
from webhook.engine.nodes.label_syntax import check_label_key, check_label_value
from webhook.engine.pod import Namespace
from webhook.engine.quantity import QuantityError, parse_milli
from webhook.policy.faults import PolicyError
from webhook.policy.load import parse_policy


def quantity(data):
    text = data.decode(errors="replace")
    try:
        milli = parse_milli(text)
    except QuantityError as error:
        assert str(error).isprintable()
        return
    assert 0 <= milli < 2**63 * 1000
    if not text[-1].isalpha():
        assert milli - 1 < Fraction(text) * 1000 <= milli


def review(data):
    try:
        parsed = parse_review(data)
    except NotAReviewError:
        return
    result = answer(parsed, Namespace(parsed.namespace), shipped("default"))
    if result.error:
        raise result.error
    envelope = json.loads(result.body)
    assert envelope["response"]["uid"] == parsed.uid
    if "patch" in envelope["response"]:
        # The fields that we skip may hold anything, bytes that are no UTF-8 too.
        text = data.decode(json.detect_encoding(data), "replace")
        manifest = json.loads(text, parse_float=lambda number: max(-1e300, min(float(number), 1e300)))["request"][
            "object"
        ]
        assert admit(Admitted.of(manifest, envelope).pod, "default", parsed.namespace).patch == []


def policy(data):
    try:
        rules = parse_policy(data).policy
    except PolicyError as error:
        assert error.lines
        assert all(line.startswith("policy") and line.isprintable() for line in error.lines)
        return
    facts = {attribute.key: (attribute.allowed or "x")[-1] for attribute in rules.rules.attributes.values()}
    pods = [pod("1", "4Gi", annotations=facts), pod(gpus=1, tier="auto"), pod("2", runtimeClassName="kata-remote")]
    for manifest in [*pods, *(pod("1", tier=name) for name in list(rules.tiers)[:3])]:
        for key, value in admit(manifest, rules).selector.items():
            check_label_key(key)
            check_label_value(value)


def seeds(target):
    if target is quantity:
        return [b"500m", b"1.5Gi", b"+1e-3", b".5k", b"107374182400m"]
    if target is policy:
        return [path.read_bytes() for path in sorted(TIERS.glob("*.yaml"))]
    reviews = [json.loads(path.read_text()) for path in sorted(ROOT.glob("examples/*.json"))]
    again = [{"request": {"uid": "1", "object": admit(r["request"]["object"], "default").pod}} for r in reviews]
    return [json.dumps(each).encode() for each in reviews + again]


TARGETS = {target.__name__: target for target in (quantity, review, policy)}
