"""What a release left in users' repositories and clusters still means the same."""

import base64
import json
import ssl

from tests.compatibility.interface import RELEASES, decision_on, each
from tests.support.commands import run
from tests.support.control_plane import ControlPlane
from tests.support.install import NAMES, Install
from tests.support.pods import admit, record_of
from webhook.engine.snapshot.snapshot import Help, Snapshot
from webhook.engine.tiers.slots import MOST_SLOTS

each_policy = each("name", lambda release: release.offered("hashes"))
each_record = each("case", lambda release: release.read("records.jsonl"))


def has_lowest_cost(decision):
    return str(-MOST_SLOTS) in json.dumps(decision)


@each_policy
def test_a_policy_is_still_valid_and_has_the_same_hash(release, name):
    assert run("validate", release.policies / f"{name}.yaml").exit_code == 0
    assert release.policy(name).digest == release.offered("hashes")[name]


@each_policy
def test_a_policy_gives_the_same_decisions_without_a_cluster(release, name):
    policy, pods = release.policy(name), release.read("pods.json")
    before = {line["pod"]: line["decision"] for line in release.read("decisions.jsonl") if line["policy"] == name}
    now = {pod: decision_on(case["pod"], case["namespace"], policy) for pod, case in pods.items()}
    # 0.2.0 pinned a gated pod that names no tier, which stranded it if its queue added a selector later.
    for pod in [pod for pod, decision in now.items() if decision["outcome"] == "loose" != before[pod]["outcome"]]:
        assert pods[pod]["pod"]["spec"]["schedulingGates"]
        assert (now.pop(pod)["tier"], "placed") == ((was := before.pop(pod))["tier"], was["outcome"])
    # It gave a split's pod without a slot no deletion cost, so a scale-down kept that pod and lost the others.
    for pod in [pod for pod, decision in now.items() if has_lowest_cost(decision) and not has_lowest_cost(before[pod])]:
        assert now.pop(pod)["patch"][:-1] == before.pop(pod)["patch"][:-1]
    # In 0.3.0 the key `rescue` cancelled `overflow.after`. Now only knowing that no controller runs does that.
    for pod in [pod for pod in now if now[pod] != before[pod] and policy.rescue_after is not None]:
        assert "/spec/tolerations" not in [each["path"] for each in now[pod]["patch"]]
        now[pod] = decision_on(pods[pod]["pod"], pods[pod]["namespace"], policy, snapshot=Snapshot(help=Help.NONE))
    assert now == before


@each("name", lambda release: release.offered("tests"))
def test_a_file_of_tests_still_passes(release, name):
    result = run("test", release.policies / "tests" / f"{name}.yaml", "-o", "json")
    assert (result.exit_code, json.loads(result.stdout)["passed"]) == (0, release.offered("tests")[name])


@each_record
def test_a_second_pass_over_an_unchanged_pod_changes_at_most_the_records_message(release, case):
    again = admit(case["patched"], release.policy(case["policy"]))
    assert again.pod["spec"] == case["patched"]["spec"]
    assert again.record | {"message": ""} == record_of(case["patched"]) | {"message": ""}


@each_record
def test_a_second_pass_over_a_pod_that_grew_takes_back_what_the_record_names(release, case):
    assert decision_on(case["grown"], {"name": "default"}, release.policy(case["policy"])) == case["decision"]


@each("case", lambda release: release.lines("seen.jsonl"))
def test_a_second_pass_without_a_cluster_takes_back_what_was_added_for_a_detour_or_a_spread(release, case):
    assert decision_on(case["patched"], {"name": "default"}, release.policy(case["policy"])) == case["decision"]


@each("case", lambda release: release.lines("opened.jsonl"))
def test_a_copy_of_a_pod_loses_what_the_controller_added(release, case):
    assert decision_on(case["pod"], {"name": "default"}, release.policy(case["policy"])) == case["decision"]


def test_the_certificate_secret_is_adopted_unchanged(tmp_path):
    data = RELEASES[0].read("secret.json")["data"]
    with ControlPlane(tmp_path, controllers="", scheduler=False) as cluster, Install(cluster) as install:
        stored = cluster.patch(NAMES.secret_path, {"data": data})
        [replica] = install.start()
        install.wait_until_called()
        served = ssl.get_server_certificate(("127.0.0.1", replica.port))
        assert served.encode() == base64.b64decode(data["tls.crt"])
        assert cluster.get(NAMES.webhook_config_path)["webhooks"][0]["clientConfig"]["caBundle"] == data["ca.crt"]
        assert cluster.get(NAMES.secret_path) == stored
