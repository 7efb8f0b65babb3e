"""What the Lease `poolfit-move-back` holds, through which a controller and `poolfit move` keep out of each other's way.

Each writes the Lease just before an eviction, naming the version that it has read. So of two that want to evict in the
same moment, one fails, and then sees what the other has written.
"""

import logging
import time

import msgspec

from webhook.cluster.api import MERGE_PATCH, Api, ClusterError, Object
from webhook.cluster.heartbeat import MOVE_BACK, end_of, lease
from webhook.cluster.installation import Installation
from webhook.fleet.move.progress import Move, Progress

log = logging.getLogger(__name__)

PROGRESS = "poolfit.dev/moves"
_BY_COMMAND = "poolfit.dev/last-evicted-by-command"


def progress_in(found: Object | None) -> Progress:
    text = _annotation(found, PROGRESS)
    try:
        return msgspec.json.decode(text, type=Progress) if text else Progress()
    except msgspec.DecodeError as error:
        log.warning("passing over the moves that Lease %s holds, which make no sense: %s", MOVE_BACK, error)
        return Progress()


def announcement_in(found: Object | None) -> str | None:
    """Returns a text that changes whenever a command is about to evict a pod."""
    return _annotation(found, _BY_COMMAND)


def announce(api: Api, installation: Installation, move: Move) -> None:
    """Has the controller stand back for a command's move. Raises a 409 if the controller was first."""
    path = lease(installation, MOVE_BACK).path_of(MOVE_BACK)
    if (found := api.find(path)) is None:
        return
    if time.time() < end_of(found) and any(each.workload == move.workload for each in progress_in(found).moves):
        raise ClusterError(f"the controller is moving a pod of {move.workload}", 409)
    annotations = {_BY_COMMAND: f"{move.workload.namespace}/{move.pod} at {move.at:.3f}"}
    change = {"metadata": {"resourceVersion": found["metadata"]["resourceVersion"], "annotations": annotations}}
    api.call("PATCH", path, change, headers={"Content-Type": MERGE_PATCH})


def _annotation(found: Object | None, key: str) -> str | None:
    return (found["metadata"].get("annotations") or {}).get(key) if found else None
