from copy import deepcopy
from itertools import permutations

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.clusters import ARCH, node, snapshot
from tests.support.pods import KATA, admit, affinity, container, pod, policy, record_of
from webhook.engine.decide import decide
from webhook.engine.pod import Namespace, Pod
from webhook.engine.tiers.machine_types import Catalog, MachineType, VmSize
from webhook.fleet.submitted import as_submitted
from webhook.policy.faults import PolicyError

TYPES = [
    {"name": "tiny", "vcpus": 1, "memory": "1Gi", "price": 1},
    {"name": "usual", "vcpus": 2, "memory": "8Gi", "price": 5},
    {"name": "cores", "vcpus": 4, "memory": "8Gi", "price": 6},
    {"name": "bytes", "vcpus": 2, "memory": "16Gi", "price": 4},
    {"name": "huge", "vcpus": 16, "memory": "64Gi", "price": 20},
    {"name": "slice", "vcpus": 1, "memory": "512Mi", "gpus": 0.25, "price": 0},
    {"name": "gpu1", "vcpus": 4, "memory": "16Gi", "gpus": 1, "price": 30},
    {"name": "gpu4", "vcpus": 48, "memory": "192Gi", "gpus": 4, "price": 90},
    {"name": "arm-tiny", "vcpus": 1, "memory": "1Gi", "arch": "arm64", "price": 0},
    {"name": "arm", "vcpus": 2, "memory": "8Gi", "arch": "arm64", "price": 2},
]
SHIM = {"nodeSelector": {"pool": "shim"}, "allocatable": {"cpu": 2}}


def rules(top=None, **machines):
    return policy(
        {"tiers": {"shim": SHIM}, **(top or {}), "machines": {"default": "usual", "types": TYPES, **machines}}
    )


RULES = rules()


def peer(*size, kata=None, **more):
    return pod(
        *size, annotations={KATA + k: v for k, v in (kata or {}).items()}, runtimeClassName="kata-remote", **more
    )


def after_the_peer_pods_webhook(manifest, vcpus, memory):
    manifest["metadata"]["annotations"] |= {KATA + "default_vcpus": vcpus, KATA + "default_memory": memory}
    manifest["spec"]["containers"] = [container(limits={"kata.peerpods.io/vm": "1"})]
    return manifest


@pytest.mark.parametrize(
    ("manifest", "machine"),
    [
        (peer(), "usual"),
        (peer(kata={"default_vcpus": "0"}), "usual"),
        (peer(kata={"default_memory": "256"}), "tiny"),
        (peer(kata={"default_memory": "8193"}), "bytes"),
        (peer(kata={"default_vcpus": "2.1"}), "cores"),
        (peer(kata={"default_vcpus": "4", "default_memory": "4096"}), "cores"),
        (peer(kata={"default_gpus": "1"}), "gpu1"),
        (peer(kata={"default_gpus": "1", "default_vcpus": "5"}), "gpu4"),
        (peer("1", "1Gi", 2), "gpu4"),
        (peer("1001m"), "usual"),
        (peer(memory=str(2**30 + 1)), "usual"),
        (peer("3", kata={"default_vcpus": "1", "default_memory": "9000"}), "huge"),
        (peer(containers=[container("1", limits={"cpu": "3"})]), "cores"),
        (peer(containers=[container("1", limits={"cpu": "1"}), container("2")]), "cores"),
        (peer("2", initContainers=[container("2")]), "cores"),
        (peer("1", nodeSelector={"kubernetes.io/arch": "arm64"}), "arm-tiny"),
        (peer(nodeSelector={"kubernetes.io/arch": "arm64"}), "arm"),
        (peer(resources={"requests": {"cpu": "8", "memory": "32Gi"}}), "huge"),
        (peer("1", resources={"requests": {"cpu": "1"}, "limits": {"cpu": "3"}}), "cores"),
        (peer("3", kata={"machine_type": ""}), "cores"),
        (peer("1", affinity=affinity([(ARCH, "NotIn", "amd64")])), "arm-tiny"),
        (peer("1", affinity=affinity([(ARCH, "In", "arm64")], [(ARCH, "In", "amd64")])), "tiny"),
        (peer("1", nodeSelector={"beta.kubernetes.io/arch": "arm64"}), "arm-tiny"),
        (peer("4", nodeName="n"), "cores"),
        (peer("4", owner="DaemonSet"), "cores"),
        (peer("4", nodeSelector={"pool": "other"}), "cores"),
        (peer("4", labels={"poolfit.dev/ignore": "true"}), None),
        (pod("4", runtimeClassName="kata-qemu"), None),
        (pod("4"), None),
    ],
)
def test_the_smallest_type_that_holds_the_pod(manifest, machine):
    assert admit(manifest, RULES).machine == machine


def test_cheapest_goes_by_price():
    assert admit(peer("2"), rules(strategy="cheapest")).machine == "bytes"


def test_without_a_default_a_pod_of_no_size_is_left_to_the_provider():
    assert admit(peer(), rules(default=None, types=TYPES[:2])).patch == []


def test_the_users_own_type_wins_with_a_warning_if_it_is_too_small():
    assert not admit(peer("1", kata={"machine_type": "huge"}), RULES).warnings
    result = admit(peer("4", kata={"machine_type": "tiny"}), RULES)
    assert result.machine == "tiny"
    assert "machine_type tiny (1 vCPU, 1Gi) is smaller than the pod, which needs 4 vCPUs" in result.warnings[0]


@pytest.mark.parametrize(
    ("manifest", "words"),
    [
        (peer(kata={"machine_type": "q35"}), "machine_type 'q35' is not allowed; remove it or use: arm-tiny, tiny"),
        (peer("17"), "no amd64 machine type offers 17 vCPUs; the largest without GPUs is huge"),
        (peer(gpus=5), "the largest with GPUs is gpu4"),
        (
            peer(nodeSelector={"kubernetes.io/arch": "s390x"}),
            "rules out every architecture of the policy's machine types: amd64, arm64",
        ),
        (peer(kata={"default_memory": "2Gi"}), 'write "2048"'),
        (peer(kata={"default_memory": "1.5"}), 'write "2"'),
        (peer(kata={"default_vcpus": "500m"}), 'write "0.5"'),
        (peer(kata={"default_vcpus": "-1"}), "it takes a number of vCPUs"),
        (peer(kata={"default_gpus": "one"}), "it takes a whole number"),
        (peer(kata={"default_memory": "9" * 10}), "it takes a whole number of MiB (policy"),
        (peer(kata={"default_memory": "512m"}), 'write "512"'),
        (peer(kata={"default_vcpus": "2Gi"}), "it takes a number of vCPUs (policy"),
        (peer(kata={"default_memory": ""}), "Kata refuses default_memory: ''"),
    ],
)
def test_a_pod_that_could_never_start_is_denied_or_warned_and_never_gets_the_default(manifest, words):
    assert words in admit(manifest, RULES).denial
    warned = admit(manifest, rules(onUnplaceable="warn"))
    assert (warned.allowed, warned.outcome) == (True, "unplaceable")
    assert "machineType" not in warned.record


def test_the_answer_is_the_same_whichever_webhook_runs_first():
    we_first = after_the_peer_pods_webhook(admit(peer("3", "2Gi"), RULES).pod, "3", "2048")
    assert admit(we_first, RULES).machine == "cores"
    they_first = after_the_peer_pods_webhook(peer("3", "2Gi", kata={"other": ""}), "3", "2048")
    assert admit(they_first, RULES).machine == we_first["metadata"]["annotations"][KATA + "machine_type"] == "cores"


def test_what_arrives_after_that_webhook_adds_to_its_annotations():
    manifest = after_the_peer_pods_webhook(peer(kata={"other": ""}), "2", "1024")
    manifest["spec"]["containers"].append(container("100m"))
    assert admit(manifest, RULES).machine == "cores"


def test_a_second_pass_never_shrinks_the_machine():
    first = admit(peer("1", kata={"default_memory": "9000"}), RULES)
    second = admit(after_the_peer_pods_webhook(first.pod, "1", "128"), RULES)
    assert (second.machine, admit(second.pod, RULES).patch) == ("bytes", [])


def peer_pods_webhook(manifest):
    """Moves what the containers have into the annotations, over whatever is there."""
    manifest = deepcopy(manifest)
    containers = manifest["spec"]["containers"]
    for resource, name in (("cpu", "default_vcpus"), ("memory", "default_memory")):
        if total := sum(
            int(each["resources"]["requests"].get(resource, "0").removesuffix("Mi")) for each in containers
        ):
            manifest["metadata"].setdefault("annotations", {})[KATA + name] = str(total)
    containers[:] = [container(limits={"kata.peerpods.io/vm": "1"}), *(container() for _ in containers[1:])]
    return manifest


@pytest.mark.parametrize("order", ["".join(each) for each in permutations("PCS")])
@pytest.mark.parametrize(
    ("own", "sidecar", "need"),
    [
        (("2", "8192Mi"), ("1", "2048Mi"), {"vcpus": 3, "memoryMiB": 10240}),
        (("1", "8192Mi"), ("1", "128Mi"), {"vcpus": 2, "memoryMiB": 8320}),
        (("8", "8192Mi"), (None, "128Mi"), {"vcpus": 8, "memoryMiB": 8320}),
        (("2", "8192Mi"), (), {"vcpus": 2, "memoryMiB": 8192}),
    ],
)
def test_a_pod_with_a_sidecar_gets_one_machine_in_any_order_of_the_three_webhooks(order, own, sidecar, need):
    def inject(manifest):
        manifest["spec"]["containers"][1:] = manifest["spec"]["containers"][1:] or [container(*sidecar)]
        return manifest

    webhooks = {"P": lambda manifest: admit(manifest, RULES).pod, "C": peer_pods_webhook, "S": inject}
    manifest = peer(*own)
    for name in order * 2:
        manifest = webhooks[name](manifest)
    alone = admit(peer(containers=[container(*own), container(*sidecar)]), RULES)
    assert (record_of(manifest)["need"], record_of(manifest)["machineType"]) == (need, alone.machine)
    previewed = as_submitted(msgspec.convert(manifest, Pod), manifest)
    assert decide(previewed, Namespace("default"), RULES).machine_type == alone.machine


def test_with_types_of_one_architecture_the_workers_is_no_reason_to_deny():
    result = admit(peer("1", nodeSelector={ARCH: "s390x"}), rules(types=TYPES[:2]))
    assert (result.machine, result.warnings) == ("tiny", [])


def test_the_architecture_of_the_tier_counts_whether_it_is_declared_or_seen():
    declared = rules({"tiers": {"shim": SHIM | {"nodeLabels": {ARCH: "arm64"}}}})
    assert admit(peer("1", tier="shim"), declared).machine == "arm-tiny"
    seen = snapshot(node("shim", {ARCH: "arm64"}, **{"kata.peerpods.io/vm": 9}))
    assert admit(peer("1", tier="shim"), RULES, snapshot=seen).machine == "arm-tiny"
    assert (
        "which the pod or its tier rules out"
        in admit(peer(tier="shim", kata={"machine_type": "tiny"}), declared).warnings[0]
    )


def test_overhead_is_added_once_and_only_to_a_pod_that_states_a_size():
    roomy = rules(overhead={"memory": "512Mi"})
    first = admit(peer("2", "8Gi"), roomy)
    assert (first.machine, first.record["need"]["memoryMiB"], admit(first.pod, roomy).patch) == ("bytes", 8192, [])
    assert (admit(peer("2", "8Gi"), RULES).machine, admit(peer(), roomy).machine) == ("usual", "usual")
    assert "65Gi, overhead included" in admit(peer("1", "64Gi"), rules(overhead={"memory": "1Gi"})).denial
    with pytest.raises(PolicyError, match=r"machines\.overhead\.memory: '512' has no unit"):
        rules(overhead={"memory": "512"})


def test_peer_pods_get_a_tier_only_by_name():
    assert admit(peer("1"), rules({"defaultTier": "auto", "rules": [{"tier": "shim"}]})).selector == {}
    assert admit(peer("1", tier="auto"), RULES).selector == {}
    assert admit(peer("1", tier="shim"), RULES).selector == {"pool": "shim"}
    by_policy = admit(peer(kata={"default_vcpus": "16"}), rules(tier="shim"))
    assert (by_policy.selector, by_policy.machine) == ({"pool": "shim"}, "huge")
    too_large = admit(peer("3"), rules(tier="shim"))
    assert (too_large.selector, too_large.machine, too_large.reason) == ({}, "cores", "no-fit")


SHAPES = st.tuples(
    st.integers(1, 6), st.integers(1, 6), st.sampled_from([0, 0, 0.5, 1, 2]), st.sampled_from("ab"), st.integers(0, 3)
)


@settings(max_examples=300)
@given(
    st.lists(SHAPES, max_size=25),
    st.builds(VmSize, st.integers(0, 7), st.integers(0, 7), st.integers(0, 2)),
    st.booleans(),
)
def test_the_index_equals_brute_force(shapes, need, cheapest):
    types = [MachineType(f"m{n}", *shape) for n, shape in enumerate(shapes)]
    fitting = [
        (t.price * cheapest, t.gpus, t.memory_mib, t.vcpus, t.name)
        for t in types
        if t.arch == "a" and t.vcpus >= need.vcpus and t.memory_mib >= need.memory_mib
        if (t.gpus >= need.gpus if need.gpus else t.gpus == 0)
    ]
    best = Catalog(types, cheapest=cheapest).best(need, "a")
    assert (best and best.name) == (min(fitting)[-1] if fitting else None)
