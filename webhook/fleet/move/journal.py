"""Keeps the record of moves in the Lease `poolfit-move-back`, which all commands and controllers share.

Each write names the version that was read, and comes before the act that it tells of. So of two that want to act in
the same moment, one fails, and then sees what the other has written.
"""

import logging
import secrets
import time
from datetime import UTC, datetime

import msgspec

from webhook.cluster.announcements import MOVES, NAME
from webhook.cluster.api import Api, ClusterError, Object
from webhook.cluster.complaints import Complaints
from webhook.cluster.installation import Installation
from webhook.cluster.replicas import BEAT_SECONDS, LIVE_SECONDS
from webhook.fleet.move.record import Move, MoveRecord

log = logging.getLogger(__name__)


class Journal:
    def __init__(self, api: Api, installation: Installation) -> None:
        self.record = MoveRecord()
        self.identity = secrets.token_hex(4)
        self._api, self._installation, self._complaints = api, installation, Complaints()
        self._path = f"{installation.leases_path}/{NAME}"
        self._lease: Object | None = None
        self._stored = b""

    @property
    def own(self) -> list[Move]:
        return [move for move in self.record.moves if move.by == self.identity]

    def read(self) -> None:
        """Drops any change that was not written."""
        self._lease = self._api.find(self._path, timeout=10)
        text = (self._lease["metadata"].get("annotations") or {}).get(MOVES) if self._lease else None
        try:
            self.record = msgspec.json.decode(text or "{}", type=MoveRecord)
        except msgspec.DecodeError as error:
            if self._complaints.is_due():
                log.warning("passing over the moves that Lease %s holds, which make no sense: %s", NAME, error)
            self.record = MoveRecord()
        self._stored = msgspec.json.encode(self.record)

    def claim(self) -> None:
        """Renews the claim on one's own moves, and takes over those whose claim has run out."""
        now = time.time()
        for move in self.record.moves:
            if now > move.until - (LIVE_SECONDS - BEAT_SECONDS if move.by == self.identity else 0):
                move.by, move.until = self.identity, now + LIVE_SECONDS
        self.write()

    def leads(self) -> bool:
        """Elects one of the controllers, so that only one asks for room."""
        spec = self._lease["spec"] if self._lease else {}
        silence = time.time() - (datetime.fromisoformat(spec["renewTime"]).timestamp() if "renewTime" in spec else 0)
        is_own = spec.get("holderIdentity") == self.identity
        if silence < (BEAT_SECONDS if is_own else LIVE_SECONDS):
            return is_own
        self._send({"holderIdentity": self.identity, "renewTime": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"})
        return True

    def write(self) -> None:
        """Raises a 409 if another has written since the last `read`."""
        if msgspec.json.encode(self.record) != self._stored:
            self._send({})

    def _send(self, spec: Object) -> None:
        stored = msgspec.json.encode(self.record)
        lease, written = self._lease or self._installation.create_lease(self._api, NAME), None
        if self._lease or not lease["metadata"].get("annotations"):
            metadata = {
                "resourceVersion": lease["metadata"]["resourceVersion"],
                "annotations": {MOVES: stored.decode()},
            }
            written = self._api.change(self._path, {"metadata": metadata, "spec": spec})
        if written is None:
            raise ClusterError(f"Lease {NAME} was changed by another", 409)
        self._lease, self._stored = written, stored
