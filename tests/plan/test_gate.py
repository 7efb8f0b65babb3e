"""What fails a plan on a cluster, and what must not."""

import re

import pytest

from tests.support.clusters import HOST, node, node_pool
from tests.support.plans import LARGE, SMALL, deployment, only, replicas_on, tied, tier
from tests.support.pods import GPU, container, pod, workload

TAINT = {"key": "capacity", "value": "spot", "effect": "NoSchedule"}
NODES = [node("green"), node("green", number=2), node("spot", taints=[TAINT])]
NODE_POOL = "karpenter.sh/nodepool"
WEB = deployment("web", 3)
SIZED = {"allocatable": {"cpu": "4", "memory": "16Gi"}}


def selecting(pool, key="pool", **fields):
    return {"nodeSelector": {key: pool}, **fields}


def tolerating(value, **fields):
    return selecting("spot", tolerations=[TAINT | {"value": value}], **fields)


def failures(report):
    assert report["exit"] == bool(report["failures"] or report["exceeded"])
    return [(each["name"], each["pods"], each["reason"]) for each in report["failures"]]


@pytest.mark.parametrize("against", [None, only({"general": selecting("green")})], ids=["alone", "against"])
@pytest.mark.parametrize(
    ("general", "hint"),
    [
        (selecting("gren"), "did you mean 'green'?"),
        (selecting("gren", **SIZED), "did you mean 'green'?"),
        (selecting("Green", **SIZED), "did you mean 'green'?"),
        (selecting("green", "pol", **SIZED), "did you mean 'pool'?"),
        (selecting("purple"), "declare its allocatable or nodeLabels"),
    ],
)
def test_a_tier_that_selects_no_node_fails(plan, general, hint, against):
    report = plan([WEB, *NODES], policy=only({"general": general}), against=against)
    assert failures(report) == [("web", 3, "tier-without-nodes")]
    assert hint in report["failures"][0]["message"]


@pytest.mark.parametrize(
    ("existing", "general"),
    [
        ("green", selecting("purple", **SIZED)),
        ("green", selecting("purple", nodeLabels={"kubernetes.io/arch": "amd64"})),
        ("pool-v1", selecting("pool-v2", **SIZED)),
        ("spot-a", selecting("spot-b", **SIZED)),
        ("large", selecting("xlarge", **SIZED)),
        ("us-east", selecting("us-west", **SIZED)),
    ],
)
def test_a_pool_at_zero_passes_if_its_tier_describes_it(plan, existing, general):
    assert failures(plan([WEB, node(existing)], policy=only({"general": general}))) == []


def test_only_a_tier_that_pods_are_sent_to_can_fail_and_only_where_nodes_are_known(plan):
    tiers = {"general": selecting("green", overflow={"to": ["spare"]}), "spare": selecting("purple")}
    assert failures(plan([WEB, *NODES], policy=only(tiers))) == []
    assert failures(plan(WEB, policy=only(tiers, "spare"))) == []


@pytest.mark.parametrize(
    "tiers",
    [
        {"spot": tolerating("spto")},
        {"spot": tolerating("spto", fallback=["steady"])},
        {
            "both": {"split": [{"tier": "spot", "percent": 50}, {"tier": "steady", "percent": 50}]},
            "spot": tolerating("spto"),
        },
    ],
    ids=["alone", "with a fallback", "in a split"],
)
def test_a_misspelt_toleration_fails_wherever_the_pods_end_up(plan, tiers):
    steady = {"steady": selecting("green")}
    report = plan([WEB, *NODES], policy=only(tiers | steady), against=only({"spot": tolerating("spot")}))
    assert failures(report) == [("web", 3, "tier-taint")]
    assert re.search("capacity=spot:NoSchedule.*capacity=spto", report["failures"][0]["message"])


def test_a_taint_is_no_mistake_on_some_nodes_for_a_device_or_if_the_pod_tolerates_it(plan):
    drained = node("green", number=3, taints=[TAINT])
    assert failures(plan([WEB, *NODES, drained], policy=only({"general": selecting("green")}))) == []
    own = deployment("own", 1, tolerations=[TAINT])
    assert failures(plan([own, *NODES], policy=only({"spot": selecting("spot")}))) == []
    gpus = node("gpu", taints=[{"key": GPU, "effect": "NoSchedule"}], **{GPU: 1})
    assert failures(plan([deployment("ml", 1, gpus=1, tier="gpu"), gpus], policy=only({"gpu": selecting("gpu")}))) == []


@pytest.mark.parametrize(
    ("general", "reason"),
    [
        (selecting("batch", NODE_POOL, tolerations=[TAINT]), None),
        (selecting("batch", NODE_POOL), "tier-taint"),
        (selecting("jobs", NODE_POOL, **SIZED), "tier-without-nodes"),
    ],
)
def test_a_node_pool_at_zero_stands_for_its_nodes(plan, general, reason):
    report = plan([WEB, *NODES, node_pool("batch", taints=[TAINT])], policy=only({"general": general}))
    assert failures(report) == [("web", 3, reason)] * bool(reason)


@pytest.mark.parametrize(
    ("spec", "outcome"),
    [
        ({"schedulingGates": [{"name": "kueue.x-k8s.io/admission"}]}, "loose"),
        ({"nodeSelector": {"disk": "ssd"}}, "unsteered"),
    ],
)
def test_a_tier_without_nodes_fails_even_if_the_pod_runs_elsewhere(plan, spec, outcome):
    objects = [deployment("db", 1, **spec), node("green", {"disk": "ssd"}), node("other")]
    report = plan(objects, policy=only({"general": selecting("gren")}), flags=["--workloads"])
    assert (report["workloads"][0]["outcome"], failures(report)) == (outcome, [("db", 1, "tier-without-nodes")])


def test_a_mistake_that_the_old_policy_had_too_is_a_warning(plan):
    rules = only({"general": selecting("gren")})
    report = plan([WEB, *NODES], policy=rules, against=rules)
    assert failures(report) == []
    assert "tier-without-nodes" in [each["reason"] for each in report["warnings"]]


@pytest.mark.parametrize("output", ["text", "markdown"])
def test_a_mistake_is_told_once_for_all_of_its_workloads(run, output):
    pods = [deployment(f"web-{number}", 3) for number in range(30)]
    text = run([*pods, *NODES], policy=only({"general": selecting("gren")}), flags=("-o", output)).stdout
    assert text.count("did you mean") == 1
    assert "90 pods would be sent to a tier that does not match the nodes" in text


@pytest.mark.parametrize(("limit", "passes"), [("33%", False), ("33.4%", True), ("0", False)])
def test_a_rise_in_cost_past_the_limit_fails(plan, limit, passes):
    report = plan(deployment("web", 8), policy=only(SMALL), against=only(LARGE), flags=("--max-cost-increase", limit))
    assert (failures(report), report["exit"]) == ([], not passes)
    assert passes or "the cost rises by 33.3%" in report["exceeded"][0]


def test_without_an_old_policy_the_limits_are_against_the_running_pods(plan):
    cluster = [*replicas_on("web", ["small-1"] * 2), node("small", cpu=2), node("large", cpu=8)]
    flags = ("--max-cost-increase", "10%", "--max-moves", "1")
    assert plan(cluster, policy=only(SMALL | LARGE), flags=flags)["exit"] == 0
    assert plan(cluster, policy=only(LARGE | SMALL), flags=flags)["exceeded"] == [
        "the cost rises by 200.0%, and --max-cost-increase is 10%",
        "2 pods would move, and --max-moves is 1",
    ]


@pytest.mark.parametrize(("limit", "code"), [("7", 1), ("8", 0)])
def test_more_moves_than_the_limit_fail(plan, limit, code):
    pods = [deployment("web", 8), deployment("stays", 5, tier="small")]
    report = plan(pods, policy=only(LARGE | SMALL), against=only(SMALL | LARGE), flags=("--max-moves", limit))
    assert report["exit"] == code


@pytest.mark.parametrize("against", [only(SMALL | LARGE), None])
def test_a_cost_limit_that_cannot_be_checked_fails(plan, against):
    pods = [deployment("web", 2), deployment("team", 2, tier="large")]
    unpriced = only(SMALL | tier("large", "8", "32Gi", auto=False, nodeSelector={"pool": "gpu"}))
    report = plan(pods, policy=unpriced, against=against, flags=("--max-cost-increase", "10%"))
    assert (report["exit"], "cannot be checked" in report["exceeded"][0]) == (1, True)


@pytest.mark.parametrize(
    ("flag", "value", "message"),
    [
        ("--max-cost-increase", "0.1", "write a percentage"),
        ("--max-cost-increase", "nan%", "write a percentage"),
        ("--max-moves", "3", "needs something to compare with"),
    ],
)
def test_a_limit_that_makes_no_sense_is_refused(run, flag, value, message):
    result = run(WEB, policy=only(SMALL), flags=(flag, value))
    assert (result.exit_code, message in result.stderr) == (2, True)


def test_pods_without_gpus_on_gpu_nodes_are_pointed_out(plan):
    notes = plan([WEB, node("gpu", **{GPU: 1})], policy=only({"gpu": selecting("gpu")}))["notes"]
    assert "Pods that request no accelerator are sent to nodes that have them, in: gpu." in notes


SPREAD = {"topologyKey": HOST, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {}}


@pytest.mark.parametrize(
    ("spec", "general", "needs"),
    [
        ({"affinity": tied("podAntiAffinity", "web")}, {}, "anti-affinity needs 3 nodes"),
        ({"containers": [container(ports=[{"containerPort": 80, "hostPort": 80}])]}, {}, "host port needs 3 nodes"),
        ({"topologySpreadConstraints": [SPREAD | {"minDomains": 5}]}, {}, "topology spread needs 3 nodes"),
        ({"topologySpreadConstraints": [SPREAD]}, {}, None),
        ({"containers": [container(ports=[{"containerPort": 80}])]}, {}, None),
        ({"affinity": tied("podAntiAffinity", "other")}, {}, None),
        ({"affinity": tied("podAntiAffinity", "web")}, {"overflow": {"to": ["spot"]}}, None),
        ({"affinity": tied("podAntiAffinity", "web")}, {"elastic": True}, None),
    ],
)
def test_a_workload_that_needs_more_hosts_than_its_tier_has_gets_a_warning(plan, spec, general, needs):
    rules = only({"general": selecting("green", **general), "spot": tolerating("spot")})
    report = plan([workload("Deployment", pod(**spec), "web", replicas=3), *NODES], policy=rules)
    found = [each["message"] for each in report["warnings"] if each["reason"] == "too-few-hosts"]
    assert [f"{needs}, and tier general has 2 nodes" in each for each in found] == [True] * bool(needs)
    assert report["exit"] == 0


def test_a_tier_that_spans_all_pools_does_not_hide_a_misspelt_one(plan):
    tiers = {"general": selecting("gren", **SIZED), "linux": selecting("linux", "kubernetes.io/os")}
    assert failures(plan([WEB, *NODES], policy=only(tiers))) == [("web", 3, "tier-without-nodes")]


def test_the_conclusion_points_to_a_pod_that_no_node_can_hold(run):
    text = run([WEB, deployment("huge", 1, "20"), *NODES], policy=only({"general": selecting("green")})).stdout
    assert text.rstrip().endswith("but see the warnings on 1 workload.")
