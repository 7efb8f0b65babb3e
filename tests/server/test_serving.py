"""A real server process: its routes, what it reports, and how it starts and stops."""

import json
import os
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

from tests.support.install import mount
from tests.support.pods import Admitted, pod, review
from tests.support.processes import eventually, free_port, poolfit
from tests.support.server import Server, write_certificates
from tests.support.tools import ROOT, TIERS
from webhook.admission.review import MAX_BYTES

POLICY = (TIERS / "default.yaml").read_text()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    # The variable is what a Service named poolfit leaves in the environment of pods.
    with Server(tmp_path_factory.mktemp("server"), tls=True, POOLFIT_PORT="tcp://127.0.0.1:443") as running:
        yield running


def ask(server, manifest, client=None):
    return Admitted.of(manifest, (client or server.client).post("/mutate?timeout=10s", json=review(manifest)).json())


def ask_afresh(server, manifest):
    with httpx.Client(base_url=server.url, verify=server.trust(), trust_env=False) as client:
        return ask(server, manifest, client)


@pytest.mark.parametrize(
    ("name", "tier", "machine"),
    [
        ("tier", "small", None),
        ("fallback", "large", None),
        ("ratio", "megatetra", None),
        ("auto", "large", None),
        ("peer-pod", None, "c6a.xlarge"),
    ],
)
def test_each_example_gets_its_patch_even_without_a_content_type(server, name, tier, machine):
    body = (ROOT / "examples" / f"{name}.json").read_bytes()
    result = Admitted.of(json.loads(body)["request"]["object"], server.client.post("/mutate", content=body).json())
    assert (result.tier, result.machine) == (tier, machine)


def test_both_listeners_have_the_probes_and_only_one_decides(server):
    for path in ("/healthz", "/readyz", "/metrics"):
        assert (server.client.get(path).status_code, server.status(path).status_code) == (200, 200)
    assert (server.client.get("/mutate").status_code, server.status("/mutate").status_code) == (405, 404)


def test_the_example_that_the_docs_page_offers_gets_a_patch(server):
    operation = server.client.get("/openapi.json").json()["paths"]["/mutate"]["post"]
    example = operation["requestBody"]["content"]["application/json"]["example"]
    assert Admitted.of(example["request"]["object"], server.client.post("/mutate", json=example).json()).tier == "small"
    assert set(operation["responses"]) == {"200", "400", "413"}


def test_a_body_that_is_no_review_gets_400_and_the_cause(server):
    response = server.client.post("/mutate", content=b"hello")
    assert (response.status_code, response.json()["detail"][:20]) == (400, "the body is not JSON")
    assert server.metric("poolfit_refused_requests_total", code="400") >= 1


def test_the_policy_check_refuses_a_body_that_is_no_review_or_too_large(server):
    bodies = (b"hello", b" " * (MAX_BYTES + 1))
    assert [server.client.post("/validate", content=body).status_code for body in bodies] == [400, 413]


def test_pods_are_answered_while_the_largest_policies_are_checked_and_only_four_may_wait(server):
    largest = "".join(f"x-{number:06}: [a]\n" for number in range(2**20 // 14 - 1)) + "tiers: {}"
    body = json.dumps(review({"kind": "ConfigMap", "data": {"policy.yaml": largest}}))
    with ThreadPoolExecutor(5) as threads:
        checks = [threads.submit(server.client.post, "/validate", content=body) for _ in range(5)]
        waits = []
        while not all(each.done() for each in checks):
            asked = time.monotonic()
            assert ask(server, pod(tier="small")).tier == "small"
            waits.append(time.monotonic() - asked)
    *checked, turned_away = sorted((each.result() for each in checks), key=lambda each: each.status_code)
    assert ([each.json()["response"]["allowed"] for each in checked], turned_away.status_code) == ([True] * 4, 503)
    assert max(waits) < sum(waits) / 8, "a pod waited for half as long as one policy took"


def test_metrics_count_a_computed_tier_under_its_rule(server):
    for unit in ("first", "second"):
        ask(server, pod("1", labels={"poolfit.dev/environment": "dev", "poolfit.dev/business-unit": unit}))
    ask(server, pod(tier="made-up"))
    ask(server, pod("-1"))
    assert server.metric("poolfit_decisions_total", outcome="placed", tier="rule:shared", reason="rule") == 2
    assert server.metric("poolfit_decisions_total", outcome="error", reason="unreadable-pod") == 1
    assert server.metric("poolfit_request_duration_seconds_count") == server.metric("poolfit_decisions_total")
    assert not any(word in server.status("/metrics").text for word in ("first", "second-", "made-up"))


def test_a_decision_is_one_json_line_without_the_pods_contents(server):
    manifest = pod("1", "1Gi", tier="s3cret", annotations={"token": "s3cret"})
    server.client.post("/mutate", json=review(manifest, "team\n{", uid="logged", dryRun=True))
    [line] = eventually(lambda: [line for line in server.log_lines() if line.get("uid") == "logged"])
    expected = {"namespace": "team\n{", "pod": "pod-", "tier": "default", "cpuMilli": 1000, "dryRun": True}
    assert expected.items() <= line.items()
    assert "s3cret" not in server.log.read_text()


def test_certificate_files_reload_and_a_bad_pair_keeps_the_last_good_one(tmp_path):
    with Server(tmp_path, tls=True) as server:
        old_key = (server.tls_folder / "tls.key").read_bytes()
        new_ca = write_certificates(tmp_path / "new")
        (server.tls_folder / "tls.crt").write_bytes((tmp_path / "new" / "tls.crt").read_bytes())
        eventually(lambda: server.metric("poolfit_certificate_last_reload_successful") == 0)
        assert ask_afresh(server, pod(tier="small")).tier == "small"
        eventually(lambda: "the key does not belong to the certificate" in server.log.read_text())

        (server.tls_folder / "tls.key").write_bytes((tmp_path / "new" / "tls.key").read_bytes())
        eventually(lambda: server.metric("poolfit_certificate_last_reload_successful") == 1)
        with pytest.raises(httpx.ConnectError, match="CERTIFICATE_VERIFY_FAILED"):
            ask_afresh(server, pod())
        server.ca = new_ca
        assert ask_afresh(server, pod(tier="small")).tier == "small"
    assert old_key.decode().split("\n")[1] not in server.log.read_text()


@pytest.mark.parametrize("workers", [1, 2])
def test_policy_metrics_and_draining_are_right_for_any_number_of_workers(tmp_path, workers):
    mount(tmp_path / "mounted", {"policy.yaml": POLICY})
    flags = ("--policy", tmp_path / "mounted" / "policy.yaml", "--workers", workers, "--drain-seconds", 3)
    with Server(tmp_path, *flags, tls=True) as server:
        assert {ask_afresh(server, pod("500m", tier="small")).tier for _ in range(20)} == {"small"}
        eventually(lambda: server.metric("poolfit_decisions_total") == 20)

        mount(tmp_path / "mounted", {"policy.yaml": POLICY.replace("940m", "600m")})
        eventually(lambda: server.metric("poolfit_policy_reloads_total", result="success") == workers)
        mount(tmp_path / "mounted", {"policy.yaml": "tiers: {a: {fallback: b}}"})
        eventually(lambda: server.metric("poolfit_policy_reloads_total", result="failure") == workers)
        eventually(lambda: "policy.yaml:1: tiers.a.fallback[0]" in server.log.read_text())
        assert server.metric("poolfit_policy_last_reload_successful") == 0
        results = [ask_afresh(server, pod("500m", tier="small")) for _ in range(20)]
        [info] = server.samples("poolfit_policy_info")
        assert {(result.tier, result.record["policy"]) for result in results} == {("large", info.labels["hash"])}

        assert "connection" not in server.client.get("/healthz").headers
        server.process.send_signal(signal.SIGTERM)
        eventually(lambda: server.client.post("/mutate", json=review(pod())).headers.get("connection") == "close")
        assert server.status("/readyz").status_code == 503
        assert ask_afresh(server, pod(tier="small")).tier == "small"
        assert server.process.wait(30) == 0


def test_the_server_fails_when_a_worker_dies(tmp_path):
    with Server(tmp_path, "--workers", 2, "--drain-seconds", 0) as server:
        [worker, _] = eventually(
            lambda: len(pids := re.findall(r"as process (\d+)", server.log.read_text())) == 2 and pids
        )
        os.kill(int(worker), signal.SIGKILL)
        assert server.process.wait(30) == 1


@pytest.mark.parametrize("lose", [Path.unlink, lambda path: path.write_text("")], ids=["deleted", "emptied"])
def test_a_policy_file_that_vanishes_keeps_the_last_good_one(tmp_path, lose):
    (tmp_path / "policy.yaml").write_text(POLICY)
    with Server(tmp_path, POOLFIT_POLICY=tmp_path / "policy.yaml") as server:
        lose(tmp_path / "policy.yaml")
        eventually(lambda: server.metric("poolfit_policy_last_reload_successful") == 0)
        assert ask(server, pod(tier="small")).tier == "small"
        (tmp_path / "policy.yaml").write_text(POLICY)
        eventually(lambda: server.metric("poolfit_policy_last_reload_successful") == 1)


@pytest.mark.parametrize(
    ("flags", "code", "words"),
    [
        (["--host", "0.0.0.0"], 2, "refusing plain HTTP on 0.0.0.0"),
        (["--tls-cert", "a"], 2, "go together"),
        (["--tls-cert", "bad.yaml", "--tls-key", "bad.yaml"], 2, "the certificate is not PEM"),
        (["--manage-certs"], 2, "needs a cluster"),
        (["--kubeconfig", "bad.yaml"], 2, "bad.yaml: cannot use it as a kubeconfig"),
        (["--policy", "absent.yaml"], 2, "absent.yaml: cannot read it"),
        (["--policy", "bad.yaml"], 1, "bad.yaml:1: mode: expected"),
        (["--policy", "bad.yaml", "--workers", "2"], 1, "bad.yaml:1: mode: expected"),
    ],
)
def test_what_is_wrong_at_the_start_is_fatal(tmp_path, flags, code, words):
    (tmp_path / "bad.yaml").write_text("mode: loud")
    result = poolfit("serve", "--port", free_port(), *flags, cwd=tmp_path)
    assert (result.returncode, result.stderr.count(words)) == (code, 1)


def test_a_port_in_use_is_named(server):
    assert f"cannot listen on 127.0.0.1 port {server.port}" in poolfit("serve", "--port", server.port).stderr


def test_a_server_keeps_its_policy_when_the_file_is_emptied_and_reports_one_that_it_started_with(tmp_path):
    (file := tmp_path / "policy.yaml").write_text("# to be written\n")
    with Server(tmp_path, "--policy", file) as server:
        assert server.metric("poolfit_policy_empty") == 1
        eventually(lambda: any("the policy is empty" in line["msg"] for line in server.log_lines()), "the complaint")
        file.write_text("tiers: {a: {nodeSelector: {pool: a}}}")
        eventually(lambda: server.metric("poolfit_policy_empty") == 0)
        for failures, text in enumerate(["tiers:", "null"], 1):
            file.write_text(text)
            eventually(lambda n=failures: server.metric("poolfit_policy_reloads_total", result="failure") == n)
        assert (
            server.client.post("/mutate", json=review(pod(tier="a"))).json()["response"]["auditAnnotations"]["tier"]
            == "a"
        )
        file.write_text("{}")
        eventually(lambda: server.metric("poolfit_policy_reloads_total", result="success") == 2)
