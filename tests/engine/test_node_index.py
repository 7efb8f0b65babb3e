"""The index gives the answers that checking each node by itself gives."""

import msgspec
from hypothesis import given
from hypothesis import strategies as st

from tests.support.clusters import ARCH, HOST, OS, ZONE, node, snapshot
from tests.support.pods import affinity, pod, policy
from webhook.cluster.shapes import NodeShape
from webhook.engine.checks.labels import check_labels
from webhook.engine.checks.room import check_room
from webhook.engine.checks.sieve import Sieve
from webhook.engine.checks.system import check_system, systems_of
from webhook.engine.checks.taints import check_taints
from webhook.engine.pod import Namespace, Pod
from webhook.engine.snapshot.node_index import ANY_NODE, NodeIndex
from webhook.engine.steps.measure import demand_of

VALUES = {
    ZONE: ["x", "y", "z"],
    "n": ["1", "02", "3", "a"],
    OS: ["linux", "windows"],
    f"beta.{ARCH}": ["amd64", "arm64"],
}
TAINT = {"key": "t", "effect": "NoSchedule"}
LABELS = st.fixed_dictionaries({}, optional={key: st.sampled_from(values) for key, values in VALUES.items()})
NODES = st.lists(st.tuples(LABELS, st.sampled_from([[], [TAINT]]), st.integers(1, 3)), min_size=1, max_size=6).map(
    lambda drawn: [node("a", labels, n, taints, cpu=cpu) for n, (labels, taints, cpu) in enumerate(drawn)]
)
EXPRESSIONS = st.sampled_from([*VALUES.items(), (HOST, ["a-0", "a-1"]), (ARCH, ["arm64"])]).flatmap(
    lambda entry: st.tuples(
        st.just(entry[0]),
        st.sampled_from(["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]),
        st.sampled_from(entry[1]),
    )
)
PODS = st.builds(
    lambda cpu, selector, terms, own: pod(cpu, nodeSelector=selector, affinity=affinity(*terms), tolerations=own),
    st.integers(1, 4),
    LABELS.map(lambda labels: dict(list(labels.items())[:1])),
    st.lists(st.lists(EXPRESSIONS, max_size=2), max_size=3),
    st.sampled_from([[], [TAINT]]),
)
DECLARED = {"nodeLabels": {ZONE: ["x", "y", "z"]}, "allocatable": {"cpu": 4}, "reserved": {"cpu": 1}}
POLICY = policy({"tiers": {"a": {"nodeSelector": {"pool": "a"}, **DECLARED}}})


@given(NODES, st.lists(PODS, min_size=5, max_size=5))
def test_the_sieve_keeps_the_nodes_that_pass_each_check_by_themselves(manifests, pods):
    seen = snapshot(*manifests)
    index = seen.nodes
    nodes = index.of(POLICY.tiers["a"])
    for manifest in pods:
        demand = demand_of(msgspec.convert(manifest, Pod), Namespace("default"), POLICY, seen)
        if demand.size["cpu"] > 3000:  # The policy's own limit refuses it before any node is looked at.
            continue
        for future in (False, True) if nodes.more_labels else (False,):
            usable = Sieve(demand, index).sift(nodes, False, future=future).usable
            for bit in (1 << position for position in range(len(manifests))):
                kind = index.example(bit, nodes, future=future)
                faults = [check(demand, kind) for check in (check_labels, check_taints, check_room)]
                assert bool(usable & bit) == (not any([check_system(demand, systems_of(kind), False), *faults]))


@given(NODES, NODES)
def test_an_index_made_from_an_earlier_one_is_like_a_new_one_and_leaves_that_as_it_was(before, after):
    def described(index):
        nodes = index.of(ANY_NODE)
        return {
            name: (
                [index.labels.values(key, bit) for key in VALUES],
                [bool(index.with_room("cpu", 1000 * cores) & bit) for cores in (1, 2, 3)],
                [taint for taint, mask in nodes.taints.items() if mask & bit],
            )
            for name, bit in index.labels.by_value(HOST).items()
        }

    old, new = ([msgspec.convert(each, NodeShape).keep() for each in group] for group in (before, after))
    earlier, now = NodeIndex(old), [old[0], *new[1:]]
    assert described(NodeIndex(now, earlier)) == described(NodeIndex(now))
    assert described(earlier) == described(NodeIndex(old))
