"""`poolfit move`, with the real scheduler, controller manager and Eviction API."""

import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.autoscaler import Autoscaler, Pool
from tests.support.clusters import HOST, OS, ZONE, claim, node, volume
from tests.support.commands import run
from tests.support.kubelet import is_ready
from tests.support.manual import blocks
from tests.support.moving import stage_in
from tests.support.pods import pod, workload
from tests.support.processes import POOLFIT, clean_environment, eventually, spawn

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
    stage.clear()


def reasons(entries):
    return {each["name"]: each["reason"] for each in entries}


def budget(stage, namespace, app, **spec):
    manifest = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": app}}
    stage.cluster.create(manifest | {"spec": {"selector": {"matchLabels": {"app": app}}, **spec}}, namespace)


def to_green(stage, namespace, pods, **node):
    """Once so many pods run on blue, they belong on green. Returns how many of each app are ready."""
    stage.wait_for(namespace, {"blue": pods})
    stage.cluster.add_node("green", {"pool": "green"}, **node)
    stage.use(GREEN)
    return stage.witness.mark()


def on_green(manifest):
    return manifest["spec"]["nodeName"] == "green"


def gaps(stage, before):
    """By app, the most pods that were missing at any moment."""
    least = stage.witness.least_ready
    return {
        app.partition("/")[2]: ready - least[app]
        for app, ready in before.items()
        if ready > least[app] and "test-" in app
    }


def test_blue_to_green_moves_what_may_move_and_names_all_that_is_left(stage, namespace):
    cluster = stage.cluster
    staying = {
        "pinned": (pod(nodeSelector={"pool": "blue"}), "picks nodes that are no tier"),
        "marked": (pod(annotations={"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}), "safe-to-evict"),
        "timed": (pod(annotations={"karpenter.sh/do-not-disrupt": "1h"}), "do-not-disrupt"),
        "labelled": (pod(labels={"spotinst.io/restrict-scale-down": "true"}), "restrict-scale-down"),
        "local": (pod(volumes=[{"name": "v", "hostPath": {"path": "/data"}}]), "hostPath"),
        "finishing": (pod(annotations={"cluster-autoscaler.kubernetes.io/safe-to-evict": "on-completion"}), "safe-to"),
        "ganged": (pod(labels={"leaderworkerset.sigs.k8s.io/name": "llm"}), "its whole LeaderWorkerSet"),
        "critical": (pod(priorityClassName="system-cluster-critical"), "critical"),
    }
    for name, (template, _) in staying.items():
        stage.deploy(namespace, name, template)
    stage.deploy(namespace, "web", pod("1", volumes=[{"name": "v", "emptyDir": {}}]), 3)
    stage.deploy(namespace, "db", kind="StatefulSet")
    stage.deploy(namespace, "single", replicas=1)
    cluster.create(workload("Job", pod(), "job"), namespace)
    cluster.create(workload("DaemonSet", pod(nodeSelector={"pool": "blue"}), "agent"), namespace)
    cluster.create({**pod(), "metadata": {"name": "bare"}}, namespace)
    stage.wait_for(namespace, {"blue": 25})
    assert stage.move() == (0, {"applied": False, "move": [], "stay": [], "slotted": 0, "notes": []})

    cluster.add_node("green", {"pool": "green"})
    stage.use(GREEN)
    code, listed = stage.move("--from", "pool=blue")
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
    assert "19 pods would be left on the nodes with pool=blue, beside 1 pod of DaemonSets" in text

    before = stage.witness.mark()
    code, done = stage.move("--apply", "--at-once", "2")
    assert (code, [each["moved"] for each in done["move"]]) == (0, [True] * 5)
    assert stage.pools(namespace) == {"blue": 20, "green": 5}
    assert len(stage.evicted(namespace)) == 5
    assert stage.move("--apply", "--include-single", "--from", "pool=blue")[0] == 1
    assert (stage.pools(namespace, "single"), gaps(stage, before)) == ({"green": 1}, {"db": 1})


def test_budgets_and_admission_are_in_the_preview_and_hold_in_the_move(stage, namespace):
    cluster = stage.cluster
    cluster.kubectl("create", "serviceaccount", "gone", "-n", namespace)
    stage.deploy(namespace, "refused", pod(serviceAccountName="gone"))
    for name, kind, spec in (
        ("frozen", "Deployment", {"maxUnavailable": 0}),
        ("all-needed", "StatefulSet", {"minAvailable": 2}),
        ("tight", "Deployment", {"minAvailable": 2}),
        ("usual", "Deployment", {"maxUnavailable": 1}),
    ):
        stage.deploy(namespace, name, kind=kind)
        budget(stage, namespace, name, **spec)
    before = to_green(stage, namespace, 10)
    cluster.kubectl("delete", "serviceaccount", "gone", "-n", namespace)
    eventually(lambda: len(stage.move()[1]["stay"]) == 6, "admission to miss the account")
    told = reasons(stage.move()[1]["stay"])
    assert all("never allows an eviction" in told[name] for name in ("frozen", "all-needed"))
    assert "its replacement would be refused" in told["refused"]
    code, done = stage.move("--apply", "--at-once", "5")
    assert (code, reasons(done["stay"]), gaps(stage, before)) == (0, told, {})
    assert stage.pools(namespace) == {"blue": 6, "green": 4}


@pytest.mark.parametrize("seconds", [0, 2], ids=["never start", "crash later"])
def test_on_a_pool_where_pods_fail_two_moves_are_undone_and_no_more_are_tried(stage, namespace, seconds):
    for name in "abc":
        stage.deploy(namespace, name, replicas=1)
    stage.deploy(namespace, "db", kind="StatefulSet")
    before, uids = to_green(stage, namespace, 5), {each["metadata"]["uid"] for each in stage.cluster.pods(namespace)}
    stage.kubelets.works = lambda each, age: not on_green(each) or age < seconds
    code, done = stage.move("--apply", "--include-single", "--at-once", "5", "--wait", "3s", "--settle", "4s")
    assert (code, done["notes"]) == (1, ["Stopped: two moves to its tier have failed in a row."])
    eventually(lambda: {each["metadata"]["uid"] for each in stage.cluster.pods(namespace)} == uids, "the undo")
    assert (gaps(stage, before), stage.evicted(namespace), stage.released()) == ({}, [], [])
    assert [stage.witness.made[f"{namespace}/{name}"] for name in "abc"] == [2, 2, 1]

    stage.cluster.delete(f"/apis/apps/v1/namespaces/{namespace}/deployments")
    code, done = stage.move("--apply", "--wait", "3s", "--settle", "4s")
    assert (code, "a placeholder on its tier" in reasons(done["move"])["db"]) == (1, True)
    assert (stage.evicted(namespace), stage.placeholders()) == ([], [])


def test_pods_that_crash_only_after_they_have_settled_stop_the_move_too(stage, namespace):
    for name in "abcdefgh":
        stage.deploy(namespace, name, pod("100m"))
    to_green(stage, namespace, 16)
    stage.kubelets.works = lambda each, seconds: not on_green(each) or seconds < 5
    code, done = stage.move("--apply", "--settle", "3s")
    assert (code, done["notes"]) == (1, ["Stopped: two moves to its tier have failed in a row."])
    assert "has failed since" in reasons(done["move"])["a"]
    assert len(stage.evicted(namespace)) < 16


def test_a_quorum_of_two_is_not_left_without_its_second_member(stage, namespace):
    stage.deploy(namespace, "db", pod("100m"), 2, "StatefulSet")
    to_green(stage, namespace, 2)
    time.sleep(1)  # A pod's age is kept in seconds.
    arrived = {}

    def works(each, seconds):
        """Both members are ready 2 s after the later one has its node."""
        members = [p["metadata"] for p in stage.kubelets.pods if p["metadata"]["namespace"] == namespace]
        if on_green(each) and each["metadata"] in members:
            arrived.setdefault("at", time.monotonic())
        is_whole = len(members) == 2 and not any("deletionTimestamp" in meta for meta in members)
        return each["metadata"] not in members or (is_whole and time.monotonic() > arrived.get("at", 0) + 2)

    stage.kubelets.works = works
    code, done = stage.move("--apply", "--wait", "20s")
    assert (code, [each["moved"] for each in done["move"]]) == (1, [True, False])
    stage.wait_for(namespace, {"blue": 1, "green": 1})


def test_a_replacement_that_finds_no_room_costs_nothing_and_a_pod_stays_if_that_cannot_be_known(stage, namespace):
    cluster, port = stage.cluster, pod()
    port["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}]
    stage.deploy(namespace, "port", port, 1)
    other = pod()
    other["spec"]["containers"][0]["ports"] = [{"containerPort": 81, "hostPort": 81}]
    stage.deploy(namespace, "port-db", other, 1, "StatefulSet")
    stage.deploy(namespace, "resized", pod("3"), 1, "StatefulSet")
    apart = cluster.add_namespace()
    stage.deploy(apart, "defaulted", pod(), 1, "StatefulSet")
    stage.wait_for(apart, {"blue": 1})
    to_green(stage, namespace, 3, cpu="2")
    cluster.create(port | {"spec": port["spec"] | {"nodeName": "green"}}, namespace)
    smaller = [{"op": "replace", "path": "/spec/containers/0/resources/requests/cpu", "value": "1"}]
    cluster.patch(f"/api/v1/namespaces/{namespace}/pods/resized-0/resize", smaller)
    limits = {"limits": [{"type": "Container", "defaultRequest": {"memory": "999Gi"}}]}
    cluster.create({"kind": "LimitRange", "metadata": {"name": "raised"}, "spec": limits}, apart)
    before = stage.witness.mark()
    code, done = stage.move("--apply", "--include-single", "--wait", "3s")
    told = reasons(done["move"] + done["stay"])
    assert (code, gaps(stage, before), stage.evicted(namespace) + stage.evicted(apart)) == (1, {}, [])
    assert ("free ports" in told["port"], "room for its host ports" in told["port-db"]) == (True, True)
    assert "differ" in told["resized"]
    assert "defaulted" not in reasons(done["move"])


def test_under_a_full_quota_no_pod_is_taken_away(stage, namespace):
    stage.deploy(namespace, "web")
    stage.deploy(namespace, "db", kind="StatefulSet")
    before = to_green(stage, namespace, 4)
    for name, hard in (("a-full", {"pods": "4"}), ("b-overdrawn", {"requests.cpu": "1"})):
        stage.cluster.create({"kind": "ResourceQuota", "metadata": {"name": name}, "spec": {"hard": hard}}, namespace)
    eventually(lambda: "exceeded quota" in stage.cluster.post(pod("1"), namespace, dryRun="All").text, "the quotas")
    _, done = stage.move("--apply")
    assert (done["move"], gaps(stage, before), len(done["stay"])) == ([], {}, 4)
    assert all("exceeded quota" in each["reason"] for each in done["stay"])


def test_what_cannot_run_beside_its_replacement_is_evicted_first_and_the_preview_says_so(stage, namespace):
    cluster, selector = stage.cluster, {"labelSelector": {"matchLabels": {"app": "apart"}}}
    apart = {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": ZONE, **selector}]}
    cluster.create(volume(namespace, "", (OS, "linux"), claimRef={"namespace": namespace, "name": "data"}))
    bound = {"metadata": {"name": "data", "annotations": {"pv.kubernetes.io/bind-completed": "yes"}}}
    cluster.create(claim(volumeName=namespace, storageClassName="") | bound, namespace)
    stage.deploy(namespace, "claimed", pod(volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]), 1)
    stage.deploy(namespace, "recreated", strategy={"type": "Recreate"})
    stage.deploy(namespace, "unsurged", strategy={"rollingUpdate": {"maxSurge": 0}})
    stage.deploy(namespace, "apart", pod(affinity={"podAntiAffinity": apart}), 1)
    stage.deploy(namespace, "single", replicas=1)
    stage.deploy(namespace, "scratch", pod(volumes=[{"name": "v", "emptyDir": {}}]), kind="StatefulSet")
    stage.wait_for(namespace, {"blue": 9})
    cluster.add_node("green", {"pool": "green", ZONE: "a"})
    stage.use(GREEN)
    before, (_, listed) = stage.witness.mark(), stage.move("--include-single")
    assert {each["name"]: each["gap"] for each in listed["move"]} == {
        "claimed": "it has a ReadWriteOnce claim",
        "recreated": "its Deployment has the strategy Recreate",
        "unsurged": "its Deployment has maxSurge: 0",
        "apart": "its anti-affinity leaves no spare domain",
        "single": None,
    }
    assert "--delete-local-data moves it" in reasons(listed["stay"])["scratch"]
    assert stage.move("--apply", "--include-single", "--delete-local-data", "--at-once", "5")[0] == 0
    assert stage.pools(namespace) == {"green": 9}
    assert gaps(stage, before) == dict.fromkeys(("claimed", "recreated", "unsurged", "apart", "scratch"), 1)


def test_a_pod_that_is_slow_to_stop_holds_up_only_its_own_workload_and_keeps_its_room(stage, namespace):
    slow = pod("1", terminationGracePeriodSeconds=86400)
    stage.deploy(namespace, "slow", slow, 3)
    stage.deploy(namespace, "db", slow, kind="StatefulSet")
    stage.deploy(namespace, "quick", kind="StatefulSet")
    to_green(stage, namespace, 7)
    stage.kubelets.stops = lambda each: each["metadata"]["labels"].get("app") not in ("slow", "db")
    code, done = stage.move("--apply", "--wait", "4s")
    assert (code, stage.pools(namespace, "quick"), stage.witness.most_stopping[f"{namespace}/slow"]) == (
        1,
        {"green": 2},
        1,
    )
    assert "still stopping" in reasons(done["move"])["slow"]
    assert [
        (each["metadata"]["annotations"]["poolfit.dev/for"], each["spec"]["nodeName"]) for each in stage.placeholders()
    ] == [(f"StatefulSet {namespace}/db", "green")]
    stage.kubelets.reset()
    assert stage.move("--apply")[0] == 0
    assert (stage.pools(namespace), stage.placeholders()) == ({"green": 7}, [])


def test_moving_onto_a_split_makes_the_moves_that_were_listed_and_keeps_the_spread(stage, namespace):
    spread = {"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    for pool, zone in (("blue", "b"), ("green", "a"), ("green", "b")):
        stage.cluster.add_node(f"{pool}-{zone}", {"pool": pool, ZONE: zone})
    stage.deploy(
        namespace,
        "web",
        pod("1", topologySpreadConstraints=[spread | {"labelSelector": {"matchLabels": {"app": "web"}}}]),
        10,
    )
    stage.deploy(namespace, "api", replicas=3)
    stage.wait_for(namespace, {"blue": 13})
    # The pods of green are usually open to blue, which the scheduler would prefer, as it is the emptier.
    for zone in "ab":
        stage.cluster.create(pod("55", "250Gi", nodeName=f"green-{zone}"), stage.cluster.add_namespace())
    parts = [{"tier": "blue", "percent": 30, "atLeast": 2}, {"tier": "green", "percent": 70}]
    tiers = {pool: {"nodeSelector": {"pool": pool}} for pool in ("blue", "green")}
    tiers["green"]["overflow"] = {"to": "blue"}
    stage.use({"defaultTier": "mixed", "tiers": tiers | {"mixed": {"split": parts, "keepOnScaleDown": True}}})
    before, (_, listed) = stage.witness.mark(), stage.move("-n", namespace)
    assert (len(listed["move"]), listed["slotted"]) == (8, 5)
    assert stage.move("-n", namespace, "--apply", "--at-once", "2")[0] == 0
    assert {each["metadata"]["name"] for each in stage.evicted(namespace)} == {each["pod"] for each in listed["move"]}
    stage.wait_for(namespace, {"blue": 3, "green": 7}, "web")
    assert (stage.pools(namespace, "api"), stage.pools(namespace, "web", ZONE)) == (
        {"blue": 2, "green": 1},
        {"a": 5, "b": 5},
    )
    pods = [each["metadata"]["labels"] for each in stage.cluster.pods(namespace) if is_ready(each)]
    assert sorted(int(each["poolfit.dev/slot"]) for each in pods) == sorted([*range(10), *range(3)])
    assert (gaps(stage, before), stage.witness.made[f"{namespace}/web"]) == ({}, 17)
    assert stage.move("-n", namespace)[1] == {"applied": False, "move": [], "stay": [], "slotted": 0, "notes": []}


def test_two_commands_share_one_record_and_each_from_counts(stage, namespace):
    stage.cluster.add_node("teal", {"pool": "blue", "shade": "teal"})
    stage.deploy(namespace, "db", pod(nodeSelector={ZONE: "a"}), 3, "StatefulSet")
    stage.deploy(namespace, "web", pod(nodeSelector={"shade": "teal"}), 3)
    stage.wait_for(namespace, {"blue": 6})
    stage.cluster.add_node("green", {"pool": "green", "shade": "teal", ZONE: "a"})
    stage.use(GREEN)
    before, sources = stage.witness.mark(), ("--from", f"{HOST}=blue", "--from", f"{HOST}=teal")
    assert len(stage.move(*sources)[1]["move"]) == 6
    command = [*POOLFIT, "move", "--apply", "--settle", "1s", *sources, "--kubeconfig", stage.cluster.kubeconfig]
    running = [spawn(command, stage.cluster.folder / "commands.log") for _ in range(2)]
    codes = [each.wait(120) for each in running]
    assert (0 in codes, stage.pools(namespace), len(stage.evicted(namespace))) == (True, {"green": 6}, 6)
    assert gaps(stage, before) == {"db": 1}


@pytest.mark.parametrize("change", ["policy", "pause", "mark"])
def test_a_change_while_a_replacement_starts_has_the_move_undone(stage, namespace, change):
    cluster = stage.cluster
    stage.deploy(namespace, "web")
    before = to_green(stage, namespace, 2)
    stage.kubelets.works = lambda each, _: not on_green(each)
    with ThreadPoolExecutor(1) as threads:
        running = threads.submit(stage.move, "--apply", "--from", "pool=blue", "--wait", "30s")
        [old] = eventually(stage.released, "a release")
        cluster.create({**pod(nodeSelector={"pool": "blue"}), "metadata": {"name": "late"}}, namespace)
        if change == "policy":
            stage.use(GREEN.replace("pool: green", "pool: gren"))
        elif change == "pause":
            cluster.kubectl("annotate", "namespace", namespace, "poolfit.dev/paused=true")
        else:
            cluster.kubectl(
                "annotate", "pod", old["metadata"]["name"], "-n", namespace, "karpenter.sh/do-not-disrupt=true"
            )
            stage.kubelets.reset()
        code, done = running.result()
    assert (code, stage.evicted(namespace), stage.released(), gaps(stage, before)) == (1, [], [], {})
    assert {"policy": "runs policy", "pause": "paused", "mark": "do-not-disrupt"}[change] in reasons(done["move"])[
        "web"
    ]
    assert [*reasons(done["stay"])] == ["late"]
    eventually(lambda: len(cluster.pods(namespace)) == 3, "the replacement to go")
    assert old["metadata"]["uid"] in {each["metadata"]["uid"] for each in cluster.pods(namespace)}


def test_a_webhook_that_guards_evictions_is_told_which_one_is_a_dry_run(stage, namespace):
    with stage.cluster.refusing(namespace, "pods/eviction", "it is real"):
        stage.deploy(namespace, "web")
        before = to_green(stage, namespace, 2)
        code, done = stage.move("--apply")
    assert (code, "it is real" in reasons(done["move"])["web"], gaps(stage, before)) == (1, True, {})
    assert (stage.witness.made[f"{namespace}/web"], stage.released()) == (3, [])


def test_without_room_nothing_is_evicted_and_an_interrupt_takes_the_placeholder_away(stage, namespace):
    stage.deploy(namespace, "web")
    stage.wait_for(namespace, {"blue": 2})
    stage.use(GREEN)
    command = [*POOLFIT, "move", "--apply", "--kubeconfig", stage.cluster.kubeconfig]
    command = ["sh", "-c", 'trap "" INT; exec "$@"', "sh", *command]  # As a shell starts a job in the background.
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=clean_environment()) as process:
        try:
            [placeholder, *_] = eventually(stage.placeholders, "a placeholder")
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
    stage.deploy(namespace, "web", pod("1", affinity={"podAntiAffinity": apart}, topologySpreadConstraints=[spread]))
    stage.wait_for(namespace, {"blue": 2})
    stage.use(GREEN + f"    nodeLabels: {{ {ZONE}: [a, b] }}\n")
    green = Pool("green", [node("green", {ZONE: zone}) for zone in "ab"])
    with Autoscaler(stage.cluster, [green]):
        assert stage.move("--apply")[0] == 0
    assert (stage.pools(namespace), stage.pools(namespace, key=ZONE)) == ({"green": 2}, {"a": 1, "b": 1})
    assert (len(green.nodes), stage.placeholders()) == (2, [])


def test_nothing_is_moved_by_a_policy_that_the_webhook_does_not_run_or_from_a_misspelt_pool(stage, namespace, tmp_path):
    stage.deploy(namespace, "web")
    stage.wait_for(namespace, {"blue": 2})
    stage.cluster.add_node("green", {"pool": "green"})
    (tmp_path / "green.yaml").write_text(GREEN)
    assert len(stage.move("--policy", tmp_path / "green.yaml")[1]["move"]) == 2
    refused = run("move", "--kubeconfig", stage.cluster.kubeconfig, "--policy", tmp_path / "green.yaml", "--apply")
    assert (refused.exit_code, "the webhook runs policy" in refused.stderr, stage.evicted(namespace)) == (2, True, [])
    typo = run("move", "--kubeconfig", stage.cluster.kubeconfig, "--from", "pool=bleu")
    assert (typo.exit_code, "did you mean 'pool=blue'?" in typo.stderr) == (2, True)
