"""A real Prometheus with the shipped alerts."""

import json
from contextlib import contextmanager

import httpx
import yaml

from tests.support.processes import eventually, free_port, kill, spawn
from tests.support.tools import ROOT, tool

OF_RESCUE = ("_detours", "_stranded_", "_recreated_", "_mended_")
OF_MOVES = ("_running_", "_moves_")
RULES = yaml.safe_load((ROOT / "charts/poolfit/files/alerts.yaml").read_text())["spec"]


@contextmanager
def scraping(folder, server, controller=None):
    """Gives a function that calls its API; the answer is None until it is up."""
    address, scraped = f"127.0.0.1:{free_port()}", {"poolfit": server, "poolfit-controller": controller}
    jobs = [
        {"job_name": job, "static_configs": [{"targets": [f"127.0.0.1:{process.metrics_port}"]}]}
        for job, process in scraped.items()
        if process
    ]
    intervals = {"scrape_interval": "500ms", "evaluation_interval": "500ms"}
    (folder / "rules.json").write_text(json.dumps(RULES))
    (folder / "config.json").write_text(
        json.dumps({"global": intervals, "rule_files": ["rules.json"], "scrape_configs": jobs})
    )

    def ask(path, **query):
        try:
            response = httpx.get(f"http://{address}/api/v1/{path}", params=query, trust_env=False)
        except httpx.TransportError:
            return None
        assert response.status_code != 400, response.text
        return response.json()["data"] if response.is_success else None

    flags = [f"--config.file={folder}/config.json", f"--storage.tsdb.path={folder}/data"]
    prometheus = spawn([tool("prometheus"), *flags, f"--web.listen-address={address}"], folder / "prometheus.log")
    try:
        yield ask
    finally:
        kill(prometheus)


@contextmanager
def alerts_on(folder, server, controller=None):
    """Gives a function for the names of the alerts whose condition holds; None until all have been evaluated."""

    def alerts():
        rules = [rule for group in (ask("rules") or {}).get("groups", ()) for rule in group["rules"]]
        if rules and all(rule["health"] == "ok" for rule in rules):
            return {rule["name"] for rule in rules if rule["state"] != "inactive"}
        return None

    with scraping(folder, server, controller) as ask:
        yield alerts


def dashboard_queries(*words):
    """The dashboard's queries that have one of these words, or all of them."""
    panels = json.loads((ROOT / "charts/poolfit/files/dashboard.json").read_text())["panels"]
    queries = {target["expr"].replace("$__rate_interval", "1m") for panel in panels for target in panel["targets"]}
    return {query for query in queries if not words or any(word in query for word in words)}


def wait_for_series(folder, controllers, words):
    """Fails unless each of the dashboard's queries with these words has a series from one of the controllers."""
    queries = dashboard_queries(*words)
    assert len(queries) == len(words)
    with scraping(folder, *controllers) as ask:
        eventually(lambda: all((ask("query", query=each) or {}).get("result") for each in queries), queries)
