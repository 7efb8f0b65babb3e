"""A progress bar for long input, drawn only where a person is watching."""

import sys
from collections.abc import Iterable, Iterator
from typing import Self, TypeVar

from rich import progress
from rich.console import Console

_Item = TypeVar("_Item")
_EVERY = 1000  # The bar is updated after this many items. For fewer, it would be only a flicker.


class Progress:
    """Shows nothing outside a `with` block."""

    def __init__(self) -> None:
        self._bar: progress.Progress | None = None

    def __enter__(self) -> Self:
        if sys.stderr.isatty():
            label = progress.TextColumn("{task.description}", markup=False)
            columns = (label, progress.BarColumn(), progress.MofNCompleteColumn())
            self._bar = progress.Progress(*columns, console=Console(stderr=True), transient=True)
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None and self._bar.live.is_started:
            self._bar.stop()

    def track(self, items: Iterable[_Item], label: str, total: int | None = None) -> Iterator[_Item]:
        if (bar := self._bar) is None:
            yield from items
            return
        task = bar.add_task(label, total=total)
        for done, item in enumerate(items, 1):
            if done % _EVERY == 0:
                bar.update(task, completed=done)
                bar.start()
            yield item
        bar.remove_task(task)


SILENT = Progress()
