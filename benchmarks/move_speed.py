"""How long `poolfit move` takes from blue to green, with its default `--settle`. docs/performance.md has the method."""

import sys
import tempfile
import time
from pathlib import Path

from benchmarks.rig import row
from tests.support.moving import stage_in

WORKLOADS, REPLICAS, START_SECONDS, LIMIT = 40, 5, 2, 300


def on(pool):
    return {"defaultTier": "apps", "tiers": {"apps": {"nodeSelector": {"pool": pool}}}}


def main(stage):
    namespace, total = stage.cluster.add_namespace(), WORKLOADS * REPLICAS
    for pool in ("blue", "green"):
        for number in range(10):
            stage.cluster.add_node(f"{pool}-{number}", {"pool": pool}, cpu="32")
    stage.use(on("blue"))
    for number in range(WORKLOADS):
        stage.deploy(namespace, f"app-{number}", replicas=REPLICAS)
    stage.wait_for(namespace, {"blue": total}, seconds=180)
    stage.kubelets.works = lambda pod, seconds: seconds > START_SECONDS or "blue" in pod["spec"]["nodeName"]
    stage.use(on("green"))
    before, started = stage.witness.mark(), time.perf_counter()
    code, _ = stage.move("--apply", "--at-once", "5", "--settle", "30s")
    seconds, pools = time.perf_counter() - started, stage.pools(namespace)
    dipped = sum(stage.witness.least_ready[app] < ready for app, ready in before.items())
    print(f"\n{total} pods of {WORKLOADS} Deployments, five at once, each ready {START_SECONDS} s after it is bound")
    row("the command took", f"{seconds:.0f} s")
    row("pods on green", str(pools.get("green", 0)))
    row("evictions", str(len(stage.evicted(namespace))))
    row("Deployments that ever lacked a ready pod", str(dipped))
    return bool(code or dipped or seconds > LIMIT or pools != {"green": total})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, stage_in(Path(folder)) as the_stage:
        sys.exit(main(the_stage))
