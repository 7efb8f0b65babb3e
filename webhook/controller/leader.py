"""Elects the one controller that moves pods. Its Lease holds the moves under way, so a successor goes on from there."""

import logging
import secrets
import time

import msgspec

from webhook.cluster.api import APPLY_PATCH, Api, Object
from webhook.cluster.heartbeat import BEAT_SECONDS, MOVE_BACK, lease, renewal
from webhook.cluster.installation import Installation
from webhook.fleet.move.progress import Progress

log = logging.getLogger(__name__)

_SILENCE_SECONDS = 3 * BEAT_SECONDS
_PROGRESS = "poolfit.dev/moves"


class Leader:
    def __init__(self, api: Api, installation: Installation) -> None:
        self._api, self._path = api, lease(installation, MOVE_BACK).path_of(MOVE_BACK)
        self._identity = secrets.token_hex(8)
        self._version: str | None = None
        self._changed_at = self._next_at = 0.0
        self._stored = b""
        self.leads = False

    def keep_up(self, progress: Progress) -> Progress:
        """Renews the Lease or tries to take it, and returns the progress to go on from."""
        if self.leads and (time.monotonic() >= self._next_at or msgspec.json.encode(progress) != self._stored):
            self.commit(progress)
        elif not self.leads and time.monotonic() >= self._next_at:
            self._next_at = time.monotonic() + 1
            found = self._api.find(self._path)
            # Silence is timed here, and not by the Lease's own time, so that the clocks need not agree.
            if (version := found["metadata"]["resourceVersion"] if found else None) != self._version:
                self._version, self._changed_at = version, time.monotonic()
            is_own = found is None or found["spec"].get("holderIdentity") == self._identity
            if is_own or time.monotonic() - self._changed_at >= _SILENCE_SECONDS:
                self.commit(progress := _progress_in(found))
        return progress

    def commit(self, progress: Progress) -> None:
        """Raises ClusterError if another controller has written the Lease since."""
        stored = msgspec.json.encode(progress)
        metadata = {"name": MOVE_BACK, "resourceVersion": self._version, "annotations": {_PROGRESS: stored.decode()}}
        body = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata}
        body["spec"] = {**renewal(), "holderIdentity": self._identity}
        self.leads = False
        if self._version is None:  # An apply without a version would succeed for two controllers at once.
            written = self._api.call("POST", self._path.rpartition("/")[0], body)
        else:
            headers = {"Content-Type": APPLY_PATCH}
            written = self._api.call("PATCH", self._path, body, headers=headers, fieldManager="poolfit", force="true")
        self._version, self._stored, self.leads = written["metadata"]["resourceVersion"], stored, True
        self._next_at = time.monotonic() + BEAT_SECONDS


def _progress_in(found: Object | None) -> Progress:
    text = (found["metadata"].get("annotations") or {}).get(_PROGRESS) if found else None
    try:
        return msgspec.json.decode(text, type=Progress) if text else Progress()
    except msgspec.DecodeError as error:
        log.warning("passing over the moves that Lease %s holds, which make no sense: %s", MOVE_BACK, error)
        return Progress()
