"""Rollouts, scaling and consolidation without a shortage must cost no pod. docs/safety.md has the method.

python -m benchmarks.ordinary_day [MINUTES]
"""

import random
import sys
import tempfile
import time
from collections import Counter
from itertools import count
from pathlib import Path

from benchmarks.rig import row
from tests.support.autoscaler_events import HARMLESS, SHORTAGES, event
from tests.support.moves import RECIPE
from tests.support.moving import stage_in
from tests.support.pods import pod, record_of
from tests.support.processes import eventually

SPOT = RECIPE["tiers"]["spot"]
POLICY = RECIPE | {"tiers": RECIPE["tiers"] | {"managed": SPOT | {"nodeSelector": {"karpenter.sh/nodepool": "a"}}}}
APPS, NODE_SECONDS = 9, 12


class Day:
    def __init__(self, stage):
        self.stage, self.cluster, self.namespace = stage, stage.cluster, stage.cluster.add_namespace()
        self.done, self._chance, self._numbers, self._due = Counter(), random.Random(1), count(), {}

    def add_node(self, tier):
        self.cluster.add_node(f"node-{next(self._numbers)}", POLICY["tiers"][tier]["nodeSelector"], cpu="2")

    def autoscale(self):
        """A pod that waits gets two Events at once, and a node later."""
        for each in self.cluster.pods(self.namespace):
            uid, tier = each["metadata"]["uid"], record_of(each)["tier"]
            if "Unschedulable" not in str(each["status"]) or "nodeName" in each["spec"]:
                continue
            if uid not in self._due:
                self._due[uid] = time.time() + NODE_SECONDS
                # Each autoscaler also refuses the pods of the pools that only the other manages.
                other = SHORTAGES["a full group" if tier == "managed" else "Karpenter's stock-out"]
                for words in (self._chance.choice(list(HARMLESS.values())), other):
                    self.cluster.create(event(each, *words))
                self.done.update({"pods that waited for a node": 1, "Events": 2})
            elif time.time() > self._due[uid]:
                self._due[uid] += NODE_SECONDS
                self.add_node(tier)

    def change(self):
        app, what = (
            f"deployment/app-{self._chance.randrange(APPS)}",
            self._chance.choice(("rollouts", "scalings", "consolidations")),
        )
        self.done[what] += 1
        if what == "rollouts":
            self.cluster.kubectl("rollout", "restart", app, "-n", self.namespace)
        elif what == "scalings":
            self.cluster.kubectl("scale", app, f"--replicas={self._chance.randint(2, 8)}", "-n", self.namespace)
        used = {each["spec"].get("nodeName") for each in self.cluster.pods(self.namespace)} - {None}
        drained = [self._chance.choice(sorted(used))] if what == "consolidations" else []
        for node in (each["metadata"] for each in self.cluster.get("/api/v1/nodes")["items"]):
            if node["name"] in drained:
                self.cluster.kubectl("drain", node["name"])
            if node["name"] in drained or (node["name"] not in used and int(node["name"][5:]) >= 3):
                self.cluster.delete(f"/api/v1/nodes/{node['name']}")
                self.cluster.kubectl("delete", "pods", "-A", f"--field-selector=spec.nodeName={node['name']}")


def main(stage, controller, minutes=10):
    day, end = Day(stage), time.time() + 60 * minutes
    for tier in ("on-demand", "spot", "managed"):
        day.add_node(tier)
    for number in range(APPS):
        stage.deploy(day.namespace, f"app-{number}", pod("1", tier=("mixed", "spot", "managed")[number % 3]), 4)
    for turn in count():
        day.autoscale()
        if turn % 5 == 4 and day.stage.pools(day.namespace):
            day.change()
        if time.time() > end:
            break
        time.sleep(1)
    taken = sum(controller.metric(f"poolfit_{name}_total") or 0 for name in ("recreated_pods", "overflow_steps"))
    print(f"\n{minutes} minutes under a policy for spot with a floor")
    for name, number in day.done.items():
        row(name, str(number))
    row("pods that poolfit deleted or let overflow", f"{taken:.0f}")

    # A true shortage must still be heard, or this run could not have failed.
    stage.deploy(day.namespace, "short", pod("2", tier="spot"), 20)
    for each in eventually(lambda: [p for p in stage.cluster.pods(day.namespace) if "short" in p["metadata"]["name"]]):
        stage.cluster.create(event(each, *SHORTAGES["a stock-out"]))
    eventually(lambda: controller.metric("poolfit_recreated_pods_total"), "a true shortage to be heard")
    return bool(taken)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, stage_in(Path(folder), "controller", "rescue", "move-back") as place:
        place.use(POLICY)
        with place.install.controller() as the_controller:
            eventually(lambda: any("rescues" in each for each in place.install.published().values()), "the controller")
            sys.exit(main(place, the_controller, *map(int, sys.argv[1:])))
