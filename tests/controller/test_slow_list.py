"""Among 150,000 pods, a list of the few that wait can outlast its timeout. Only that timeout is mocked here."""

import threading

from tests.support.processes import eventually
from webhook.cluster import informer
from webhook.cluster.api import ClusterError
from webhook.controller.waiting import UNSCHEDULED


def test_a_list_that_timed_out_is_taken_from_the_api_servers_cache(monkeypatch):
    monkeypatch.setattr(informer, "_SLOW_SECONDS", 0)
    stop = threading.Event()

    class Api:
        def pages(self, _path, _shape, **query):
            if query.get("resourceVersion") != "0":
                raise ClusterError("Read timed out")
            stop.set()
            return []

        def watch(self, *_, **__):
            return []

    pods = informer.Informer(Api(), UNSCHEDULED)
    threading.Thread(target=pods.run, args=(stop,), daemon=True).start()
    try:
        eventually(lambda: pods.known == {}, "the list", 20)
    finally:
        stop.set()
