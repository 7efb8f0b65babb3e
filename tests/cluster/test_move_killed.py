"""A mover that is killed at any step leaves no pod released once the next has run, and no workload short of a pod."""

import json
import sys

import pytest

from tests.support.commands import run
from tests.support.dying import STEPS
from tests.support.kubelet import is_ready
from tests.support.moving import MOVES, stage_in
from tests.support.pods import pod
from tests.support.processes import POOLFIT, eventually, spawn
from tests.support.tools import ROOT

DYING = [sys.executable, ROOT / "tests/support/dying.py"]
TIERS = {
    "spot": {"nodeSelector": {"pool": "spot"}, "overflow": {"to": "steady"}},
    "steady": {"nodeSelector": {"pool": "steady"}},
}
POLICY = {"defaultTier": "spot", "tiers": TIERS}
MOVING_BACK = POLICY | {"moveBack": {"minAge": "0s", "settle": "1s", "includeSingle": True}}
CASES = [
    *(("Deployment", step) for step in STEPS if step != "reserving"),
    *(("StatefulSet", step) for step in ("reserving", "about to begin", "evicted")),
]


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    with stage_in(tmp_path_factory.mktemp("killed"), "controller", "move-back") as stage:
        yield stage


@pytest.fixture
def namespace(stage):
    stage.cluster.add_node("steady", {"pool": "steady"})
    yield stage.cluster.add_namespace()
    stage.clear()


def kill_at(stage, namespace, mover, step, kind="Deployment"):
    """The workload's only pod has overflowed, and is being moved back."""
    stage.use(MOVING_BACK if mover == "controller" else POLICY)
    stage.deploy(namespace, "web", pod("1"), 1, kind)
    stage.wait_for(namespace, {"steady": 1})
    stage.cluster.add_node("spot", {"pool": "spot"})
    stage.witness.mark()
    if step == "about to give back":
        stage.kubelets.works = lambda each, age: each["spec"]["nodeName"] == "steady" or age < 0.5
    if mover == "controller":
        stage.install.command = [*DYING, step]
        dying, stage.install.command = stage.install.controller(), POOLFIT
        try:
            assert dying.process.wait(60) == -9
        finally:
            dying.stop()
        stage.install.forget(dying)
    else:
        flags = ("move", "--apply", "--include-single", "--settle", "1s", "--kubeconfig", stage.cluster.kubeconfig)
        assert spawn([*DYING, step, *flags], stage.cluster.folder / "dying.log").wait(60) == -9


def run_next(stage, mover):
    if mover == "command":
        stage.move("--apply", "--include-single")
        assert (stage.released(), stage.record()["moves"]) == ([], [])
    else:
        with stage.install.controller():
            eventually(lambda: not (stage.released() or stage.record()["moves"] or stage.placeholders()), "the end")


@pytest.mark.parametrize(("kind", "step"), CASES)
@pytest.mark.parametrize("mover", ["command", pytest.param("controller", marks=pytest.mark.thorough)])
def test_the_next_run_finishes_or_undoes_the_move(stage, namespace, mover, kind, step):
    kill_at(stage, namespace, mover, step, kind)
    stage.let_claims_run_out()
    stage.kubelets.reset()
    run_next(stage, mover)
    [left] = eventually(
        lambda: len(pods := stage.cluster.pods(namespace)) == 1 and is_ready(pods[0]) and pods, "one pod"
    )
    assert (left["metadata"]["ownerReferences"][0]["controller"], stage.placeholders()) == (True, [])
    assert kind == "StatefulSet" or stage.witness.least_ready[f"{namespace}/web"] == 1


@pytest.mark.parametrize(
    ("mover", "change", "pods"),
    [
        ("controller", ("set", "env", "deployment/web", "A=b"), 1),
        ("command", ("scale", "deployment/web", "--replicas=0"), 0),
        ("controller", ("delete", "deployment/web"), 0),
        pytest.param("command", ("set", "env", "deployment/web", "A=b"), 1, marks=pytest.mark.thorough),
        pytest.param("controller", ("scale", "deployment/web", "--replicas=0"), 0, marks=pytest.mark.thorough),
        pytest.param("command", ("delete", "deployment/web"), 0, marks=pytest.mark.thorough),
    ],
    ids=lambda each: each[0] if isinstance(each, tuple) else None,
)
def test_a_change_to_the_workload_meanwhile_leaves_no_pod_behind(stage, namespace, mover, change, pods):
    kill_at(stage, namespace, mover, "released")
    [old] = stage.released()
    stage.cluster.kubectl(*change, "-n", namespace)
    stage.let_claims_run_out()
    run_next(stage, mover)
    eventually(lambda: len(left := stage.cluster.pods(namespace)) == pods and old["metadata"]["uid"] not in str(left))


def test_a_command_waits_for_the_claim_of_one_that_was_just_killed(stage, namespace):
    kill_at(stage, namespace, "command", "released")
    run_next(stage, "command")
    assert stage.pools(namespace) == {"spot": 1}


def test_doctor_reports_a_pod_whose_move_is_lost_and_a_controller_without_move_back_gives_it_back(stage, namespace):
    kill_at(stage, namespace, "command", "released")
    stage.cluster.delete(MOVES)
    findings = json.loads(run("doctor", "--kubeconfig", stage.cluster.kubeconfig, "-o", "json").stdout)
    assert [(each["level"], each["name"]) for each in findings if each["code"] == "pod-released"] == [("fault", "web")]
    assert stage.move("--from", "pool=steady")[1]["stay"][0]["reason"].startswith("an earlier move has released it")
    stage.cluster.kubectl("delete", "clusterrolebinding", "poolfit-move-back")
    with stage.install.controller():
        eventually(lambda: not stage.released() and len(stage.cluster.pods(namespace)) == 1, "the pod to be given back")
    assert stage.witness.least_ready[f"{namespace}/web"] == 1
