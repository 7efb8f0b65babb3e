"""Part of `make bench`: what one review costs beside a cluster of many kinds of node, and beside one of three.

Each figure is the processor time from a review's bytes to those of its answer, the least of several rounds.
"""

import json
import time

from benchmarks.rig import row
from tests.support.clusters import HOST, ZONE, claim, node, snapshot, storage_class, volume
from tests.support.pods import GPU, affinity, container, pod, policy, review
from webhook.admission.handle import answer
from webhook.admission.review import parse_review
from webhook.engine.steps.limits import LIMITS

NODES, ZONES, TYPE = 5000, ("a", "b", "c"), "node.kubernetes.io/instance-type"
POOL = "karpenter.sh/nodepool"
POOLS = ("general", "spot", "batch")
POLICY = policy(
    {
        "defaultTier": "general",
        "tiers": {
            name: {"nodeSelector": {POOL: name}, "fallback": POOLS[at + 1 :], "nodeLabels": {ZONE: [*ZONES, "d"]}}
            for at, name in enumerate(POOLS)
        },
    }
)


def cluster(nodes, types, pools):
    """Each type is in each zone. Every node has a free local volume."""
    yield storage_class("local", local=True)
    yield claim(storageClassName="local")
    for number in range(nodes):
        size = number // 3 % types
        labels = {
            POOL: POOLS[size % pools],
            ZONE: ZONES[number % 3],
            TYPE: f"type-{size}",
            "example.com/id": str(number),
        }
        labels |= {f"example.com/fact-{fact}": str(size % (fact + 2)) for fact in range(18)}
        yield node("n", labels, number, cpu=2 + size % 60, memory=f"{4 + size}Gi")
        yield volume(f"disk-{number}", "local", (HOST, f"n-{number}"))


def with_terms(terms, *more, **spec):
    """Only the last term matches a node."""
    own = [[(ZONE, "In", "a", "b"), (TYPE, "In", f"other-{n}"), *more] for n in range(terms - 1)]
    return pod("1", affinity=affinity(*own, [(ZONE, "In", "a")]), **spec)


def spread(key):
    return {"topologyKey": key, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}


def claiming(claims):
    return [{"name": f"v{n}", "persistentVolumeClaim": {"claimName": "data"}} for n in range(claims)]


USUAL = {
    "no constraint": pod("1"),
    "a zone spread": pod("1", topologySpreadConstraints=[spread(ZONE)]),
    "12 affinity terms": with_terms(12),
    "a claim for a free local volume": pod("1", volumes=claiming(1)),
}


def at_the_limits():
    terms, values = LIMITS["node affinity terms"], LIMITS["values in those expressions"]
    hosts = [
        [(HOST, "NotIn", *(f"n-{(n * 61 + k) % NODES}" for k in range(values // terms - 1))), (ZONE, "In", "z")]
        for n in range(terms)
    ]
    numbers = [[("example.com/id", "Gt", str(n)), ("example.com/id", "Lt", str(n))] for n in range(terms)]
    keys = [
        HOST,
        "example.com/id",
        *(f"example.com/fact-{n}" for n in range(LIMITS["pod affinity terms and spreads"] - 2)),
    ]
    following = {
        "podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": key} for key in keys]}
    }
    requests = {f"example.com/r{n}": 1 for n in range(LIMITS["requests"] - 1)}
    return {
        "affinity terms": with_terms(terms, ("example.com/fact-1", "Exists"), ("example.com/id", "NotIn", "1")),
        "values, for no node": pod(affinity=affinity(*hosts)),
        "comparisons, for no node": pod(affinity=affinity(*numbers)),
        "pod affinity terms": pod(affinity=following),
        "spreads": pod(topologySpreadConstraints=[*map(spread, keys)]),
        "tolerations": pod(tolerations=[{"key": f"k{n}"} for n in range(LIMITS["tolerations"])]),
        "containers": pod(containers=[container("1m", "1Mi")] * LIMITS["containers"]),
        "requests": pod(containers=[container(limits=requests | {GPU: 0})]),
        "claims": pod(volumes=claiming(LIMITS["volumes"])),
    }


def milliseconds(manifest, seen, rounds, each):
    body, times = json.dumps(review(manifest)).encode(), []
    for _ in range(rounds):
        started = time.process_time()
        for _ in range(each):
            result = answer(parse_review(body), seen.namespace("default"), POLICY, seen)
        times.append((time.process_time() - started) * 1000 / each)
        assert result.error is None
        assert result.decision.reason != "too-complex"
    return times


if __name__ == "__main__":
    few, many = snapshot(*cluster(3, 1, 1)), snapshot(*cluster(NODES, 400, len(POOLS)))
    print(f"\nOne review beside 3 nodes of 3 kinds, and beside {NODES:,} of 1,200 kinds, each with a free volume")
    row("a pod with", "3 kinds", "1,200 kinds", "ratio")
    for name, manifest in USUAL.items():
        small, large = (min(milliseconds(manifest, seen, 7, 200)) for seen in (few, many))
        row(name, f"{small:.3f} ms", f"{large:.3f} ms", f"{large / small:.2f}x")
    row("a pod at the limit of (slowest of 3)")
    for name, manifest in at_the_limits().items():
        row(name, *(f"{max(milliseconds(manifest, seen, 3, 1)):.1f} ms" for seen in (few, many)))
