"""plan's page and its preview of removal, on a cluster whose pods the real webhook and scheduler placed."""

import json

import pytest
from selenium.webdriver.common.by import By

from tests.support.browser import NO_BROWSER, open_plan, start_browser
from tests.support.control_plane import ControlPlane
from tests.support.plans import deployment, only, tied
from tests.support.pods import pod, record_of
from tests.support.processes import eventually, poolfit
from tests.support.server import Server
from tests.support.tools import missing

TAINT = {"key": "capacity", "value": "spot", "effect": "NoSchedule"}
TYPE = "node.kubernetes.io/instance-type"
POLICY = only({"spot": {"nodeSelector": {"pool": "spot"}, "tolerations": [TAINT]}})


def is_steered(cluster):
    return record_of(cluster.create(pod(), "shop", dryRun="All"))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plan-page")
    (folder / "policy.json").write_text(json.dumps(POLICY))
    (folder / "prices.csv").write_text("name,price\ncheap,0.1\ndear,0.4\n")
    with ControlPlane(folder) as cluster:
        cluster.add_node("steady-1", {"pool": "steady", TYPE: "dear"})
        cluster.add_node("spot-1", {"pool": "spot", TYPE: "cheap"}, ["capacity=spot:NoSchedule"])
        cluster.add_namespace("shop")
        flags = ("--policy", folder / "policy.json", "--kubeconfig", cluster.kubeconfig)
        with Server(folder, *flags, tls=True) as server:
            cluster.register_webhook(server)
            eventually(lambda: is_steered(cluster), "the webhook to be called")
            cluster.create(deployment("web", 2, "100m"), "shop")
            cluster.create(deployment("cache", 1, "100m", affinity=tied("podAffinity", "web")), "shop")
            assert {each["spec"]["nodeName"] for each in cluster.bound_pods("shop", 3)} == {"spot-1"}
            cluster.unregister_webhook()
            eventually(lambda: not is_steered(cluster), "the webhook to be forgotten")
        yield cluster


def test_the_page_names_the_pod_that_the_scheduler_then_cannot_place_without_poolfit(cluster, tmp_path):
    flags = (
        "--kubeconfig",
        cluster.kubeconfig,
        "--prices",
        cluster.folder / "prices.csv",
        "--html",
        tmp_path / "p.html",
    )
    result = poolfit("plan", "--policy", "-", "--against", cluster.folder / "policy.json", *flags, stdin="{}")
    assert result.returncode == 1, result.stderr
    pods = {each["metadata"]["labels"]["app"]: each["metadata"]["name"] for each in cluster.pods("shop")}

    with start_browser(tmp_path / "profile") or missing(NO_BROWSER) as browser:
        open_plan(browser, tmp_path / "p.html")

        def texts(selector):
            return [each.text for each in browser.find_elements(By.CSS_SELECTOR, selector)]

        assert texts("h1") == ["1 pod could not be made again"]
        assert texts("#failures td")[:2] == ["Deployment shop/cache", "1"]
        assert dict(zip(texts("#figures dt"), texts("#figures .value"), strict=True))["Today"] == "365.00"
        assert texts("td[data-field=name]") == ["Deployment shop/cache", "Deployment shop/web"]
        browser.find_element(By.CSS_SELECTOR, "[type=search]").send_keys(pods["web"])
        assert texts("td[data-field=name]") == ["Deployment shop/web"]

    old = {each["metadata"]["name"] for each in cluster.pods("shop")}

    def replacement(app):
        cluster.delete(f"/api/v1/namespaces/shop/pods/{pods[app]}")

        def tried():
            new = (each for each in cluster.pods("shop") if each["metadata"]["name"] not in old)
            return next(
                (p for p in new if p["metadata"]["labels"]["app"] == app and p["status"].get("conditions")), None
            )

        return eventually(tried, f"the scheduler to try the new pod of {app}")

    assert replacement("cache")["status"]["conditions"][0]["reason"] == "Unschedulable"
    assert replacement("web")["spec"]["nodeName"] == "steady-1"
