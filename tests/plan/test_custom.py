"""Workloads of kinds that poolfit has never heard of."""

import json

import pytest

from tests.support import commands
from tests.support.plans import LARGE, SMALL, deployment, only, running
from tests.support.pods import pod, workload

BOTH = only(SMALL | LARGE)


def template(cpu="1"):
    return {"spec": pod(cpu)["spec"]}


def custom(kind, version="example.io/v1", name="c", **spec):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec}


def knative(**annotations):
    annotations = {f"autoscaling.knative.dev/{key}": value for key, value in annotations.items()}
    return custom(
        "Service", "serving.knative.dev/v1", template={"metadata": {"annotations": annotations}, **template()}
    )


def dumped(manifest, owner=None):
    owners = {"ownerReferences": [{"kind": owner["kind"], "name": owner["metadata"]["name"]}]} if owner else {}
    return {**manifest, "metadata": {**manifest["metadata"], "uid": "1", **owners}}


def cores(report):
    return sum(use["requests"]["cpuMilli"] for use in report["tiers"].values()) / 1000


RAY = custom("Ray", head={"template": template("2")}, workers=[{"replicas": 4, "template": template()}])
JOB_SET = custom("Jobs", jobs=[{"replicas": 3, "template": {"spec": {"parallelism": 2, "template": template()}}}])
LED = {"size": 4, "leaderTemplate": template("2"), "workerTemplate": template()}
BORROWER = custom("Rollout", replicas=5, workloadRef={"kind": "Deployment", "name": "web"})


@pytest.mark.parametrize(
    ("resource", "pods", "cpu"),
    [
        (RAY, 5, 6),
        (JOB_SET, 6, 6),
        (custom("Near", replicas=2, a={"template": template()}, b={"replicas": 7, "template": template()}), 9, 9),
        (custom("Search", sets=[{"count": 3, "podTemplate": {"spec": {"containers": [{"name": "es"}]}}}]), 3, 0),
        (custom("Spark", "sparkoperator.k8s.io/v1beta2", executor={"instances": "2", "template": template()}), 2, 2),
        (custom("Model", predictor={"minReplicas": 2, **template()["spec"]}), 2, 2),
        (custom("Job", "batch.volcano.sh/v1alpha1", tasks=[{"replicas": 2, "template": template()}]), 2, 2),
        (custom("Idle", replicas=0, template=template()), 0, 0),
        (custom("LeaderWorkerSet", replicas=3, leaderWorkerTemplate=LED), 12, 15),
        (custom("LeaderWorkerSet", replicas=2, leaderWorkerTemplate={"size": 6, "workerTemplate": template()}), 12, 12),
        (custom("LeaderWorkerSet", leaderWorkerTemplate=LED | {"size": None}), 1, 2),
        (custom("RayCluster", workers=[{"replicas": 2, "numOfHosts": 4, "template": template()}]), 8, 8),
        (knative(**{"min-scale": "5", "max-scale": "9"}), 5, 5),
        (knative(minScale="3"), 3, 3),
        (knative(minScale="0"), 1, 1),
    ],
)
def test_embedded_templates_count_with_their_nearest_replicas(plan, resource, pods, cpu):
    report = plan(resource, policy=BOTH)
    assert (report["pods"], cores(report), report["passedOver"]) == (pods, cpu, {})
    assert any(f"nearest replica count: {resource['kind']}." in note for note in report["notes"])


@pytest.mark.parametrize(
    "resource",
    [
        custom("Prometheus", replicas=2, resources={"requests": {"cpu": 64}}, **template()["spec"]),
        custom("Policy", rules=[{"mutate": {"patchStrategicMerge": template()}}]),
        custom("Rule", match={"spec": {"containers": [{"name": "*", "image": "!*:latest"}]}}),
        custom("Node", "longhorn.io/v1beta2", disks={}),
        {**deployment("web", 2), "kind": "Deploymnet"},
        BORROWER,
    ],
)
def test_a_kind_that_is_passed_over_is_named_in_the_summary(plan, run, resource):
    report = plan(resource, pod("1"), policy=BOTH)
    assert (report["pods"], report["passedOver"]) == (1, {resource["kind"]: 1})
    assert f"of kind {resource['kind']}" in run(resource, pod("1"), policy=BOTH).stdout.partition("Summary")[2]


def test_every_kind_that_is_passed_over_is_named_however_many_and_no_built_in_one(plan):
    kinds = [f"Kind{number}" for number in range(30)]
    built_in = [custom("Ingress", "networking.k8s.io/v1"), custom("Service", "v1")]
    [note] = [note for note in plan([*map(custom, kinds), *built_in], policy=BOTH)["notes"] if "Passed over" in note]
    assert [kind for kind in (*kinds, "Ingress", "Service") if f"{kind} (1)" in note] == kinds


def test_a_resource_that_is_read_in_part_says_which_part_is_missing(plan):
    report = plan(custom("Spark", driver={"template": template()}, executor={"instances": 9}), policy=BOTH)
    assert any(note.endswith("no template: Spark c at spec.executor.") for note in report["notes"])


@pytest.mark.parametrize("kind", ["ClusterTrainingRuntime", "WorkflowTemplate", "ClusterAnalysisTemplate"])
def test_a_blueprint_makes_no_pods_and_is_named(plan, kind):
    report = plan(custom(kind, jobs=[{"replicas": 2, "template": template("99")}]), policy=BOTH)
    assert (report["pods"], report["passedOver"], report["exit"]) == (0, {}, 0)
    assert any(note.startswith("Counted as no pods") and kind in note for note in report["notes"])


def test_an_autoscalers_minimum_counts_whole_groups_of_a_leader_worker_set(plan):
    target = {"kind": "LeaderWorkerSet", "name": "c"}
    scaler = custom("HorizontalPodAutoscaler", "autoscaling/v2", scaleTargetRef=target, minReplicas=5)
    report = plan(custom("LeaderWorkerSet", leaderWorkerTemplate=LED), scaler, policy=BOTH)
    assert (report["pods"], cores(report)) == (20, 25)


def test_a_borrowed_template_counts_wherever_its_deployment_stands(plan):
    for objects in ([BORROWER, deployment("web", 0, "2")], [deployment("web", 0, "2"), BORROWER]):
        report = plan(objects, policy=BOTH)
        assert (report["pods"], cores(report)) == (5, 10)


def test_a_rule_on_jobs_holds_for_an_embedded_job(plan):
    rules = only(SMALL | LARGE, rules=[{"when": {"ownerKind": "Job"}, "tier": "large"}])
    assert plan(JOB_SET, policy=rules)["tiers"]["large"]["pods"] == 6


def test_no_pod_counts_twice_beside_its_resource(plan):
    job = dumped(workload("Job", pod("1"), "c-w-0"), JOB_SET)
    pods = [running(f"p{number}", pod("1"), ("Job", "c-w-0")) for number in range(2)]
    assert plan([dumped(JOB_SET), job, *pods], policy=BOTH)["pods"] == 2
    assert plan([dumped(JOB_SET), *pods], policy=BOTH)["pods"] == 2
    assert plan([JOB_SET, job, *pods], policy=BOTH)["pods"] == 6
    assert any("May be counted twice" in note for note in plan([JOB_SET, *pods], policy=BOTH)["notes"])
    assert plan([RAY, running("head", pod("1"), ("Ray", "c"))], policy=BOTH)["pods"] == 5


def test_explain_tells_each_template_and_names_the_rest():
    result = commands.run("explain", "-", "-o", "json", stdin=[RAY, custom("Certificate")])
    paths = [each["steps"][0]["path"] for each in json.loads(result.stdout)]
    assert paths == ["spec.head.template", "spec.workers[0].template"]
    assert "Certificate (1)" in result.stderr


def test_a_template_that_is_wrong_is_refused_with_its_resource(run):
    result = run(custom("Ray", template=template("lots")), policy=BOTH)
    assert (result.exit_code, "Ray c: 'lots' is not a quantity" in result.stderr) == (2, True)
