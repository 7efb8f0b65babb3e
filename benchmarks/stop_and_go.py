"""How soon rescue and moves go on once all replicas agree, and stop for a pause. docs/performance.md has the method."""

import sys
import tempfile
import time
from pathlib import Path

from benchmarks.overflow import all_waiting
from benchmarks.rig import row
from tests.support.install import NAMES
from tests.support.moving import stage_in
from tests.support.pods import pod
from tests.support.processes import eventually

RUNS, WAITING = 5, 100
GO_LIMIT, STOP_LIMIT = 10, 5


def rules(after, **more):
    tiers = {name: {"nodeSelector": {"pool": name}} for name in ("spot", "steady", "gone")}
    tiers["spot"]["overflow"] = {"to": "steady"}
    return {"rescue": {"after": after}, "tiers": tiers, **more}


def one_run(stage, controller):
    cluster, install, namespace = stage.cluster, stage.install, stage.cluster.add_namespace()
    stage.use(rules("1h"))
    cluster.add_node("steady", {"pool": "steady"})
    stage.deploy(namespace, "overflowed", pod("1", tier="spot"))
    stage.wait_for(namespace, {"steady": 2})
    stage.deploy(namespace, "waiting", pod("1m", tier="gone"), WAITING)
    all_waiting(cluster, namespace, WAITING)
    cluster.add_node("spot", {"pool": "spot"})

    def deleted():
        return controller.metric("poolfit_recreated_pods_total") or 0

    before, changed = deleted(), rules("1s", moveBack={"minAge": "0s"})
    with install.speaking_for("slow", {"role": "webhook", "policy": "an-older-one"}):
        stage.use(changed, but="slow")
        time.sleep(5)
        assert (deleted(), stage.released()) == (before, []), "it did not wait for the last replica"
        agreed = time.perf_counter()
    first = {}

    def have_begun():
        for name, has in (("rescue", deleted() > before), ("move", stage.released())):
            if has:
                first.setdefault(name, time.perf_counter() - agreed)
        return len(first) == 2

    eventually(have_begun, "both to go on")
    paused, count, last, undone = time.perf_counter(), deleted(), 0, None
    with install.paused(NAMES.namespace):
        while (seconds := time.perf_counter() - paused) < 2 * STOP_LIMIT:
            count, last = (now, seconds) if (now := deleted()) > count else (count, last)
            undone = undone or (None if stage.released() else seconds)
            time.sleep(0.05)
        assert undone, "the move was not undone"
        assert count < before + WAITING, "no pod was left to delete"
        stage.use(rules("1h"))
        stage.clear()
    return first["rescue"], first["move"], last, undone


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as folder,
        stage_in(Path(folder), "controller", "rescue", "move-back") as the_stage,
    ):
        the_stage.use(rules("1h"))
        with the_stage.install.controller() as the_controller:
            slowest = [
                max(each) for each in zip(*(one_run(the_stage, the_controller) for _ in range(RUNS)), strict=True)
            ]
    print(f"\nThe slowest of {RUNS} runs")
    names = ("first deletion, after the last replica", "first release, after the last replica")
    for name, seconds in zip(
        (*names, "last deletion, after the pause", "move undone, after the pause"), slowest, strict=True
    ):
        row(name, f"{seconds:.1f} s")
    sys.exit(max(slowest[:2]) > GO_LIMIT or max(slowest[2:]) > STOP_LIMIT)
