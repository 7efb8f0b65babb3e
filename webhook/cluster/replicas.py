"""What each replica of the webhook and of the controller runs. Each writes that into one annotation of a Lease."""

import logging
import os
import re
import socket
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from webhook.cluster.api import Api, ClusterError
from webhook.cluster.complaints import Complaints
from webhook.cluster.installation import Installation
from webhook.cluster.resources import Resource
from webhook.cluster.shapes import Shape
from webhook.engine.pod import View
from webhook.engine.snapshot.snapshot import Help

log = logging.getLogger(__name__)

NAME = "poolfit-replicas"
WEBHOOK, CONTROLLER = "webhook", "controller"
BEAT_SECONDS = 5
LIVE_SECONDS = 4 * BEAT_SECONDS
"""A sign of life counts this long, which leaves room for a lost one and for clocks that differ."""
_DOMAIN = "replica.poolfit.dev/"


class Replica(View, frozen=True, omit_defaults=True):
    role: str
    policy: str
    error: str = ""
    """Why it has not loaded the policy's file as that is now."""
    rescues: bool = False
    moves: bool = False
    """Whether a controller has the policy's key and the rights, for rescue and for moving pods back."""
    detours: int = 0
    arrivals: tuple[str, ...] = ()
    """What a webhook has seen: the version of the detours, and the moves whose replacement it would hold."""
    short: Mapping[str, int] = {}
    """The tiers that a controller has found to be short, and since when."""
    at: int = 0


class Replicas(NamedTuple):
    by_name: Mapping[str, Replica] = {}

    def live(self, role: str | None = None) -> dict[str, Replica]:
        since = time.time() - LIVE_SECONDS
        return {name: each for name, each in self.by_name.items() if each.at > since and role in (None, each.role)}

    def all_webhooks(self, have_seen: Callable[[Replica], bool]) -> bool:
        return all(map(have_seen, self.live(WEBHOOK).values()))

    def disagreement(self, digest: str) -> str | None:
        """Says why a pod that is taken away now might not be replaced as the policy with this hash would have it."""
        if not self.live(WEBHOOK):
            return f"no replica of the webhook says in Lease {NAME} that it runs"
        others = ((name, each) for name, each in sorted(self.live().items()) if each.policy != digest)
        return next(
            (f"the {each.role} runs policy {each.policy} on {name}, and not {digest}" for name, each in others), None
        )

    def short_under(self, digest: str) -> dict[str, int]:
        """Under another policy, a tier's name may stand for other nodes."""
        controllers = (each for each in self.live(CONTROLLER).values() if each.policy == digest)
        return {name: since for each in controllers for name, since in each.short.items()}

    @property
    def help(self) -> Help:
        controllers = self.live(CONTROLLER).values()
        if any(each.rescues for each in controllers):
            return Help.REMAKING
        return Help.TOLERATIONS if controllers else Help.NONE


class _Shape(Shape, frozen=True):
    def keep(self) -> Replicas:
        found = {}
        for key, text in (self.metadata.annotations or {}).items():
            if key.startswith(_DOMAIN):
                with suppress(msgspec.DecodeError):
                    found[key.removeprefix(_DOMAIN)] = msgspec.json.decode(text, type=Replica)
        return Replicas(found)


def replicas_in(installation: Installation) -> Resource[Replicas]:
    return Resource("Lease", installation.leases_path, _Shape, fields=f"metadata.name={NAME}", optional=True)


def read_replicas(api: Api, installation: Installation) -> Replicas:
    return msgspec.convert(api.find(f"{installation.leases_path}/{NAME}") or {}, _Shape).keep()


class Publisher:
    def __init__(self, api: Api, installation: Installation, role: str) -> None:
        self._api, self._installation, self._path = api, installation, f"{installation.leases_path}/{NAME}"
        # A container that restarts gets the same name, and so replaces what it said before.
        host = re.sub("[^a-z0-9-]", "-", socket.gethostname().lower())
        self._name = f"{role[0]}{os.getpid()}.{host}"[:63].rstrip(".-")
        self._lock, self._complaints = threading.Lock(), Complaints()
        self._gone: list[str] = []
        self._is_listed = False

    def run(self, describe: Callable[[], Replica | None], stop: threading.Event) -> None:
        """Publishes each change at once, and else now and then. `describe` gives None until the replica is ready."""
        said, due = None, 0.0
        while not stop.wait(0.05):
            if (replica := describe()) and (replica != said or time.monotonic() >= due):
                said, due = replica, time.monotonic() + BEAT_SECONDS
                try:
                    with self._lock:
                        if not stop.is_set():
                            self._write(msgspec.json.encode(replace(replica, at=int(time.time()))).decode())
                except ClusterError as error:
                    if self._complaints.is_due():
                        log.warning("cannot say in Lease %s what this replica runs: %s", NAME, error)
                    stop.wait(1)

    def withdraw(self) -> None:
        """Call this once `run` has been told to stop. Nobody then waits for the replica's sign of life to run out."""
        with self._lock, suppress(ClusterError):
            if self._is_listed:
                self._write(None)

    def _write(self, text: str | None) -> None:
        entries = {_DOMAIN + name: None for name in self._gone} | {_DOMAIN + self._name: text}
        change = partial(self._api.change, self._path, {"metadata": {"annotations": entries}}, timeout=2)
        written = change() or (self._installation.create_lease(self._api, NAME) and change()) or {}
        replicas = msgspec.convert(written, _Shape).keep().by_name
        self._gone = [name for name, each in replicas.items() if each.at < time.time() - 10 * LIVE_SECONDS]
        self._is_listed = True
