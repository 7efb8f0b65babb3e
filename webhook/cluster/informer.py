"""Keeps all objects of one kind current, by list and watch."""

import logging
import random
import threading
import time
from collections.abc import Callable
from typing import Generic

import msgspec

from webhook.cluster.api import Api, ClusterError
from webhook.cluster.complaints import Complaints
from webhook.cluster.decoding import decode
from webhook.cluster.resources import MOST_KEPT_BYTES, Kept, Resource
from webhook.engine.basics.wording import shorten
from webhook.engine.pod import Metadata, View

log = logging.getLogger(__name__)

_WATCH_SECONDS = 20  # Watches are short, because a dead connection is noticed only when one fails to end.
_SHORTEST_WATCH = 1  # A watch that ends in fewer seconds has failed, even if it ends without an error.
_FIRST_PAUSE, _LONGEST_PAUSE = 0.8, 30.0  # As in client-go, each pause doubles and is stretched by up to 100%.
_SLOW_SECONDS = 20
_REFUSAL_SECONDS = 300  # A starting API server refuses everyone for a moment. After this long, the refusal is meant.
_VERSION_UNUSABLE = (400, 410, 504)  # The version to watch from is malformed, too old, or ahead of the server.
_passed_over = Complaints()


class _Name(View, frozen=True):
    name: str = ""
    namespace: str = ""


class _Named(View, frozen=True):
    metadata: _Name = _Name()


def list_all(
    api: Api, resource: Resource[Kept], known: dict[str, Kept], namespace: str = "", **query: str
) -> tuple[dict[str, Kept], str]:
    """Fills `known` with the objects, and returns it with the version from which to watch."""
    version = ""
    for page in api.pages(resource.path_in(namespace), msgspec.Raw, **resource.query, **query):
        version = page.metadata.resource_version
        for item in page.items or ():
            _store(known, resource, item)
    return known, version


class Informer(Generic[Kept]):
    def __init__(
        self,
        api: Api,
        resource: Resource[Kept],
        watch_seconds: int = _WATCH_SECONDS,
        new_map: Callable[[], dict[str, Kept]] = dict,
    ) -> None:
        self.known: dict[str, Kept] | None = None
        """None until the first full list. It outlasts every error except minutes of refusal."""
        self.lists = 0
        """How often `known` was replaced."""
        self.changes = 0
        """How often `known` was changed in place."""
        self.fault: str | None = None
        self.refused = False
        """Whether the last call was forbidden."""
        self.absent = False
        """Whether the cluster does not serve this kind, as when its CRD is not installed. `known` is then None."""
        self.failed_at = self.caught_up_at = 0.0
        """When the last failed call began, and when `watching` last became true, by the monotonic clock."""
        self._version: str | None = None
        """Where the next watch begins. None calls for a list."""
        self._refused_since: float | None = None
        self._was_slow = False
        self._api = api
        self._new_map = new_map
        self._resource = resource
        self._watch_seconds = watch_seconds

    @property
    def watching(self) -> bool:
        return self.known is not None and self.fault is None

    def run(self, stop: threading.Event) -> None:
        pause = _FIRST_PAUSE
        while not stop.is_set():
            started, resumes = time.monotonic(), self._version is not None
            try:
                self._follow()
                pause = _FIRST_PAUSE
            except Exception as error:
                status = error.status if isinstance(error, ClusterError) else None
                was_cut = self.watching and status is None and time.monotonic() - started >= _SHORTEST_WATCH
                self._note_failure(error, status, started)
                # Neither a cut nor an expired version shows a server in trouble, so the next call need not wait.
                if not (was_cut or (resumes and status == 410)):
                    stop.wait((_LONGEST_PAUSE if self.absent else pause) * random.uniform(1, 2))
                    pause = min(pause * 2, _LONGEST_PAUSE)

    def _follow(self) -> None:
        """Runs one watch to its end, after a list if there is no version to resume from."""
        resource = self._resource
        if self.known is None or self._version is None:
            self.known, self._version = self._list()
            self.lists += 1
            self._note_caught_up()
        # A resumed watch gives no sign of having caught up. So after a failure we watch briefly, and count the
        # end of that watch as the sign.
        seconds, started = _SHORTEST_WATCH if self.fault else self._watch_seconds, time.monotonic()
        for kind, version, data in self._api.watch(resource.path, self._version, resource.query, seconds=seconds):
            if kind == "DELETED":
                self.known.pop(_key_of(resource, data), None)
            if kind == "DELETED" or (kind != "BOOKMARK" and _store(self.known, resource, data)):
                self.changes += 1
            self._version = version
        if time.monotonic() - started < _SHORTEST_WATCH:
            raise ClusterError(f"watch {resource.path}: it was closed at once")
        if self.fault:
            self._note_caught_up()

    def _list(self) -> tuple[dict[str, Kept], str]:
        """After a slow list has failed, later ones come from the API server's cache: quickly, but without pages."""
        started, query = time.monotonic(), {"resourceVersion": "0"} if self._was_slow else {}
        try:
            return list_all(self._api, self._resource, self._new_map(), **query)
        except ClusterError:
            self._was_slow |= self._resource.sparse and time.monotonic() - started >= _SLOW_SECONDS
            raise

    def _note_caught_up(self) -> None:
        self.caught_up_at, self._refused_since = time.monotonic(), None
        self.fault, self.refused, self.absent = None, False, False

    def _note_failure(self, error: Exception, status: int | None, started: float) -> None:
        if status in _VERSION_UNUSABLE or not isinstance(error, ClusterError):
            self._version = None
        if status not in (403, 404):
            self._refused_since = None
        elif self._refused_since is None:
            self._refused_since = started
        is_meant = self._refused_since is not None and started - self._refused_since >= _REFUSAL_SECONDS
        if self.known is not None and is_meant:
            self.known, self._version, self.lists = None, None, self.lists + 1
        self.failed_at, self.refused, self.absent = started, status == 403, status == 404 and self.known is None
        fault = str(error) or type(error).__name__
        if fault != self.fault and not self.absent and status != 410:
            log.warning("cannot follow %s, and will keep trying: %s", self._resource.plural, fault)
        self.fault = fault


def _key_of(resource: Resource[Kept], data: msgspec.Raw) -> str:
    named = decode(data, _Named).metadata
    return resource.key(Metadata(named.name, namespace=named.namespace))


def _store(known: dict[str, Kept], resource: Resource[Kept], data: msgspec.Raw) -> bool:
    """Returns whether `known` changed. An object that makes no sense is left out, so that the others still count."""
    try:
        item = decode(data, resource.shape)
        key, kept = resource.key(item.metadata), item.keep()
        if resource.namespaced and len(data) > MOST_KEPT_BYTES and len(repr(kept)) > MOST_KEPT_BYTES:
            raise ValueError(f"what poolfit needs of it is larger than {MOST_KEPT_BYTES >> 10} KiB")
    except Exception as error:
        if _passed_over.is_due(key := _key_of(resource, data)):
            log.warning("passing over %s %s: %s", resource.kind, key, shorten(str(error), 300))
        return known.pop(key, None) is not None
    if key in known and known[key] == kept:
        return False
    known[key] = kept
    return True
