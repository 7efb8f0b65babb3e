"""Files that are empty by accident, or absurd, get a clear message."""

import json

import pytest

from tests.support.clusters import node
from tests.support.commands import run
from tests.support.pods import policy
from webhook.engine.basics import wording
from webhook.policy.faults import PolicyError

HUGE = "9" * 400
DEPLOYMENT = "kind: Deployment\nspec:\n  replicas: {}\n  template: {{spec: {{containers: [], {}}}}}\n"
PREFERRED = "affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: %s}]}}"
ALIASED_DEPTH = "x0: &a0 []\n" + "".join(f"x{n + 1}: &a{n + 1} {'[' * 90}*a{n}{']' * 90}\n" for n in range(30))


@pytest.mark.parametrize("command", ["plan", "explain"])
@pytest.mark.parametrize(
    ("text", "words"),
    [
        (DEPLOYMENT.format("1e400", ""), "replicas"),
        (DEPLOYMENT.format(HUGE, ""), "replicas is too large"),
        (DEPLOYMENT.format(1, f"tolerations: [{{tolerationSeconds: {HUGE}}}]"), "tolerationSeconds"),
        (DEPLOYMENT.format(1, PREFERRED % HUGE), "weight"),
        ("kind: Pod\n" + ALIASED_DEPTH, ":4: nested more than 100 deep"),
        ('{"kind": "X", "apiVersion": "a.b/v1", "spec": ' + '{"a":' * 700 + "1" + "}" * 701, "more than 100 deep"),
        (f"kind: &a {'x' * 150_000}\nb: [{'*a,' * 50_000}]", ":2: aliases expand to more than"),
    ],
    ids=["float", "replicas", "seconds", "weight", "aliases", "json", "text"],
)
def test_an_absurd_manifest_is_refused_with_its_place(command, text, words):
    result = run(command, "-", stdin=text)
    assert (result.exit_code, result.stderr.startswith("<stdin>"), words in result.stderr) == (2, True, True)


CLAIM = {"spec": {"resources": {"requests": {"storage": 10**30}}}}


@pytest.mark.parametrize("command", ["plan", "explain"])
@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"template": {"spec": {}}, "volumeClaimTemplates": [CLAIM]}, "out of range"),
        ({"template": {"spec": {"volumes": [{"ephemeral": {"volumeClaimTemplate": CLAIM}}]}}}, "out of range"),
        ({"template": {"spec": {"resources": {"requests": {"cpu": 1}, "limits": {"cpu": 10**30}}}}}, "out of range"),
        ({"template": {"spec": {"containers": "\ud800"}}}, "not valid Unicode"),
    ],
)
def test_a_number_or_text_that_only_json_can_hold_is_refused_with_its_place(command, spec, words):
    result = run(command, "-", stdin={"kind": "StatefulSet", "metadata": {"name": "db"}, "spec": spec})
    assert (result.exit_code, result.stderr.startswith("<stdin>: StatefulSet db"), words in result.stderr) == (
        2,
        True,
        True,
    )


@pytest.mark.parametrize("path", ["loop", "a\0b", "x" * 300], ids=["loop", "NUL", "long"])
@pytest.mark.parametrize(
    "command",
    [
        "explain",
        "plan",
        "validate",
        "test",
        "init",
        "catalog import",
        "doctor --kubeconfig",
        "render guard --out",
        "certs --host a --out",
    ],
)
def test_a_path_that_cannot_exist_is_wrong_usage(command, path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "loop").symlink_to("loop")
    result = run(*command.split(), path)
    assert (result.exit_code, path[:1] in result.stderr) == (2, True)


@pytest.mark.parametrize(
    "command", ["serve --allow-plain-http --host", "controller --host", "plan - --workloads -o json -n"]
)
def test_a_name_that_is_not_utf_8_is_wrong_usage(command):
    result = run(*command.split(), "caf\udce9", stdin="kind: Pod\nspec: {containers: []}")
    assert (result.exit_code, "caf\\udce9" in result.stderr or "not valid Unicode" in result.stderr) == (2, True)


def test_an_autoscalers_absurd_minimum_is_refused():
    scaler = f"kind: HorizontalPodAutoscaler\nspec: {{scaleTargetRef: {{}}, minReplicas: {HUGE}}}"
    assert "minReplicas" in run("plan", "-", stdin=scaler).stderr


@pytest.mark.parametrize("text", ["", "# later\n", "---\n", "null", "tiers:", "mode: enforce\ntiers:\n"])
@pytest.mark.parametrize("command", [("validate",), ("render", "guard"), ("explain", "--cpu", "1")])
def test_an_empty_policy_loads_with_a_warning(command, text):
    result = run(*command, "--policy", "-", stdin=text)
    assert (result.exit_code, "<stdin>: WARNING: the policy is empty" in result.stderr) == (0, True)


@pytest.mark.parametrize("text", ["{}", "tiers: {}", "rules: []"])
def test_a_policy_that_says_nothing_on_purpose_gets_none(text):
    assert run("validate", "-", stdin=text).stderr == ""


def test_thousands_of_typos_are_all_listed_and_few_are_compared_with_every_name(monkeypatch):
    compared, real = [], wording.get_close_matches
    monkeypatch.setattr(
        wording, "get_close_matches", lambda word, names, n: compared.extend(names) or real(word, names, n)
    )
    with pytest.raises(PolicyError) as error:
        policy({"tiers": {f"tier-{n}": {"fallback": f"teir-{n}"} for n in range(2000)}})
    assert (len(error.value.lines), "did you mean 'tier-0'" in error.value.lines[0]) == (2000, True)
    assert len(compared) <= 10_000


def test_init_writes_no_policy_that_is_too_large_to_load():
    labels = [{f"example.com/{'k' * 60}{key}": f"{'v' * 50}{n}" for key in range(40)} for n in range(250)]
    nodes = [
        node(f"pool-{n}", taints=[{"key": k, "value": v, "effect": "NoSchedule"} for k, v in each.items()])
        for n, each in enumerate(labels)
    ]
    result = run("init", "-", "--by", "pool", stdin=json.dumps(nodes))
    assert (result.exit_code, result.stdout, "250 pools are more than a policy's 1MiB" in result.stderr) == (
        2,
        "",
        True,
    )
