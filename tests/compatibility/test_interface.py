"""Every name that a user's scripts, dashboards and manifests may hold is still there."""

import re

import pytest

from tests.compatibility.interface import (
    after_controller,
    chart_objects,
    command_keys,
    each,
    each_release,
    flags_of,
    metrics_and_log_keys,
    opened_to,
    populate,
)
from tests.support.control_plane import ControlPlane
from tests.support.pods import pod, record_of, review
from tests.support.server import Server


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("cluster"), controllers="", scheduler=False) as cluster:
        populate(cluster)
        yield cluster


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server")) as running:
        yield running


@each("command", lambda release: release.offered("commands"))
def test_a_command_keeps_its_flags_choices_and_variables(release, command):
    assert set(release.offered("commands")[command]) <= flags_of(command)


@each("command", lambda release: release.offered("json"))
def test_a_command_keeps_its_json_keys(release, command, cluster):
    assert set(release.offered("json")[command]) <= command_keys(release, command, cluster)


@each_release
def test_metrics_keep_their_names_types_and_labels_and_the_log_its_keys(release, cluster, tmp_path):
    metrics, log_keys = metrics_and_log_keys(release, cluster, tmp_path)
    assert set(release.offered("metrics")) <= metrics
    assert set(release.offered("log")) <= log_keys


@each("case", lambda release: release.lines("opened.jsonl"))
def test_the_controller_goes_on_from_a_releases_record_and_keeps_its_metrics(release, case, cluster, tmp_path):
    later, metrics = after_controller(release, cluster, tmp_path, case["policy"], case["pod"])
    assert opened_to(later) == case["next"]
    assert {*record_of(case["pod"]), "openedAt"} <= set(record_of(later))
    assert set(release.offered("controllerMetrics")) <= metrics


@each("name", lambda release: release.offered("helm"))
def test_helm_values_still_make_the_same_objects_and_reach_them(release, name):
    # One binding now gives the controller the view that rescue and move-back each gave it.
    offered = {re.sub("(rescue|move-back)-view$", "controller-view", each) for each in release.offered("helm")[name]}
    assert offered <= chart_objects(release.folder / "helm" / f"{name}.yaml")


@each_release
def test_each_port_keeps_its_routes(release, server):
    main, plain = release.offered("routes")["port"], release.offered("routes")["metricsPort"]
    assert server.client.post("/mutate", json=review(pod())).json()["response"]["allowed"]
    assert {path: server.client.get(path).status_code for path in main} == main
    assert {path: server.status(path).status_code for path in plain} == plain
