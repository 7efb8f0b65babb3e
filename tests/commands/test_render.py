"""What `render` says and refuses, and its policy keys. tests/cluster/test_rendered.py applies the results."""

import json
import re

import jsonschema
import pytest
import yaml

from tests.support.commands import run
from tests.support.pods import GPU, policy
from tests.support.tools import ROOT, TIERS
from webhook.policy.faults import PolicyError
from webhook.policy.schema import json_schema

TENANTS = TIERS / "gke-tenants.yaml"
TAINTED = {"nodeSelector": {"pool": "a"}, "tolerations": [{"key": "pool", "value": "a"}]}
SIZED = {**TAINTED, "allocatable": {"cpu": 4, "memory": "11Gi"}, "reserved": {"cpu": 1, "memory": "1Gi"}}
POOL = {"machineType": "e2-medium", "maxNodes": 3}
COMMANDS = {
    "init": (["init", "-"], {"kind": "Node", "metadata": {"name": "n", "labels": {"agentpool": "a"}}}),
    "catalog": (["catalog", "import", "-"], "name,vcpus,memory\na,1,1Gi\n"),
    **{name: (["render", name], None) for name in ("warmers", "gke", "guard")},
}


def render(what, content):
    return run("render", what, "--policy", "-", stdin=content)


@pytest.mark.parametrize(
    ("tier", "replicas", "requests"),
    [
        ({**SIZED, "warm": 2}, 2, {"cpu": "2700m", "memory": "9Gi"}),
        ({**SIZED, "warm": {"requests": {"cpu": 0.5}}}, 1, {"cpu": "500m"}),
        ({**TAINTED, "allocatable": {"cpu": 10, GPU: 2}, "warm": {}}, 1, {"cpu": "9", GPU: "2"}),
    ],
)
def test_a_balloon_takes_most_of_a_node_unless_given_a_size(tier, replicas, requests):
    _, deployment = yaml.safe_load_all(render("warmers", {"tiers": {"a": tier, "cold": SIZED}}).stdout)
    assert deployment["spec"]["replicas"] == replicas
    assert deployment["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"] == requests


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"tiers": {"a": {**TAINTED, "warm": 1}}}, "tiers.a.warm: a balloon needs a size"),
        ({"tiers": {"a": {"allocatable": {"cpu": 1}, "warm": 1}}}, "tiers.a.warm: the tier has no nodeSelector"),
        ({"tiers": {"a": {**SIZED, "warm": {"requests": {"cpu": 4}}}}}, "requests.cpu: a node of this tier has only 3"),
        ({"tiers": {"a": {**SIZED, "warm": {"requests": {"pods": 1}}}}}, "no pod can request pods"),
        ({"tiers": {"a": {**SIZED, "warm": {"replica": 1}}}}, "did you mean 'replicas'?"),
        ({"tiers": {"a": {**SIZED, "warm": True}}}, "expected a whole number"),
        ({"tiers": {"small": {}}, "cloud": {"gke": {"pools": {"smal": POOL}}}}, "did you mean 'small'?"),
        ({"cloud": {"gke": {"pools": {"a": {**POOL, "minNodes": 4}}}}}, "minNodes is 4, above maxNodes"),
        ({"cloud": {"gke": {"systemPool": {"name": 'a"${x}'}}}}, "is not a Google Cloud name"),
        ({"cloud": {"gke": {"pools": {"a": {**POOL, "diskSize": 1}}}}}, "did you mean 'diskSizeGb'?"),
    ],
)
def test_loading_refuses_warm_and_cloud_settings_that_cannot_work(content, message):
    with pytest.raises(PolicyError, match=re.escape(message)):
        policy(content)


def test_warm_and_cloud_are_in_the_schema_and_not_in_the_hash():
    tenants = yaml.safe_load(TENANTS.read_text())
    jsonschema.validate(tenants, json_schema())
    del tenants["cloud"], tenants["tiers"]["small"]["warm"]
    assert policy(tenants).digest == policy(TENANTS.read_text()).digest


@pytest.mark.parametrize(
    ("others", "cause"),
    [
        ({"tiers": {"a": {"tolerations": [{"operator": "Exists"}], "namespaces": "x"}}}, "it has no toleration"),
        ({"tiers": {"b": TAINTED}}, "open to all"),
        ({"tiers": {"b": {"tolerations": [{"operator": "Exists"}]}}}, "open to all"),
        ({"tiers": {"b": {**TAINTED, "namespaces": ["x", "z"]}}}, "give all of its tolerations to z"),
        ({"template": {**TAINTED, "nodeSelector": {"pool": "{name}"}}, "tiers": {}}, "or of the template"),
    ],
)
def test_a_tier_that_cannot_be_guarded_is_a_finding(others, cause):
    result = render("guard", {**others, "tiers": {"a": {**TAINTED, "namespaces": "x"}, **others["tiers"]}})
    assert result.exit_code == 1
    assert re.search(f"tier a cannot be guarded: .*{cause}", result.stderr)
    assert len(list(yaml.safe_load_all(result.stdout))) == 2


def test_a_declared_tier_is_guarded_though_a_rule_can_compute_its_name():
    template = {"nodeSelector": {"pool": "{name}"}, "tolerations": [{"key": "pool", "value": "{name}"}]}
    rules = {"attributes": {"team": {"key": "team"}}, "rules": [{"tier": "{team}"}], "template": template}
    assert render("guard", {**rules, "tiers": {"a": {**TAINTED, "namespaces": "x"}}}).exit_code == 0
    assert render("guard", {**rules, "tiers": {"other": {**TAINTED, "namespaces": "x"}}}).exit_code == 0
    for_all = {**template, "tolerations": [{"key": "pool", "value": "a"}]}
    assert (
        render("guard", {**rules, "template": for_all, "tiers": {"a": {**TAINTED, "namespaces": "x"}}}).exit_code == 1
    )


def test_a_namespace_that_the_policy_skips_is_not_exempt_unasked():
    result = render("guard", {"tiers": {"a": {**TAINTED, "namespaces": "x"}}, "skip": {"namespaces": "legacy"}})
    assert "legacy" not in result.stdout
    assert "skips legacy, which the guard still judges" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["warmers"], "no tier asks for warm capacity"),
        (["gke"], "there is no cloud.gke"),
        (["warmers", "--image", "a\nb: c"], "not the name of an image"),
        (["guard", "--namespace", "*"], "not the name of a namespace"),
        (["guard", "--exempt-namespace", '") || true || ("'], "can match no namespace"),
    ],
)
def test_wrong_usage_prints_nothing_to_apply(arguments, message):
    result = run("render", *arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


@pytest.mark.parametrize(("command", "stdin"), COMMANDS.values(), ids=COMMANDS)
def test_a_file_is_overwritten_only_with_force(tmp_path, command, stdin):
    out = tmp_path / "precious"
    out.write_text("mine")
    arguments = [*command, "--policy", TENANTS]
    assert run(*arguments, "--out", out, stdin=stdin).exit_code == 2
    assert out.read_text() == "mine"
    assert run(*arguments, "--out", out, "--force", stdin=stdin).stdout == ""
    assert out.read_text() == run(*arguments, stdin=stdin).stdout


@pytest.mark.parametrize(
    "command", ["init", "catalog", "catalog import", "render", "render gke", "render guard", "render warmers"]
)
def test_help_has_an_example(command):
    assert f"poolfit {command}" in run(*command.split(), "--help").stdout.partition("Example")[2]


def test_the_policy_in_the_manual_renders_in_all_three_ways():
    [example] = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs" / "render.md").read_text(), re.DOTALL)
    results = [render(what, json.dumps(yaml.safe_load(example))) for what in ("warmers", "gke", "guard")]
    assert [(result.exit_code, result.stderr) for result in results] == [(0, "")] * 3
