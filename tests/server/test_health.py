"""A background thread that dies fails /healthz. No input kills one, so the test plants the bug."""

import sys

import pytest

from tests.support.processes import eventually, free_port
from tests.support.server import Server

PLANT = "import runpy, {module} as m; m.{job} = lambda *_: 1 / 0; runpy.run_module('webhook', run_name='__main__')"
KUBECONFIG = """
current-context: test
contexts: [{{name: test, context: {{cluster: test, user: test}}}}]
clusters: [{{name: test, cluster: {{server: "https://127.0.0.1:{port}"}}}}]
users: [{{name: test, user: {{token: none}}}}]
"""


@pytest.mark.parametrize(
    ("command", "module", "job"),
    [
        ("serve", "webhook.cluster.objects", "Objects.node_index"),
        ("serve", "webhook.cluster.informer", "Informer.run"),
        ("controller", "webhook.cluster.informer", "Informer.run"),
    ],
)
def test_a_dead_thread_fails_the_liveness_probe(tmp_path, command, module, job):
    (tmp_path / "kubeconfig").write_text(KUBECONFIG.format(port=free_port()))
    planted = (sys.executable, "-c", PLANT.format(module=module, job=job), command)
    server = Server(tmp_path, "--kubeconfig", tmp_path / "kubeconfig", command=planted)
    try:
        eventually(lambda: (response := server.status("/healthz")) and response.status_code == 503)
        assert server.status("/healthz").text.endswith("thread died of ZeroDivisionError\n")
    finally:
        server.stop()
