"""Which changes to the policy's ConfigMap are refused, and in what words."""

import base64
import json

import pytest

from tests.support.manual import blocks
from tests.support.pods import pod, review
from webhook.policy.load import BLANK, MAX_BYTES
from webhook.server import policy_check

GOOD, BAD, WORSE = "tiers: {a: {}}", "tiers:\n  a: {fallback: b}\nmode: loud\n", "tiers: ["


def config_map(text, revision=None, helm=False):
    """The policy is binary if it is bytes, and absent if it is None."""
    key, value = ("binaryData", base64.b64encode(text).decode()) if isinstance(text, bytes) else ("data", text)
    metadata = {
        "labels": {"app.kubernetes.io/managed-by": "Helm"} if helm or revision else {},
        "annotations": {"poolfit.dev/helm-revision": revision} if revision else {},
    }
    return {"kind": "ConfigMap", "metadata": metadata, key: {"other": ""} if text is None else {"policy.yaml": value}}


def response(new, old=None):
    return json.loads(policy_check.check_review(json.dumps(review(new, oldObject=old)).encode()))["response"]


@pytest.mark.parametrize("old", [None, config_map(GOOD), config_map(WORSE)], ids=["created", "changed", "repaired"])
@pytest.mark.parametrize(
    ("text", "words"),
    [
        (GOOD, None),
        ("{}", None),
        (GOOD.encode("utf-16"), None),
        (BAD, "2 faults in the policy:\npolicy.yaml:2: tiers.a.fallback[0]: "),
        (BAD.encode("utf-16"), "\npolicy.yaml:3: mode: "),
        (b"\0\1\2\3\xff", "not a text file"),
        ("", BLANK),
        ("# to be written\ntiers:", BLANK),
        (None, "has no key policy.yaml"),
        pytest.param(GOOD + " " * MAX_BYTES, "larger than 1MiB", id="too large"),
    ],
)
def test_a_policy_is_refused_if_a_replica_would_not_load_it(old, text, words):
    answer = response(config_map(text), old)
    assert (answer["uid"], answer["allowed"]) == ("uid-1", words is None)
    assert words is None or words in answer["status"]["message"]


@pytest.mark.parametrize("text", [BAD, BAD.encode("utf-16"), "", None])
def test_an_update_that_leaves_the_policy_as_it_is_passes(text):
    assert response(config_map(text, "2"), config_map(text)) == {"uid": "uid-1", "allowed": True, "warnings": []}


@pytest.mark.parametrize(
    ("new", "is_rollback"),
    [
        pytest.param(config_map(BAD, "9"), True, id="an earlier revision"),
        pytest.param(config_map(BAD, helm=True), True, id="a chart that gives no number"),
        pytest.param(config_map(BAD, "10"), False, id="kubectl edit"),
        pytest.param(config_map(BAD, "11"), False, id="helm upgrade"),
        pytest.param(config_map(BAD), False, id="kubectl replace"),
    ],
)
def test_only_a_rollback_passes_with_its_faults_as_warnings(new, is_rollback):
    answer = response(new, config_map(GOOD, "10"))
    assert answer["allowed"] == is_rollback
    assert "policy.yaml:3: mode: " in str(answer["warnings" if is_rollback else "status"])


@pytest.mark.parametrize("revision", ["latest", "-1", "²", "9" * 5000], ids=lambda text: text[:6])
def test_a_revision_that_is_no_number_does_not_switch_the_check_off(revision):
    assert not response(config_map(BAD, revision), config_map(GOOD, revision))["allowed"]


def test_the_manual_shows_a_real_refusal():
    [shown] = [block for block in blocks("docs/install.md", "text") if "denied the request" in block]
    assert shown.partition("denied the request: ")[2] == response(config_map(BAD))["status"]["message"] + "\n"


def test_a_flood_of_faults_is_cut_short():
    text = "".join(f"key{number}: 1\n" for number in range(1000))
    heading, *faults, rest, advice = response(config_map(text))["status"]["message"].split("\n")
    assert ("1,000 faults" in heading, len(faults), rest[:12]) == (True, 20, "and 980 more")
    assert "apply it again" in advice


@pytest.mark.parametrize("new", [None, pod(), {"kind": "ConfigMap", "data": []}], ids=["deleted", "a pod", "malformed"])
def test_what_is_no_new_config_map_passes(new):
    assert response(new, config_map(GOOD))["allowed"]


def test_a_bug_lets_the_policy_pass_and_says_so(monkeypatch, caplog):
    monkeypatch.setattr(policy_check, "parse_replacement", lambda *_: 1 / 0)
    answer = response(config_map(BAD))
    assert (answer["allowed"], "ZeroDivisionError" in answer["warnings"][0]) == (True, True)
    assert "please report it" in caplog.text
