"""The controller's queue, with jobs that fail."""

import threading

from tests.support.processes import eventually
from webhook.controller.work_queue import WorkQueue


def test_a_job_that_failed_is_not_run_again_at_once_and_its_namespace_is_logged_once(caplog):
    calls, failures, stop = [], [], threading.Event()
    queue = WorkQueue(lambda: failures.append(1))

    def refused(key):
        calls.append(key)
        raise OSError("refused")

    def offer_all():
        for key in "abcdef":
            queue.add("team", key, lambda key=key: refused(key))

    threading.Thread(target=queue.run, args=(stop,), daemon=True).start()
    try:
        eventually(lambda: offer_all() or len(failures) == 6)
        offer_all()
        queue.add("team", "last", lambda: calls.append("last"))
        eventually(lambda: "last" in calls)
    finally:
        stop.set()
    assert sorted(calls) == [*"abcdef", "last"]
    assert caplog.text.count("refused") == 1
