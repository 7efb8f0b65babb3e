"""One controller process, from start to stop."""

import asyncio
import logging
import signal
import socket
import threading
from functools import partial
from pathlib import Path

from webhook.cluster.api import Api, ClusterError
from webhook.cluster.heartbeat import BEAT_SECONDS, CONTROLLER, beat
from webhook.cluster.installation import Installation
from webhook.controller.loop import Controller
from webhook.controller.metrics import ControllerMetrics
from webhook.runtime.connection import drop_overdue
from webhook.runtime.jobs import Jobs
from webhook.runtime.listener import Listener
from webhook.runtime.log import logging_as_json
from webhook.runtime.reload import LivePolicy
from webhook.runtime.status import status_app

log = logging.getLogger(__name__)


def run_controller(api: Api, path: Path | None, installation: Installation, status: socket.socket | None) -> None:
    metrics, stop = ControllerMetrics(), threading.Event()
    with logging_as_json(metrics):
        policy = LivePolicy(path, metrics)
        controller = Controller(api, policy, metrics)
        jobs = Jobs()
        jobs.start("pods", partial(controller.pods.run, stop))
        jobs.start("namespaces", partial(controller.namespaces.run, stop))
        jobs.start("overflow", partial(controller.run, stop))
        jobs.start("policy", partial(policy.run, stop))
        jobs.start("heartbeat", partial(_keep_beating, api, installation, controller, stop))
        log.info("following unscheduled pods with policy %s", policy.current.digest)
        asyncio.run(_until_signalled(Listener(status_app(metrics.render, controller.unready, jobs.failure)), status))
        stop.set()


async def _until_signalled(listener: Listener, status: socket.socket | None) -> None:
    def leave() -> None:
        listener.should_exit = True

    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, leave)
    async with asyncio.TaskGroup() as tasks:
        if status:
            tasks.create_task(listener.serve([status]))
        while not listener.should_exit:
            drop_overdue(listener.server_state.connections)
            await asyncio.sleep(0.25)


def _keep_beating(api: Api, installation: Installation, controller: Controller, stop: threading.Event) -> None:
    pause, complaint = 0.0, None
    while not stop.wait(pause):
        pause = 0.25
        if not controller.unready():
            pause = BEAT_SECONDS
            try:
                beat(api, installation, CONTROLLER)
            except ClusterError as error:
                if complaint != str(error):
                    log.warning("cannot renew the Lease by which doctor knows that a controller runs: %s", error)
                complaint = str(error)
