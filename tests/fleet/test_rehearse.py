"""Which refusals of a replacement's dry run keep its pod from being evicted."""

from types import SimpleNamespace

import pytest

from tests.support.pods import pod, workload
from webhook.cluster.api import ClusterError
from webhook.fleet.move.rehearse import why_irreplaceable

QUOTA = "exceeded quota: q, requested: cpu=1,pods=1, used: cpu={},pods=2, limited: cpu=2,pods=2"


@pytest.mark.parametrize(
    ("refusal", "stays"),
    [
        ('violates PodSecurity "restricted:latest"', True),
        ('User "ann" cannot create resource "pods" in API group ""', False),
        (QUOTA.format("2000m"), False),
        (QUOTA.format("2500m"), True),
    ],
)
def test_a_refusal_counts_if_the_real_replacement_would_meet_it_too(refusal, stays):
    def refuse(*_, **__):
        raise ClusterError(refusal, 403)

    owner = workload("ReplicaSet", pod()) | {"metadata": {"name": "web", "namespace": "shop", "uid": "web"}}
    assert bool(why_irreplaceable(SimpleNamespace(call=refuse), owner)) == stays
