"""doctor's checks of tiers against nodes, which need no cluster."""

import pytest

from tests.support.clusters import OS, node
from tests.support.pods import GPU, policy
from webhook.cluster.objects import Objects
from webhook.cluster.resources import NODES
from webhook.commands.doctor.tiers import check_tiers
from webhook.documents.objects import Found
from webhook.fleet.daemon_overhead import DaemonOverhead

TAINT = {"key": "CriticalAddonsOnly", "effect": "NoSchedule"}
LINUX = {"nodeSelector": {OS: "linux"}, "allocatable": {"cpu": "4", "memory": "16Gi"}}


def findings(tier, *nodes):
    objects, rules = Objects(), policy({"tiers": {"general": tier}})
    for each in nodes:
        objects.add(Found(each, "test"))
    return list(check_tiers([*rules.tiers.values()], [*objects[NODES].values()], DaemonOverhead(objects), rules))


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        (node("system", taints=[TAINT], cpu=2), ("note", "tier-taint")),
        (node("green", number=2, taints=[TAINT]), ("fault", "tier-taint")),
        (node("gpu", taints=[TAINT | {"key": GPU}], cpu=2), ("ok", "tier-matches")),
        (node("small", cpu=2), ("fault", "tier-too-large")),
    ],
    ids=["system pool", "one node of the pool", "GPUs not yet announced", "untainted"],
)
def test_a_tainted_pool_that_a_wide_selector_also_matches_is_no_fault(other, expected):
    assert [(each.level, each.code) for each in findings(LINUX, node("green"), other)] == [expected]


@pytest.mark.parametrize(
    ("selector", "meant"), [({"pol": "green"}, "pool"), ({OS: "linux", "pool": ["blue", "gren"]}, "green")]
)
def test_any_misspelt_part_of_a_selector_gets_a_hint(selector, meant):
    [finding] = findings({"nodeSelector": selector}, node("green"))
    assert finding.remedy.endswith(f"did you mean '{meant}'?")
