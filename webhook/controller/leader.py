"""Elects the one controller that moves pods. Its Lease holds the moves under way, so a successor goes on from there."""

import secrets
import time

import msgspec

from webhook.cluster.api import APPLY_PATCH, Api
from webhook.cluster.heartbeat import BEAT_SECONDS, MOVE_BACK, lease, renewal
from webhook.cluster.installation import Installation
from webhook.fleet.move.lease import PROGRESS, announcement_in, progress_in
from webhook.fleet.move.progress import Progress

_SILENCE_SECONDS = 3 * BEAT_SECONDS
_STAND_BACK_SECONDS = 15  # By then, the owner of a pod that a command has evicted shows that it lacks one.


class Leader:
    def __init__(self, api: Api, installation: Installation) -> None:
        self._api, self._path = api, lease(installation, MOVE_BACK).path_of(MOVE_BACK)
        self._identity = secrets.token_hex(8)
        self._version: str | None = None
        self._changed_at = self._next_at = 0.0
        self._stored = b""
        self._announcement: str | None = None
        self._stands_back_until = 0.0
        self.leads = False

    @property
    def stands_back(self) -> bool:
        """Whether `poolfit move` has just evicted a pod."""
        return time.monotonic() < self._stands_back_until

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
            if self._announcement != (announcement := announcement_in(found)):
                self._announcement, self._stands_back_until = announcement, time.monotonic() + _STAND_BACK_SECONDS
            is_own = found is None or found["spec"].get("holderIdentity") == self._identity
            if is_own or time.monotonic() - self._changed_at >= _SILENCE_SECONDS:
                self.commit(progress := progress_in(found))
        return progress

    def commit(self, progress: Progress) -> None:
        """Raises ClusterError if another controller or a command has written the Lease since."""
        stored = msgspec.json.encode(progress)
        metadata = {"name": MOVE_BACK, "resourceVersion": self._version, "annotations": {PROGRESS: stored.decode()}}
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
