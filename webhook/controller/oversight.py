"""What every controller watches over, whatever its policy: pods that were left released, and pauses."""

import logging
import threading
from functools import partial

from webhook.cluster.api import Api, ClusterError
from webhook.cluster.complaints import Complaints
from webhook.cluster.informer import Informer
from webhook.cluster.installation import Installation
from webhook.controller.metrics import ControllerMetrics
from webhook.controller.view import ClusterView
from webhook.engine.snapshot.snapshot import Help, is_paused
from webhook.fleet.move.journal import Journal
from webhook.fleet.move.release import RELEASED, forgotten_among, give_back_all
from webhook.runtime.jobs import Jobs

log = logging.getLogger(__name__)


class Oversight:
    def __init__(self, api: Api, installation: Installation, view: ClusterView, metrics: ControllerMetrics) -> None:
        self._api, self._view, self._metrics = api, view, metrics
        self._pods, self._journal = Informer(api, RELEASED), Journal(api, installation)

    def run(self, jobs: Jobs, stop: threading.Event) -> None:
        jobs.start("released pods", partial(self._pods.run, stop))
        complaints = Complaints()
        while not stop.wait(1):
            snapshot = self._view.cluster.snapshot
            released = [key for key, runs in list((self._pods.known or {}).items()) if runs]
            is_all, paused = snapshot.help is Help.PAUSED, sum(map(is_paused, list(snapshot.namespaces.values())))
            self._metrics.counts["paused"] = {("cluster",): int(is_all), ("namespace",): paused - is_all}
            self._metrics.counts["released_pods"] = {(): len(released)}
            try:
                if released:
                    self._journal.read()
                    give_back_all(self._api, forgotten_among(released, self._journal.record))
            except ClusterError as error:
                if complaints.is_due():
                    log.error("cannot tell whether %d released pods are still being moved: %s", len(released), error)
