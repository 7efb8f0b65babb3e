"""Which nodes have a CSI driver, by their CSINodes."""

import time
from collections.abc import Mapping
from functools import cached_property

from webhook.engine.basics.bit_sets import toggle, union
from webhook.engine.nodes.node import Drivers

STARTING_SECONDS = 300


class DriverIndex:
    """Sets of nodes are bit sets over the node index. They are worked out when a pod first needs them."""

    def __init__(self, drivers: Mapping[str, Drivers], bits: Mapping[str, int]) -> None:
        self._drivers, self._bits = drivers, bits

    @cached_property
    def _by_driver(self) -> dict[str, int]:
        found: dict[str, int] = {}
        for node, drivers in list(self._drivers.items()):
            for name in drivers.names if node in self._bits else ():
                toggle(found, name, self._bits[node])
        return found

    @cached_property
    def known(self) -> int:
        return union(self._bits.get(node, 0) for node in list(self._drivers))

    @cached_property
    def settled(self) -> int:
        """The nodes that have had time to start all of their drivers."""
        before = time.time() - STARTING_SECONDS
        return union(self._bits.get(node, 0) for node, each in list(self._drivers.items()) if each.since < before)

    def having(self, driver: str) -> int:
        return self._by_driver.get(driver, 0)
