"""`poolfit move`, with the real scheduler, controller manager and Eviction API."""

import json
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.autoscaler import Autoscaler, Pool
from tests.support.clusters import HOST, ZONE, node
from tests.support.commands import run
from tests.support.manual import blocks
from tests.support.moving import stage_in
from tests.support.pods import pod, workload
from tests.support.processes import POOLFIT, clean_environment, eventually

[GREEN] = [block for block in blocks("docs/move.md", "yaml") if "pool: green" in block]
BLUE = GREEN.replace("pool: green", "pool: blue")


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    with stage_in(tmp_path_factory.mktemp("move")) as stage:
        yield stage


@pytest.fixture
def namespace(stage):
    stage.use(BLUE)
    stage.cluster.add_node("blue", {"pool": "blue", ZONE: "a"})
    yield stage.cluster.add_namespace()
    stage.kubelets.starts = lambda _: True
    stage.clear()


def move(stage, *flags):
    result = run("move", "--kubeconfig", stage.cluster.kubeconfig, "-o", "json", *flags)
    assert result.stdout, result.stderr
    return result.exit_code, json.loads(result.stdout)


def reasons(entries):
    return {each["name"]: each["reason"] for each in entries}


def deploy(stage, namespace, name, template=None, replicas=2, kind="Deployment"):
    stage.cluster.create(workload(kind, template or pod("1"), name, replicas=replicas), namespace)


def test_blue_to_green_moves_what_may_move_and_names_all_that_is_left(stage, namespace):
    cluster = stage.cluster
    staying = {
        "pinned": (pod(nodeSelector={"pool": "blue"}), "picks nodes that are no tier"),
        "marked": (pod(annotations={"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}), "safe-to-evict"),
        "timed": (pod(annotations={"karpenter.sh/do-not-disrupt": "1h"}), "do-not-disrupt"),
        "labelled": (pod(labels={"spotinst.io/restrict-scale-down": "true"}), "restrict-scale-down"),
        "local": (pod(volumes=[{"name": "v", "hostPath": {"path": "/data"}}]), "hostPath"),
        "critical": (pod(priorityClassName="system-cluster-critical"), "critical"),
    }
    for name, (template, _) in staying.items():
        deploy(stage, namespace, name, template)
    deploy(stage, namespace, "web", pod("1", volumes=[{"name": "v", "emptyDir": {}}]), 3)
    deploy(stage, namespace, "db", kind="StatefulSet")
    deploy(stage, namespace, "single", replicas=1)
    cluster.create(workload("Job", pod(), "job"), namespace)
    cluster.create(workload("DaemonSet", pod(nodeSelector={"pool": "blue"}), "agent"), namespace)
    cluster.create({**pod(), "metadata": {"name": "bare"}}, namespace)
    stage.wait_for(namespace, {"blue": 21})
    assert move(stage) == (0, {"applied": False, "move": [], "stay": [], "notes": []})

    cluster.add_node("green", {"pool": "green"})
    stage.use(GREEN)
    code, listed = move(stage, "--from", "pool=blue")
    assert (code, stage.evicted(namespace)) == (0, [])
    assert {(each["name"], each["from"], each["to"], each["hasRoom"]) for each in listed["move"]} == {
        (name, "pool=blue", "apps", True) for name in ("web", "db")
    }
    causes = {name: cause for name, (_, cause) in staying.items()} | {
        "single": "only replica",
        "job": "Job",
        "bare": "no owner",
    }
    assert reasons(listed["stay"]).keys() == causes.keys()
    assert all(causes[name] in reason for name, reason in reasons(listed["stay"]).items())
    text = run("move", "--kubeconfig", cluster.kubeconfig, "--from", "pool=blue").stdout
    assert "15 pods would be left on the nodes with pool=blue, beside 1 pod of DaemonSets" in text

    code, done = move(stage, "--apply", "--at-once", "2")
    assert (code, [each["moved"] for each in done["move"]]) == (0, [True] * 5)
    assert stage.pools(namespace) == {"blue": 16, "green": 5}
    assert len(stage.evicted(namespace)) == 5
    assert [stage.kubelets.most_down[f"{namespace}/{app}"] for app in ("web", "db")] == [1, 1]
    assert move(stage, "--apply", "--include-single", "--from", "pool=blue")[0] == 1
    assert stage.pools(namespace, "single") == {"green": 1}


def test_a_budget_holds_and_a_replacement_that_is_not_ready_stops_its_workload(stage, namespace):
    for name in ("guarded", "broken"):
        deploy(stage, namespace, name, replicas=3)
    stage.cluster.kubectl("create", "serviceaccount", "gone", "-n", namespace)
    deploy(stage, namespace, "refused", pod(serviceAccountName="gone"))
    budget = {"maxUnavailable": 0, "selector": {"matchLabels": {"app": "guarded"}}}
    stage.cluster.create(
        {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "b"}, "spec": budget}, namespace
    )
    stage.wait_for(namespace, {"blue": 8})
    stage.cluster.kubectl("delete", "serviceaccount", "gone", "-n", namespace)
    stage.cluster.add_node("green", {"pool": "green"})
    stage.use(GREEN)
    stage.kubelets.starts = lambda _: False
    code, done = move(stage, "--apply", "--wait", "3s")
    assert (code, [each["metadata"]["labels"]["app"] for each in stage.evicted(namespace)]) == (1, ["broken"])
    told = reasons(done["move"])
    assert ("disruption budget" in told["guarded"], "did not become ready" in told["broken"]) == (True, True)
    assert "its replacement would be refused" in told["refused"]


def test_a_change_of_policy_stops_the_move_and_the_report_names_a_pod_that_came_meanwhile(stage, namespace):
    cluster = stage.cluster
    deploy(stage, namespace, "web")
    stage.wait_for(namespace, {"blue": 2})
    cluster.add_node("green", {"pool": "green"})
    stage.use(GREEN)

    def move_while(change):
        stage.kubelets.starts, earlier = lambda _: False, len(stage.evicted(namespace))
        with ThreadPoolExecutor(1) as threads:
            running = threads.submit(move, stage, "--apply", "--from", "pool=blue", "--wait", "30s")
            eventually(lambda: stage.evicted(namespace)[earlier:], "an eviction")
            change()
            stage.kubelets.starts = lambda _: True
            return running.result()

    code, done = move_while(lambda: stage.use(GREEN.replace("pool: green", "pool: gren")))
    assert (code, len(stage.evicted(namespace)), "the webhook runs policy" in done["notes"][0]) == (1, 1, True)
    stage.use(GREEN)
    late = {**pod(nodeSelector={"pool": "blue"}), "metadata": {"name": "late"}}
    code, done = move_while(lambda: cluster.create(late, namespace) and cluster.bound_pods(namespace, 3))
    assert (code, [each["moved"] for each in done["move"]], [*reasons(done["stay"])]) == (1, [True], ["late"])


def test_without_room_nothing_is_evicted_and_an_interrupt_takes_the_placeholder_away(stage, namespace):
    deploy(stage, namespace, "web")
    stage.wait_for(namespace, {"blue": 2})
    stage.use(GREEN)
    command = [*POOLFIT, "move", "--apply", "--kubeconfig", stage.cluster.kubeconfig]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=clean_environment()) as process:
        try:
            [placeholder] = eventually(stage.placeholders, "a placeholder")
        finally:
            process.send_signal(signal.SIGINT)
        assert "its tier has no room for it" in process.communicate(timeout=30)[0]
    assert (process.returncode, stage.placeholders(), stage.evicted(namespace)) == (1, [], [])
    assert (placeholder["spec"]["priority"], placeholder["spec"]["containers"][0]["image"][:8]) == (-5, "poolfit:")


def test_placeholders_ask_for_nodes_where_the_pods_spread_and_anti_affinity_allow(stage, namespace):
    selector = {"labelSelector": {"matchLabels": {"app": "web"}}}
    apart = {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": HOST, **selector}]}
    spread = {"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", **selector}
    stage.cluster.add_node("blue-b", {"pool": "blue", ZONE: "b"})
    deploy(stage, namespace, "web", pod("1", affinity={"podAntiAffinity": apart}, topologySpreadConstraints=[spread]))
    stage.wait_for(namespace, {"blue": 2})
    stage.use(GREEN + f"    nodeLabels: {{ {ZONE}: [a, b] }}\n")
    green = Pool("green", [node("green", {ZONE: zone}) for zone in "ab"])
    with Autoscaler(stage.cluster, [green]):
        assert move(stage, "--apply")[0] == 0
    assert (stage.pools(namespace), stage.pools(namespace, key=ZONE)) == ({"green": 2}, {"a": 1, "b": 1})
    assert (len(green.nodes), stage.placeholders()) == (2, [])


def test_nothing_is_moved_by_a_policy_that_the_webhook_does_not_run_or_from_a_misspelt_pool(stage, namespace, tmp_path):
    deploy(stage, namespace, "web")
    stage.wait_for(namespace, {"blue": 2})
    stage.cluster.add_node("green", {"pool": "green"})
    (tmp_path / "green.yaml").write_text(GREEN)
    assert len(move(stage, "--policy", tmp_path / "green.yaml")[1]["move"]) == 2
    refused = run("move", "--kubeconfig", stage.cluster.kubeconfig, "--policy", tmp_path / "green.yaml", "--apply")
    assert (refused.exit_code, "the webhook runs policy" in refused.stderr, stage.evicted(namespace)) == (2, True, [])
    quota = {"kind": "ResourceQuota", "metadata": {"name": "no-probe"}, "spec": {"hard": {"pods": "2"}}}
    stage.cluster.create(quota, namespace)
    usage = {"status": {"hard": {"pods": "2"}, "used": {"pods": "2"}}}
    stage.cluster.patch(f"/api/v1/namespaces/{namespace}/resourcequotas/no-probe/status", usage)
    eventually(lambda: not stage.cluster.post(pod(), namespace, dryRun="All").is_success, "the quota to hold")
    refused = run("move", "--kubeconfig", stage.cluster.kubeconfig, "--policy", tmp_path / "green.yaml", "--apply")
    assert (refused.exit_code, "holds another policy" in refused.stderr, stage.evicted(namespace)) == (2, True, [])
    typo = run("move", "--kubeconfig", stage.cluster.kubeconfig, "--from", "pool=bleu")
    assert (typo.exit_code, "did you mean 'pool=blue'?" in typo.stderr) == (2, True)
