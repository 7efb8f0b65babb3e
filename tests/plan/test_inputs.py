"""Which pods plan finds in manifests, cluster dumps and CSVs."""

import json
import re

import pytest
import yaml

from tests.support import commands
from tests.support.clusters import ZONE, claim, node, storage_class
from tests.support.plans import LARGE, SMALL, deployment, only, running, tier
from tests.support.pods import TIER, admit, pod, policy, workload
from tests.support.tools import TIERS, reference_data

BOTH = only(SMALL | LARGE)


def pods_by_tier(report):
    return {name: use["pods"] for name, use in report["tiers"].items() if use["pods"]}


def dumped(manifest, owner=None):
    owners = {"ownerReferences": [{"kind": owner[0], "name": owner[1]}]} if owner else {}
    return {**manifest, "metadata": {**manifest["metadata"], "uid": "1", **owners}}


def web_pods(count):
    template = pod("1", "1Gi", labels={"pod-template-hash": "5d9c"})
    return [running(f"web-5d9c-{number}", template, ("ReplicaSet", "web-5d9c")) for number in range(count)]


def test_manifests_count_their_replicas_and_other_kinds_are_passed_over(plan):
    objects = [deployment("web", 3), deployment("off", 0, "99"), workload("Job", pod("1"), parallelism=2), pod("1")]
    report = plan(yaml.safe_dump_all([*objects, None, {"kind": "Service"}]), policy=BOTH)
    assert (report["pods"], report["exit"]) == (6, 0)


def test_a_namespace_in_the_input_steers_its_pods_wherever_it_stands(plan):
    namespace = {"kind": "Namespace", "metadata": {"name": "team", "labels": {TIER: "large"}}}
    report = plan(deployment("web", 2), namespace, policy=BOTH, flags=("-n", "team"))
    assert pods_by_tier(report) == {"large": 2}
    assert not any("Namespaces" in note for note in report["notes"])


def test_a_namespace_that_the_input_lacks_is_pointed_out(plan):
    assert any("no labels, since the input lacks them: default" in n for n in plan(pod(), policy=BOTH)["notes"])


def test_a_pod_that_was_placed_earlier_is_decided_afresh_even_if_its_tier_is_gone(plan):
    placed = admit(pod("1", "1Gi"), policy(only(SMALL))).pod
    assert placed["spec"]["nodeSelector"] == {"pool": "small"}
    assert pods_by_tier(plan(running("web", placed), policy=only(LARGE))) == {"large": 1}


def test_a_selector_that_the_user_wrote_still_holds(plan):
    own = admit(pod("1", "1Gi", nodeSelector={"pool": "large"}), policy(BOTH)).pod
    assert pods_by_tier(plan(running("web", own), policy=BOTH)) == {"large": 1}


def test_running_pods_are_grouped_under_the_workload_that_a_person_would_edit(plan):
    owners = [("StatefulSet", "db"), ("StatefulSet", "db"), ("Job", "backup-29876543"), ("Job", "once-2"), None]
    pods = [*web_pods(3), *(running(f"p{n}", pod("1"), owner) for n, owner in enumerate(owners))]
    moves = plan({"kind": "List", "items": pods}, policy=only(LARGE), against=only(SMALL))["moves"]
    assert [(move["kind"], move["name"], move["pods"]) for move in moves] == [
        ("Deployment", "web", 3),
        ("StatefulSet", "db", 2),
        ("CronJob", "backup", 1),
        ("Job", "once-2", 1),
        ("Pod", "p4", 1),
    ]


def test_finished_pods_and_jobs_are_left_out(plan):
    pods = [running(phase, pod("1"), phase=phase) for phase in ("Succeeded", "Failed", "Pending", "Running", "Running")]
    pods[-1]["metadata"] |= {"name": "leaving", "deletionTimestamp": "2026-01-01T00:00:00Z"}
    done = {**workload("Job", pod("1")), "status": {"conditions": [{"type": "Complete", "status": "True"}]}}
    report = plan([*pods, done], policy=BOTH)
    assert report["pods"] == 2
    assert any("Left out: 3 pods" in note for note in report["notes"])


@pytest.mark.parametrize(("pods", "expected"), [(3, 3), (0, 5)])
def test_kubectl_get_all_counts_each_pod_once(plan, pods, expected):
    replica_set = workload("ReplicaSet", pod("1"), "web-5d9c", replicas=5)
    objects = [dumped(deployment("web", 5)), dumped(replica_set, ("Deployment", "web")), *web_pods(pods)]
    assert plan(objects, policy=BOTH)["pods"] == expected


def test_a_manifest_takes_the_place_of_its_running_pods(plan):
    assert pods_by_tier(plan(web_pods(3), deployment("web", 7, tier="large"), policy=BOTH)) == {"large": 7}


@pytest.mark.parametrize(("volume", "reason"), [("data", "default-tier"), ("other", "alone-volume")])
def test_a_claim_template_replaces_the_volume_of_its_name(plan, volume, reason):
    template = pod(volumes=[{"name": volume, "persistentVolumeClaim": {"claimName": "absent"}}])
    database = workload("StatefulSet", template, volumeClaimTemplates=[claim("data")])
    cluster = [storage_class("late"), node("small", {ZONE: "a"}), node("large", {ZONE: "b"})]
    assert plan([database, *cluster], policy=BOTH, flags=["--workloads"])["workloads"][0]["reason"] == reason


def test_an_object_that_is_given_twice_counts_once(plan):
    report = plan(deployment("web", 2), deployment("web", 5), policy=BOTH)
    assert report["pods"] == 5
    assert any("repeated an earlier name" in note for note in report["notes"])


@pytest.mark.parametrize("content", ["", " \n", "# nothing yet\n", "---\n---\n", "name,cpu,memory\n", "[]"])
def test_empty_input_is_an_error(run, content):
    result = run(content, policy=BOTH)
    assert (result.exit_code, result.stdout, "the input is empty" in result.stderr) == (2, "", True)


def test_what_a_failed_command_leaves_is_an_error_even_beside_other_input(run):
    assert run(deployment("web", 1), "", policy=BOTH).exit_code == 2
    assert run(deployment("web", 1), {"kind": "List", "items": []}, policy=BOTH).exit_code == 0


def test_objects_without_pods_are_said_to_be_so(run):
    result = run({"kind": "Service"}, policy=BOTH)
    assert (result.exit_code, "no pod to plan for" in result.stderr) == (0, True)


@pytest.mark.parametrize("command", ["plan", "explain"])
def test_a_folder_is_read_at_every_depth_and_what_is_no_manifest_is_named(tmp_path, command):
    files = {
        "web.yaml": yaml.safe_dump(deployment("web", 2)),
        "team/db.JSON": json.dumps(deployment("db", 3)),
        ".git/old.yaml": yaml.safe_dump(deployment("hidden", 1)),
        "values.yaml": "kind: Deployment\nimage: web\n",
        "README.md": "Hello",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    result = commands.run(command, tmp_path, *(["--workloads"] if command == "plan" else []))
    assert sorted(set(re.findall(r"Deployment default/(\w+)", result.stdout))) == ["db", "web"]
    assert f"no Kubernetes object: {tmp_path}/README.md, {tmp_path}/values.yaml." in result.output
    (tmp_path / "empty").mkdir()
    assert commands.run(command, tmp_path / "empty").exit_code == 2


@pytest.mark.parametrize(
    "content",
    [
        "name,cpu_milli,memory_mib,num_gpu\na,500,1536,0\nb,2000,512,0\n",
        "```csv\nname,cpu,memory\na,500m,1536Mi\nb,2,512Mi\nTotal,2.5,2Gi\nExported on Monday,,\n```\n",
        "cpu,memory\n500m,1.5Gi\n2,512Mi\n",
        "CPU Requests\tMemory Requests\n0.5\t1.5 GiB\n2 cores\t536870912\n",
        "Pod sizes;;\r\n\r\nPod;CPU (cores);Memory (GiB)\r\na;0,5;1,5\r\n;;\r\nb;2;0,5\r\n".encode("utf-16"),
        "\ufeffsep=;\nvCPU;RAM [MiB];GPUs\n0,5;1.536;\n2;512;<none>\n",
    ],
)
def test_a_csv_gives_the_same_pods_however_it_is_written(plan, content):
    use = plan(content, policy=BOTH)["tiers"]["small"]
    assert (use["pods"], use["requests"]) == (2, {"cpuMilli": 2500, "memoryBytes": 2**31, "gpus": 0})


def test_csv_columns_can_give_replicas_a_namespace_and_a_tier(plan):
    rules = only(LARGE | tier("small", "2", "4Gi", 0.1, namespaces=["team"]))
    report = plan("workload,namespace,replicas,tier,cpu,memory\na,team,3, Small,1,1Gi\nb,,2,,1,1Gi\n", policy=rules)
    assert pods_by_tier(report) == {"small": 3, "large": 2}


def test_a_csv_column_with_a_domain_is_a_label_and_others_are_said_to_be_unread(plan):
    content = "cpu,memory,poolfit.dev/environment,qos\n1,1Gi,int,LS\n1,1Gi,,LS\n"
    report = plan(content, policy=(TIERS / "gke-ratio.yaml").read_text())
    assert pods_by_tier(report) == {"preprod-cost-optimized": 1, "megaduo": 1}
    assert any("columns not read: qos." in note for note in report["notes"])


def test_a_csv_column_for_another_vendors_gpu_is_a_request(plan):
    report = plan("cpu,memory,amd.com/gpu\n1,1Gi,2\n", policy=BOTH)
    assert "lists no 'amd.com/gpu', and the pod requests 2" in report["unplaceable"][0]["message"]


def test_an_empty_cell_is_no_request_and_is_pointed_out(plan):
    report = plan("cpu,memory\n1,1Gi\n1,\n", policy=BOTH)
    assert report["tiers"]["small"]["requests"]["memoryBytes"] == 2**30
    assert any("counts as no request (1 row, first on line 3)" in note for note in report["notes"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("cpu,memory\n1,4GB\n", ":2: column 'memory': '4GB' is not a quantity: write 4Gi"),
        ("cpu,memory\n1,512m\n", "since m means milli; write 512Mi"),
        ("cpu,memory\n1,8\n", "write 8Gi or 8Mi, or name the unit in the header"),
        ("cpu,memory\n12000,1Gi\n", "for millicores write 12000m"),
        ("cpu,memory (GB)\n1,4\n", ":1: the unit in 'memory (GB)' is unknown"),
        ("cpu,memory_gb\n1,4\n", ":1: the unit in 'memory_gb' is unknown"),
        ("cpu,memory,gpus\n1,1Gi,0.5\n", "'0.5' is not a whole number"),
        ("cpu,memory,replicas\n1,1Gi,1.5\n", "'1.5' is not a number of pods"),
        ("cpu,memory,replicas\n1,1Gi,1e99\n", "'1e99' is not a number of pods"),
        ("name,cpu_limit,memory\na,1,1Gi\n", "no cpu column among name, cpu_limit, memory"),
        ("kind: Pod\nspec: {{ .Values.spec }}\n", "unrendered Helm template"),
        (deployment("web", 1, labels={"a": "\ud800"}), "Deployment web: it has text that is not valid Unicode"),
        (deployment("web", 1, "lots"), "Deployment web: 'lots' is not a quantity"),
    ],
)
def test_input_that_cannot_be_trusted_is_refused_with_its_place_and_cause(run, content, message):
    result = run(content, policy=BOTH)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_every_pod_of_the_reference_trace_is_accounted_for(plan):
    report = plan(reference_data("trace-pods.csv").read_bytes(), policy=(TIERS / "eks-auto.yaml").read_text())
    assert sum(pods_by_tier(report).values()) + report["unplaced"] == report["pods"] == 8152


@pytest.mark.parametrize("row", [",Total,5,5,5Gi", "TOTAL:,,5,5,5Gi", ",grand total,5,5,5Gi"])
def test_a_totals_row_is_left_out_wherever_its_label_stands_and_a_note_says_so(plan, row):
    report = plan(f"namespace,workload,replicas,cpu,memory\nshop,web,5,1,1Gi\n{row}\n", policy=BOTH)
    assert report["pods"] == 5
    assert any("taken for totals, and left out: 3" in note for note in report["notes"])


def test_a_pod_named_total_counts_with_a_note(plan):
    report = plan("name,cpu,memory\ntotal,1,1Gi\n", policy=BOTH)
    assert (report["pods"], any("label it Total" in note for note in report["notes"])) == (1, True)


def test_gpu_memory_is_not_taken_for_a_count_of_gpus(plan):
    report = plan("cpu,memory,GPU (GiB)\n1,1Gi,16\n", policy=BOTH)
    assert (report["unplaced"], any("not read: GPU (GiB)" in note for note in report["notes"])) == (0, True)


def test_an_autoscalers_minimum_counts(plan):
    spec = {"scaleTargetRef": {"kind": "Deployment", "name": "web"}, "minReplicas": 20}
    assert plan([{"kind": "HorizontalPodAutoscaler", "spec": spec}, deployment("web", 1)], policy=BOTH)["pods"] == 20


def test_a_request_in_millibytes_gets_a_note(plan):
    assert any("write 512Mi" in note for note in plan(pod("1", "512m"), policy=BOTH)["notes"])


def test_a_change_from_warning_to_denying_fails_the_gate(plan):
    denying = {**BOTH, "onUnplaceable": "deny"}
    pairs = [(denying, BOTH), (denying, denying), (BOTH, denying)]
    assert [plan(pod("500"), policy=new, against=old)["exit"] for new, old in pairs] == [1, 0, 0]
