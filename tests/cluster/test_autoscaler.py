"""The stand-in autoscaler, on which the proofs of doing no harm rest."""

from tests.support.autoscaler import Autoscaler, Pool
from tests.support.clusters import node
from tests.support.pods import pod
from tests.support.processes import eventually


def test_it_keeps_only_nodes_that_get_a_pod_and_reports_a_stock_out_until_that_ends(cluster):
    cluster.create(
        {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "low"}, "value": -5}
    )
    small, large = (Pool(name, [node(name, cpu=cpu)], maximum=2) for name, cpu in (("small", 1), ("large", 4)))
    large.in_stock = False

    def refused():
        found = cluster.get("/api/v1/events", fieldSelector="reason=NotTriggerScaleUp")["items"]
        return {each["involvedObject"]["uid"] for each in found}

    with Autoscaler(cluster, [small, large], reports=True):
        low = cluster.create(pod("3", priorityClassName="low"))
        assert eventually(refused) == {low["metadata"]["uid"]}
        large.in_stock = True
        cluster.bound_pods("default")
        for _ in range(2):
            cluster.create(pod("3", priorityClassName="low"))
        cluster.bound_pods("default", 2)
        eventually(lambda: len(refused()) == 2, "a refusal at the pool's maximum")
    assert [each["metadata"]["labels"]["pool"] for each in cluster.get("/api/v1/nodes")["items"]] == ["large"] * 2
