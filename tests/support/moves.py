"""Policies and fleets from which the tests of the mover start."""

from tests.support.clusters import node
from tests.support.fleet import Fleet
from webhook.fleet.move.starter import MoveOptions

SETTLING = MoveOptions(5, settle=30)


def on(pool, **more):
    return {"nodeSelector": {"pool": pool}, "elastic": True, **more}


BLUE, GREEN = ({"defaultTier": "apps", "tiers": {"apps": on(pool)}} for pool in ("blue", "green"))
SPOT = {"defaultTier": "spot", "tiers": {"spot": on("spot", overflow={"to": "steady"}), "steady": on("steady")}}
FLOOR = [{"tier": "steady", "percent": 0, "atLeast": 2}, {"tier": "spot", "percent": 100}]
SPLIT = {"defaultTier": "mixed", "tiers": SPOT["tiers"] | {"mixed": {"split": FLOOR}}}
RECIPE = {
    "defaultTier": "mixed",
    "skip": {"namespaces": ["kube-*", "poolfit-system"]},
    "rescue": {"after": "5m"},
    "moveBack": {"atOnce": 1, "minAge": "10m"},
    "tiers": {
        "mixed": {
            "split": [{"tier": "on-demand", "percent": 30, "atLeast": 2}, {"tier": "spot", "percent": 70}],
            "keepOnScaleDown": True,
        },
        "spot": {
            "nodeSelector": {"pool": "spot"},
            "never": [{"ownerKind": "StatefulSet"}],
            "overflow": {"to": ["on-demand"], "after": "5m"},
        },
        "on-demand": {"nodeSelector": {"pool": "on-demand"}},
    },
}
"""Spot with a floor, as a person might write it: nothing is declared, and no pool has a taint."""


def on_blue(*owners, green=16, replicas=2, **how):
    """Workloads that belong on green, which has a node of so many CPUs."""
    fleet = Fleet(GREEN, node("blue", cpu=16), *[node("green", cpu=green)] * bool(green))
    for owner in owners:
        fleet.deploy(owner, ["blue-1"] * replicas, admitted_by=BLUE, **how)
    return fleet


def proven(fleet, later):
    """Has a move succeed, so that later ones need not go alone."""
    fleet.deploy("first", ["green-1", "blue-1"], admitted_by=BLUE)
    fleet.step(wants=lambda each: each.running.name == "first-1")
    fleet.add("first", "green-1")
    fleet.step(wants=lambda _: False)
    later(1)
    assert (fleet.evicted.pop(), fleet.endings.pop(), bool(fleet.pods.pop("first-1"))) == ("first-1", "moved", True)
    return fleet
