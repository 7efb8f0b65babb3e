"""`poolfit test`."""

import json
from xml.etree import ElementTree

import jsonschema
import pytest
import yaml

from tests.support.clusters import ZONE, node
from tests.support.commands import run
from tests.support.pods import pod, workload
from tests.support.tools import TIERS

POLICY = """
tiers: {ci: {nodeSelector: {pool: ci}}, steady: {nodeSelector: {pool: steady}}}
rules:
  - {name: builds, when: {namespace: "ci-*"}, tier: ci}
  - {name: databases, when: {ownerKind: StatefulSet}, tier: steady}
  - {name: gpus, when: {accelerators: {atLeast: 1}}, tier: steady}
"""
SUITE = """policy: policy.yaml
tests:
  - { name: ci goes to ci, pod: { cpu: 1, namespace: ci-1 }, expect: { tier: ci } }
  - { name: "<b>\\e", manifest: db.yaml, expect: { tier: null, reason: rule } }
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "suite").mkdir()
    (tmp_path / "suite/policy.yaml").write_text(POLICY)
    (tmp_path / "suite/db.yaml").write_text(yaml.dump(workload("StatefulSet", pod("1"), "db")))
    (tmp_path / "suite/cases.yaml").write_text(SUITE)
    monkeypatch.chdir(tmp_path)
    return tmp_path / "suite"


def test_every_ready_policy_has_tests_that_pass_reach_every_rule_and_suit_the_schema():
    result = run("test", TIERS / "tests", "-o", "json")
    report = json.loads(result.stdout)
    assert (result.exit_code, report["failed"], report["unreachedRules"]) == (0, 0, {})
    schema = json.loads(run("schema", "test").stdout)
    for path in TIERS.glob("*.yaml"):
        suite = yaml.safe_load((TIERS / "tests" / path.name).read_text())
        jsonschema.validate(suite, schema)
        assert suite["policy"] == f"../{path.name}"
    with pytest.raises(jsonschema.ValidationError, match="teir"):
        jsonschema.validate({"tests": [{"pod": {}, "expect": {"teir": "a"}}]}, schema)


def test_a_failure_shows_expected_got_and_the_steps_and_rules_that_no_test_reached_are_listed():
    result = run("test", "suite")
    assert result.exit_code == 1
    assert result.stdout.startswith(
        "ok   suite/cases.yaml:3: ci goes to ci\n"
        "FAIL suite/cases.yaml:4: <b>\\x1b\n"
        "     expected no tier, reason rule\n"
        "     got tier steady, outcome placed, reason rule\n"
        "     StatefulSet default/db: tier steady\n"
    )
    assert "rule databases names tier steady" in result.stdout
    assert result.stdout.endswith("suite/policy.yaml: no test reaches rule gpus\n1 passed, 1 failed\n")
    assert "Not files of tests: suite/db.yaml, suite/policy.yaml" in result.stderr


def test_json_and_junit_say_the_same():
    report = json.loads(run("test", "suite/cases.yaml", "-o", "json").stdout)
    assert (report["passed"], report["failed"], report["unreachedRules"]) == (1, 1, {"suite/policy.yaml": ["gpus"]})
    assert (report["tests"][1]["expected"]["tier"], report["tests"][1]["got"]["tier"]) == (None, "steady")
    root = ElementTree.fromstring(run("test", "suite/cases.yaml", "-o", "junit").stdout)
    assert [(case.get("name"), len(case)) for case in root.iter("testcase")] == [("ci goes to ci", 0), ("<b>\\x1b", 1)]
    assert (root.get("tests"), root.get("failures")) == ("2", "1")


def test_a_cluster_counts_every_workload_of_a_manifest_must_pass_and_the_policy_can_be_replaced(folder):
    (folder / "nodes.json").write_text(json.dumps([node("ci", {ZONE: "x"}), node("other", {ZONE: "y"})]))
    (folder / "two.json").write_text(json.dumps([workload("StatefulSet", pod()), pod()]))
    tests = [
        {"pod": {"namespace": "ci-1", "nodeSelector": {ZONE: "y"}}, "expect": {"reason": "alone-labels"}},
        {"manifest": "two.json", "expect": {"tier": "steady"}},
    ]
    (folder / "more.json").write_text(json.dumps({"cluster": "nodes.json", "tests": tests}), encoding="utf-16")
    report = json.loads(run("test", "suite/more.json", "--policy", "suite/policy.yaml", "-o", "json").stdout)
    assert [each["passed"] for each in report["tests"]] == [True, False]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "there are no tests in it"),
        ("policy: policy.yaml\ntests: []", "cases.yaml:2: tests: cannot be empty"),
        ("policy: policy.yaml\ntest: []", "test: unknown key; did you mean 'tests'?"),
        (
            SUITE.replace("{ tier: ci }", "{ teir: ci }"),
            "cases.yaml:3: tests[0].expect.teir: unknown key; did you mean 'tier'?",
        ),
        (SUITE.replace("{ tier: ci }", "{}"), "expects nothing"),
        (
            SUITE.replace("reason: rule", "reason: rules"),
            "cases.yaml:4: tests[1].expect.reason: there is no such code as 'rules'; did you mean 'rule'?",
        ),
        (SUITE.replace("cpu: 1", "ownerkind: Job"), "did you mean 'ownerKind'?"),
        (SUITE.replace("cpu: 1", "memory: 512m"), "write 512Mi"),
        (SUITE.replace("manifest: db.yaml, ", ""), "give either pod or manifest"),
        (SUITE.replace("db.yaml", "absent.yaml"), "absent.yaml: cannot read it"),
        (SUITE.replace("policy.yaml", "db.yaml"), "db.yaml:1: apiVersion"),
        (SUITE.replace("policy: policy.yaml", ""), "policy is missing"),
    ],
    ids=range(12),
)
def test_a_bad_file_or_one_without_tests_is_refused(folder, text, words):
    (folder / "cases.yaml").write_text(text)
    result = run("test", "suite/cases.yaml")
    assert (result.exit_code, result.stdout) == (2, "")
    assert words in result.stderr


def test_a_folder_without_tests_is_refused(folder):
    (folder / "cases.yaml").unlink()
    result = run("test", "suite")
    assert (result.exit_code, result.stderr) == (2, "suite: there is no file of tests in it\n")


def test_a_test_can_expect_a_split_and_its_shares(tmp_path):
    parts = [{"tier": "steady", "percent": 30, "atLeast": 2}, {"tier": "spot", "percent": 70}]
    tiers = {name: {"nodeSelector": {"pool": name}} for name in ("spot", "steady")} | {"mix": {"split": parts}}
    (tmp_path / "policy.json").write_text(json.dumps({"defaultTier": "mix", "tiers": tiers}))
    expected = [{"split": "mix", "replicas": {"spot": 7, "steady": 3}}, {"replicas": {"spot": 2}}, {"split": None}]
    suite = {
        "policy": "policy.json",
        "tests": [{"pod": {"ownerKind": "ReplicaSet"}, "expect": each} for each in expected],
    }
    (tmp_path / "tests.json").write_text(json.dumps(suite))
    results = json.loads(run("test", tmp_path / "tests.json", "-o", "json").stdout)["tests"]
    assert [each["passed"] for each in results] == [True, False, False]
    assert results[1]["got"]["replicas"] == {"spot": 0, "steady": 2}


def test_a_policy_behind_a_symlink_loop_is_unreadable_input(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    (tmp_path / "tests.yaml").write_text("{policy: loop, tests: [{pod: {}, expect: {tier: a}}]}")
    result = run("test", tmp_path / "tests.yaml")
    assert (result.exit_code, "loop" in result.stderr) == (2, True)
