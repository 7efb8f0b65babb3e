"""Two lanes of one cluster have the same workloads, nodes and misfortunes. poolfit steers, rescues and moves in one."""

import random
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

import pytest

from tests.support.kubelet import is_ready, quorum
from tests.support.moves import RECIPE
from tests.support.moving import stage_in
from tests.support.pods import pod, workload
from tests.support.processes import eventually

SPOT = RECIPE["tiers"]["spot"] | {"overflow": {"to": "on-demand", "after": "2s"}}
RESCUING = {"defaultTier": "mixed", "rescue": {"after": "2s"}, "tiers": RECIPE["tiers"] | {"spot": SPOT}}
MOVING_BACK = RESCUING | {"moveBack": {"atOnce": 4, "minAge": "0s", "settle": "8s", "includeSingle": True}}
LANES = {"plain": {"poolfit.dev/ignore": "true"}, "steered": {}}
KINDS = ("surging", "single", "recreated", "quorum", "job")
TIGHTENINGS = (None, None, "a full quota", "a smaller quota", "Pod Security")


@dataclass
class Team:
    """One workload, in a namespace of its own in each lane."""

    kind: str
    pods: int
    tier: str
    tightening: str | None
    namespaces: dict

    def submit(self, cluster):
        for namespace in self.namespaces.values():
            cluster.create(self._manifest(), namespace)

    def tighten(self, cluster):
        for namespace in self.namespaces.values():
            if self.tightening == "Pod Security":
                cluster.kubectl("label", "namespace", namespace, "pod-security.kubernetes.io/enforce=restricted")
            elif self.tightening:
                hard = {"pods": str(self.pods - (self.tightening == "a smaller quota"))}
                cluster.create({"kind": "ResourceQuota", "metadata": {"name": "q"}, "spec": {"hard": hard}}, namespace)

    def _manifest(self):
        template = pod("100m", tier=self.tier)
        if self.kind == "job":
            limits = {"backoffLimit": 50, "activeDeadlineSeconds": 70}
            return workload("Job", template, self.kind, parallelism=self.pods, completions=self.pods, **limits)
        if self.kind == "quorum":
            return workload("StatefulSet", template, self.kind, replicas=self.pods)
        strategy = {"type": "Recreate" if self.kind == "recreated" else "RollingUpdate"}
        return workload("Deployment", template, self.kind, replicas=self.pods, strategy=strategy)


def is_jobs(manifest):
    return "job-name" in manifest["metadata"].get("labels", ())


class Lanes:
    def __init__(self, stage, seed):
        self.stage, self.cluster, chance = stage, stage.cluster, random.Random(seed)
        self.on_spot = lambda seconds: True
        """Says whether a pod is ready on spot."""
        drawn = [(chance.choice(KINDS), chance.choice(TIGHTENINGS)) for _ in range(3)]
        certain = [*((kind, None) for kind in KINDS), *(("surging", each) for each in TIGHTENINGS if each)]
        self.teams = [self._team(kind, tightening, chance) for kind, tightening in certain + drawn]
        has_quorum = quorum(stage.kubelets, 2)

        def works(each, seconds):
            is_able = "spot" not in each["spec"]["nodeName"] or self.on_spot(seconds)
            return is_able and (each["metadata"].get("labels", {}).get("app") != "quorum" or has_quorum(each, seconds))

        stage.kubelets.works = works
        stage.kubelets.succeeds = lambda each, seconds: is_jobs(each) and seconds > 1

    def _team(self, kind, tightening, chance):
        pods = {"single": 1, "quorum": 3, "job": 8}.get(kind) or chance.randint(2, 5)
        namespaces = {
            lane: self.cluster.add_namespace(
                None, labels, {"scheduler.alpha.kubernetes.io/node-selector": f"lane={lane}"}
            )
            for lane, labels in LANES.items()
        }
        return Team(kind, pods, "spot" if pods < 3 else chance.choice(("mixed", "spot")), tightening, namespaces)

    def of(self, *kinds):
        return [team for team in self.teams if team.kind in kinds]

    def add_pool(self, pool):
        for lane in LANES:
            self.cluster.add_node(f"{lane}-{pool}", {"pool": pool, "lane": lane})

    def set_room(self, pods):
        for lane in LANES:
            self.cluster.patch(
                f"/api/v1/nodes/{lane}-on-demand/status", {"status": {"allocatable": {"pods": str(pods)}}}
            )

    def lose(self, teams, path="pods"):
        for team in teams:
            for namespace in team.namespaces.values():
                self.cluster.delete(f"/api/v1/namespaces/{namespace}/{path}")

    def count(self, counts):
        """By namespace."""
        return Counter(
            each["metadata"]["namespace"] for each in self.cluster.get("/api/v1/pods")["items"] if counts(each)
        )

    def serving(self):
        """A Job's pod counts once it has succeeded."""
        return self.count(lambda each: each["status"]["phase"] == "Succeeded" if is_jobs(each) else is_ready(each))

    def wait_until_whole(self, counted, teams):
        """Fails with the teams that stay short of their pods, in either lane."""

        def short():
            found = counted()
            return [(team, lane) for team in teams for lane in LANES if found[team.namespaces[lane]] < team.pods]

        with suppress(AssertionError):
            eventually(lambda: not short())
        assert short() == []

    def assert_none_is_worse_off(self):
        """A quorum cannot replace its last member under tighter admission. All others recover without poolfit."""
        self.wait_until_whole(
            self.serving, [each for each in self.teams if each.kind != "quorum" or not each.tightening]
        )

        def worse_off():
            found = self.serving()
            return [each for each in self.teams if found[each.namespaces["steered"]] < found[each.namespaces["plain"]]]

        with suppress(AssertionError):
            eventually(lambda: not worse_off())
        assert worse_off() == []


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.thorough) for seed in range(1, 4))])
def test_no_workload_ends_worse_off_and_a_deployment_that_may_surge_never_lacks_a_pod(seed, tmp_path):
    flags = ["--enable-admission-plugins=PodNodeSelector"]
    with stage_in(tmp_path, "controller", "rescue", "move-back", api_flags=flags) as stage:
        stage.use(MOVING_BACK)
        with stage.install.controller() as controller:
            lanes = Lanes(stage, seed)
            start(lanes)
            shortage(lanes)
            assert controller.metric("poolfit_recreated_pods_total") >= 3
            before = stage.witness.mark()
            sick_pool(lanes, controller)
            assert dipped(stage, before) == set()

            lanes.on_spot = lambda seconds: True
            lanes.assert_none_is_worse_off()
            before = stage.witness.mark()
            stage.move("--apply", "--include-single", "--at-once", "5", "--wait", "10s")
            lanes.assert_none_is_worse_off()
        assert (dipped(stage, before), stage.released()) == ({"recreated"}, [])
        [single, *_] = lanes.of("single")
        assert stage.pools(single.namespaces["steered"]) == {"spot": 1}


def dipped(stage, before):
    """The kinds of workload that have had fewer ready pods than before. A Job's pods are meant to finish."""
    return {app.partition("/")[2] for app, ready in before.items() if stage.witness.least_ready[app] < ready} - {"job"}


def start(lanes):
    """Spot comes second, so that no quorum is on it in either lane."""
    eventually(lambda: any("rescues" in each for each in lanes.stage.install.published().values()), "the controller")
    for pool, teams in (("on-demand", lanes.of("quorum")), ("spot", lanes.of("surging", "single", "recreated"))):
        lanes.add_pool(pool)
        for team in teams:
            team.submit(lanes.cluster)
        lanes.wait_until_whole(lanes.serving, teams)


def shortage(lanes):
    """Spot goes, and on-demand is full for 12 s. Each quorum loses two members, and Jobs come. Admission tightens."""
    cluster, made = lanes.cluster, lambda: lanes.count(lambda each: "deletionTimestamp" not in each["metadata"])
    # Rescue is held up meanwhile, so that it meets the same state in each run.
    with lanes.stage.install.speaking_for("slow", {"role": "webhook", "policy": "an-older-one"}):
        lanes.set_room(1)
        for lane in LANES:
            cluster.delete(f"/api/v1/nodes/{lane}-spot")
        lanes.lose(lanes.of("surging", "single", "recreated"))
        lanes.lose(lanes.of("quorum"), "pods/quorum-1")
        for team in lanes.of("job"):
            team.submit(cluster)
        lanes.wait_until_whole(made, lanes.teams)
        lanes.lose(lanes.of("quorum"), "pods/quorum-2")
        for team in lanes.teams:
            team.tighten(cluster)
        time.sleep(2)
    time.sleep(10)
    lanes.set_room(110)
    lanes.wait_until_whole(lanes.serving, [each for each in lanes.teams if not each.tightening])


def sick_pool(lanes, controller):
    """Spot is back. Pods crash there after 2 s while the controller tries it, and never start while a command does."""
    stage = lanes.stage
    lanes.on_spot = lambda seconds: seconds < 2
    lanes.add_pool("spot")
    eventually(lambda: controller.metric("poolfit_braked_tiers", tier="spot"), "the brake")
    stage.use(RESCUING)
    lanes.on_spot = lambda seconds: False
    code, done = stage.move("--apply", "--include-single", "--wait", "6s")
    assert (code, "did not become ready" in str(done)) == (1, True), done
