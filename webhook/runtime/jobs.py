"""A process's background threads, and whether one of them has died."""

import logging
import threading
from collections.abc import Callable

log = logging.getLogger(__name__)


class Jobs:
    def __init__(self) -> None:
        self._failure: str | None = None

    def start(self, name: str, job: Callable[[], None]) -> None:
        """Runs the job on a thread of its own. It may return when it has nothing to do, but it must not raise."""
        threading.Thread(target=self._run, args=(name, job), name=name, daemon=True).start()

    def failure(self) -> str | None:
        """Says which job has died, if any has. Only a restart of the process brings it back."""
        return self._failure

    def _run(self, name: str, job: Callable[[], None]) -> None:
        try:
            job()
        except BaseException as error:
            self._failure = f"the {name} thread died of {type(error).__name__}"
            log.exception("%s, which is a bug; please report it", self._failure)
