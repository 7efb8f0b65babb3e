"""Rules on what a pod is, `force`, `never`, and the mode of each namespace."""

import json
import re

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.clusters import claim
from tests.support.commands import run
from tests.support.manual import blocks
from tests.support.pods import TIER, admit, container, pod, policy, workload
from webhook.commands.described_pod import Described
from webhook.engine.pod import Namespace
from webhook.policy.faults import PolicyError
from webhook.policy.schema import json_schema
from webhook.policy.warnings import warnings_on

TIERS = {name: {"nodeSelector": {"pool": name}, "allocatable": {"cpu": 8}} for name in ("ci", "spot", "steady")}
CLAIMING = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]


def rules(*entries, **sections):
    return policy({"tiers": TIERS, "attributes": {"squad": {"key": "squad"}}, "rules": entries, **sections})


@pytest.mark.parametrize(
    ("when", "yes", "no"),
    [
        ({"ownerKind": "Job"}, pod(owner="Job"), pod(owner="ReplicaSet")),
        ({"ownerKind": {"exists": False}}, pod(), pod(owner="Job")),
        (
            {"priorityClassName": ["low", "batch-?"]},
            pod(priorityClassName="batch-1"),
            pod(priorityClassName="batch-10"),
        ),
        ({"serviceAccountName": {"not": ["payments"]}}, pod(), pod(serviceAccountName="payments")),
        ({"serviceAccountName": "default"}, pod(), pod(serviceAccount="old-spelling")),
        ({"runtimeClassName": {"exists": True}}, pod(runtimeClassName="gvisor"), pod()),
        ({"image": "*/builder:*"}, pod(initContainers=[{"image": "example.com/builder:1"}]), pod()),
        ({"image": {"not": "*/app"}}, pod(containers=[{"image": "a"}]), pod(containers=[{"image": "a"}, container()])),
        (
            {"image": {"all": ["a", "*/app"]}},
            pod(initContainers=[{"image": "a"}]),
            pod(initContainers=[{"image": "b"}]),
        ),
        ({"image": {"all": "*"}}, pod(), pod(containers=[{"name": "no-image"}])),
        ({"schedulerName": "volcano"}, pod(schedulerName="volcano"), pod()),
        ({"schedulerName": "default-scheduler"}, pod(), pod(schedulerName="volcano")),
        ({"hasClaims": "true"}, pod(volumes=CLAIMING), pod(volumes=[{"name": "a", "emptyDir": {}}])),
        ({"squad": "a[1]*"}, pod(annotations={"squad": "A[1]x"}), pod(annotations={"squad": "a1x"})),
    ],
    ids=lambda value: str(value)[:40] if "spec" not in value else "",
)
def test_each_condition_holds_in_a_rule_a_part_an_override_and_never(when, yes, no):
    policies = [
        rules({"when": when, "tier": "spot"}, {"tier": "ci"}),
        rules({"tier": "{x}", "parts": {"x": [{"when": when, "value": "spot"}, {"value": "ci"}]}}),
        rules({"tier": "ci"}, overrides=[{"when": when, "replace": {"ci": "spot"}}]),
        rules({"tier": "ci"}, tiers=TIERS | {"ci": {**TIERS["ci"], "never": [when], "fallback": "spot"}}),
    ]
    assert [(admit(yes, each).tier, admit(no, each).tier) for each in policies] == [("spot", "ci")] * 4
    jsonschema.validate({"rules": [{"when": when, "tier": "a"}]}, json_schema())


def test_a_pod_leaves_arm_when_a_later_webhook_adds_a_sidecar_that_is_not_listed():
    under = policy(next(each for each in blocks("docs/recipes.md", "yaml") if "{all:" in each))
    first = admit(pod(containers=[{"image": "example.com/multiarch/web"}]), under)
    first.pod["spec"]["containers"].append({"image": "example.com/legacy/agent"})
    second = admit(first.pod, under)
    assert (first.tier, second.tier, "arm64" in str(second.pod["spec"])) == ("arm", "x86", False)


def test_a_case_of_poolfit_test_can_name_a_scheduler():
    manifest = Described(schedulerName="volcano").manifest()
    assert admit(manifest, rules({"when": {"schedulerName": "volcano"}, "tier": "ci"})).tier == "ci"


def test_a_namespace_pattern_matches():
    under = rules({"when": {"namespace": "ci-*"}, "tier": "ci"})
    assert [admit(pod(), under, name).tier for name in ("ci-1", "ci", "not-ci-1")] == ["ci", None, None]


def test_a_declared_attribute_wins_over_the_built_in_and_a_value_that_it_lists_is_no_pattern():
    attributes = {"namespace": {"key": "ns"}, "image": {"key": "i", "values": ["*", "b"]}}
    under = rules(
        {"when": {"namespace": "ci"}, "tier": "ci"}, {"when": {"image": "*"}, "tier": "spot"}, attributes=attributes
    )
    assert (admit(pod(), under, "ci").tier, admit(pod(labels={"ns": "ci"}), under).tier) == (None, "ci")
    assert [admit(pod(annotations={"i": value}), under).tier for value in "*b"] == ["spot", None]


TEXTS = st.lists(
    st.sampled_from(["a", "b", "ab", "ba", "a*", "*a", "*b*", "?", "a?", "*", "a*b"]), min_size=1, max_size=2
)
MATCHES = (
    TEXTS
    | st.dictionaries(st.sampled_from(["not", "all"]), TEXTS, min_size=1, max_size=1)
    | st.fixed_dictionaries({"exists": st.booleans()})
)
WHENS = st.fixed_dictionaries(
    {},
    optional={
        "squad": MATCHES,
        "image": MATCHES,
        "namespace": MATCHES,
        "cpu": st.sampled_from([{"atLeast": 2}, {"below": 3}]),
    },
)
VALUES = st.sampled_from(["a", "b", "ab", "ba", "aab", "c"])
PODS = st.tuples(st.lists(VALUES, max_size=1), st.lists(VALUES, max_size=2), VALUES, st.integers(1, 3))


def holds(when, facts, cpu):
    def fitting(name, texts):
        patterns = [text.replace("?", ".").replace("*", ".*") for text in texts]
        return [value for value in facts[name] if any(re.fullmatch(each, value) for each in patterns)]

    def entry(name, wanted):
        if name == "cpu":
            return wanted.get("atLeast", 0) <= cpu < wanted.get("below", 9)
        if isinstance(wanted, list):
            return fitting(name, wanted)
        if "all" in wanted:
            return facts[name] and fitting(name, wanted["all"]) == facts[name]
        return not fitting(name, wanted["not"]) if "not" in wanted else bool(facts[name]) == wanted["exists"]

    return all(entry(*item) for item in when.items())


@settings(max_examples=300)
@given(st.lists(WHENS, max_size=8), st.lists(PODS, min_size=6, max_size=6))
def test_the_index_equals_brute_force_and_no_pod_reaches_a_rule_that_is_called_unreachable(whens, pods):
    entries = [{"when": when, "tier": f"t{n}", "name": f"t{n}"} for n, when in enumerate(whens)]
    under = rules(*entries, tiers={entry["tier"]: {} for entry in entries})
    unreachable = [rule.name for rule, _ in under.rules.unreachable()]
    for squad, images, namespace, cpu in pods:
        facts = {"squad": squad, "image": images, "namespace": [namespace]}
        expected = next((entry["tier"] for entry in entries if holds(entry["when"], facts, cpu)), None)
        containers = [{"resources": {"requests": {"cpu": cpu}}}, *({"image": image} for image in images)]
        manifest = pod(labels=dict(zip(["squad"], squad, strict=False)), containers=containers)
        assert admit(manifest, under, namespace).tier == expected
        assert expected not in unreachable


@pytest.mark.parametrize(
    ("earlier", "later", "warns"),
    [
        (None, {"squad": "a"}, True),
        ({"namespace": "ci-*"}, {"namespace": ["ci-a*", "ci-1"], "ownerKind": "Job"}, True),
        ({"cpu": {"atLeast": 1}}, {"cpu": {"above": 2}}, True),
        ({"squad": {"not": "a"}}, {"squad": "b"}, True),
        ({"squad": {"exists": True}}, {"squad": "b*"}, True),
        ({"namespace": "ci-?"}, {"namespace": "ci-*"}, False),
        ({"image": {"not": "a"}}, {"image": "b"}, False),
        ({"image": "a*"}, {"image": {"all": ["a", "ab"]}}, True),
        ({"image": {"all": "a*"}}, {"image": {"all": "ab"}}, True),
        ({"image": {"not": "a"}}, {"image": {"all": "b"}}, True),
        ({"image": {"all": "a*"}}, {"image": "ab"}, False),
        ({"ownerKind": "Job", "squad": "a"}, {"ownerKind": "Job"}, False),
    ],
)
def test_validate_warns_of_a_rule_that_an_earlier_one_makes_unreachable(earlier, later, warns):
    found = warnings_on(rules({"when": earlier, "tier": "ci"}, {"when": later, "tier": "spot", "name": "late"}))
    assert found == ["rule late is never reached: rule 1 comes before it, and takes all of its pods"] * warns


def test_force_outranks_what_the_pod_and_its_namespace_ask_for_and_the_record_says_so():
    under = rules(
        {"when": {"squad": "free"}, "tier": "steady"},
        {"when": {"namespace": "ci-*"}, "tier": "ci", "force": True},
        onUnplaceable="deny",
    )
    for manifest, labels, asked in [
        (pod(tier="spot"), {}, "spot"),
        (pod(), {TIER: "typo"}, "typo"),
        (pod(tier="ci"), {}, None),
    ]:
        record = admit(manifest, under, Namespace("ci-1", labels)).record
        assert (record["tier"], record["reason"], record.get("overruled")) == ("ci", "rule", asked)
        assert (f"overrules tier '{asked}'" in record["message"]) == bool(asked)
    assert admit(pod(tier="spot"), under, "shop").tier == "spot"
    assert admit(pod(tier="spot", labels={"squad": "free"}), under, "ci-1").tier == "spot"
    assert admit(pod(nodeSelector={"pool": "spot"}), under, "ci-1").tier == "spot"


NEVER = {"spot": {**TIERS["spot"], "allocatable": {"cpu": 2}, "never": {"ownerKind": "StatefulSet"}}}


@pytest.mark.parametrize(
    ("sections", "instead"),
    [
        ({"defaultTier": "spot"}, None),
        ({"rules": [{"tier": "spot", "force": True}]}, None),
        ({"defaultTier": "auto"}, "ci"),
        ({"defaultTier": "tiny", "tiny": {"allocatable": {"cpu": "1m"}, "fallback": ["spot", "steady"]}}, "steady"),
        ({"defaultTier": "tiny", "tiny": {"nodeSelector": {"pool": "tiny"}, "overflow": {"to": "spot"}}}, "tiny"),
    ],
    ids=["default", "rule", "auto", "fallback", "overflow"],
)
def test_never_holds_by_every_route_and_denies_nothing(sections, instead):
    tiers = TIERS | NEVER | {"tiny": sections.get("tiny")}
    under = policy(
        {"tiers": tiers, "onUnplaceable": "deny", **{key: value for key, value in sections.items() if key != "tiny"}}
    )
    other, stateful = (admit(pod("1", owner=kind), under) for kind in ("Job", "StatefulSet"))
    assert "spot" in str(other.pod["spec"])
    assert (stateful.allowed, stateful.tier, "spot" in str(stateful.pod["spec"])) == (True, instead, not instead)
    assert instead or "'operator': 'NotIn', 'values': ['spot']" in str(stateful.pod["spec"]["affinity"])


def test_the_record_says_when_never_overruled_a_request():
    record = admit(pod(tier="spot", owner="StatefulSet"), policy({"tiers": NEVER})).record
    assert (record["reason"], record["overruled"]) == ("alone-never", "spot")
    assert "tier spot never takes such a pod, by its ownerKind" in record["message"]


@pytest.mark.parametrize(("mode", "elsewhere"), [("audit", False), ("enforce", True)])
def test_each_namespace_has_its_mode_and_audit_wins(mode, elsewhere):
    under = rules(mode=mode, enforceNamespaces=["team-*"], auditNamespaces="team-new", onUnplaceable="deny")
    for name, enforced in (("team-a", True), ("team-new", False), ("other", elsewhere)):
        result = admit(pod(tier="ci"), under, name)
        assert (bool(result.selector), result.record.get("applied", True)) == (enforced, enforced)
        assert ("mode" in result.response["auditAnnotations"], admit(pod(tier="?"), under, name).allowed) == (
            not enforced,
        ) * 2


def test_previews_know_what_the_controllers_add(tmp_path):
    owners = {"ci": {"ownerKind": "ReplicaSet"}, "spot": {"ownerKind": "Job"}, "steady": {"hasClaims": "true"}}
    (tmp_path / "p.json").write_text(
        json.dumps({"tiers": TIERS, "rules": [{"when": w, "tier": t} for t, w in owners.items()]})
    )
    cron_job = {"kind": "CronJob", "spec": {"jobTemplate": workload("Job", pod())}}
    objects = [workload("Deployment", pod()), cron_job, workload("StatefulSet", pod(), volumeClaimTemplates=[claim()])]
    flags = ("-", "--policy", tmp_path / "p.json", "-o")
    assert run("explain", *flags, "name", stdin=objects).stdout.split() == list(owners)
    assert [use["pods"] for use in json.loads(run("plan", *flags, "json", stdin=objects).stdout)["tiers"].values()] == [
        1,
        1,
        1,
    ]


@pytest.mark.parametrize(
    ("when", "words"),
    [
        ("{ownerkinds: Job}", "when.ownerkinds: no attribute is named 'ownerkinds'; did you mean 'ownerKind'?"),
        ("{image: {nott: a}}", "when.image.nott: unknown key; did you mean 'not'?"),
        ("{image: {not: a, exists: true}}", "when.image: give values, or one of not, all and exists"),
        ("{image: []}", "when.image: cannot be empty"),
        ("{image: {all: []}}", "when.image.all: cannot be empty"),
        ("{image: {all: }}", "when.image: give values, or one of not, all and exists"),
        ("{image: }", "when.image: has no value"),
        ("{ownerKind: Deployment}", "a Deployment never owns a pod itself; write ReplicaSet"),
        ("{hasClaims: some}", "expected true or false"),
        ("{namespace: ci_1}", "can match no namespace"),
        ("{env: 'x*'}", "'x*' is not among the values of env"),
    ],
)
def test_a_bad_condition_is_refused_with_its_line(when, words):
    with pytest.raises(PolicyError, match=r"^policy:5: rules\[0\]") as caught:
        policy(f"tiers: {{a: }}\nattributes: {{env: {{key: env, values: [prd]}}}}\nrules:\n- tier: a\n  when: {when}")
    assert words in str(caught.value)
