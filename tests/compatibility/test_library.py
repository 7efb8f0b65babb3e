"""The entry points of docs/library.md stay where they are, and work as they were called in the releases."""

import json
import sys

import msgspec
import pytest

from tests.compatibility.interface import RELEASES, each, each_release, parameters_of
from tests.support.manual import blocks, shell
from tests.support.pods import Admitted, pod, review
from webhook.admission.handle import admit, answer
from webhook.admission.patch import patch_for
from webhook.admission.review import NotAReviewError, parse_review
from webhook.engine.decide import decide
from webhook.engine.decision import Decision
from webhook.engine.pod import Namespace, Pod
from webhook.engine.quantity import parse_milli
from webhook.engine.size import pod_size
from webhook.policy.faults import PolicyError
from webhook.policy.load import load_policy, parse_policy

FIRST = RELEASES[0]
POD = pod("1", "2Gi", tier="small")
BODY = json.dumps(review(POD)).encode()


def decided(manifest):
    return decide(msgspec.convert(manifest, Pod), Namespace("default"), FIRST.policy("default"))


@each("path", lambda release: release.offered("library"))
def test_an_entry_point_takes_the_same_arguments_and_any_further_one_is_optional(release, path):
    before, now = list(release.offered("library")[path].items()), list(parameters_of(path).items())
    assert [name for name, _ in now[: len(before)]] == [name for name, _ in before]
    assert {name for name, required in now if required} <= {name for name, required in before if required}


@each_release
def test_a_policy_loads_from_a_path_from_bytes_or_from_the_package(release):
    path, digest = release.policies / "default.yaml", release.offered("hashes")["default"]
    assert load_policy(str(path)).policy.digest == parse_policy(path.read_bytes(), "mine").policy.digest == digest
    assert "small" in load_policy(None).policy.tiers


def test_bad_input_raises_the_same_errors():
    with pytest.raises(PolicyError, match=r"^mine:1: "):
        parse_policy(b"teirs: {}", "mine")
    with pytest.raises(NotAReviewError):
        parse_review(b"{}")


def test_admit_answer_and_decide_with_patch_for_agree():
    policy, parsed, namespace = FIRST.policy("default"), parse_review(BODY), Namespace("default", {}, {})
    answered, decision = answer(parsed, namespace, policy), decide(parsed.pod, namespace, policy)
    assert (answered.body, answered.error) == (admit(BODY, policy), None)
    assert (type(parsed.pod), type(decision), answered.decision.tier.name) == (Pod, Decision, "large")
    patch = json.loads(msgspec.json.encode(patch_for(parsed.pod, decision)))
    assert patch == Admitted.of(POD, json.loads(answered.body)).patch


def test_sizes_keep_their_units():
    assert pod_size(parse_review(BODY).pod.spec) == {"cpu": 1000, "memory": 2**31}
    assert [parse_milli(quantity) for quantity in ("250m", "1Ki", 2)] == [250, 1_024_000, 2000]


def test_a_decision_keeps_its_fields():
    placed = decided(POD)
    assert (placed.outcome, placed.reason, placed.tier.name) == ("placed", "fallback", "large")
    assert (placed.allowed, placed.unplaceable, placed.machine_type) == (True, False, None)
    assert (placed.added.node_selector, bool(placed.undone)) == ({"tenant-tier": "large"}, False)
    assert [toleration.value for toleration in placed.added.tolerations] == ["large"]
    assert json.loads(placed.record)["message"] == placed.message

    too_large = decided(pod("64", tier="small"))
    assert (too_large.allowed, too_large.unplaceable, too_large.tier) == (True, True, None)
    assert "cpu" in too_large.warnings[0]

    peer = decided(pod(runtimeClassName="kata-remote"))
    assert peer.machine_type == peer.added.machine_type == "m6a.large"

    assert decided(FIRST.read("records.jsonl")[0]["grown"]).undone.node_selector == {"tenant-tier": "small"}


@each_release
def test_every_outcome_and_reason_code_remains(release):
    decision = decided(POD)
    assert set(release.offered("outcomes")) <= set(type(decision.outcome))
    assert set(release.offered("reasons")) <= set(type(decision.reason))


def test_the_manuals_example_prints_what_the_page_shows():
    [example], [shown] = blocks("docs/library.md", "python"), blocks("docs/library.md", "text")
    assert shell(f"{sys.executable} - <<'EOF'\n{example}EOF") == shown
