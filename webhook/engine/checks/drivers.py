"""A node must run the CSI drivers of the pod's volumes. The scheduler would bind the pod without them."""

from webhook.engine.basics.bit_sets import union
from webhook.engine.basics.reasons import Reason
from webhook.engine.basics.wording import quoted
from webhook.engine.checks.demand import Demand
from webhook.engine.checks.rejection import Rejection
from webhook.engine.checks.sieve import Candidates
from webhook.engine.checks.system import WINDOWS
from webhook.engine.nodes.node_kind import OS
from webhook.engine.snapshot.driver_index import DriverIndex


class NoDriverYet(Rejection, frozen=True):
    driver: str
    reason = Reason.ALONE_DRIVER

    def __str__(self) -> str:
        return f"has no node that shows the CSI driver {quoted(self.driver)}, which the pod's volumes need"


class NoDriver(NoDriverYet, frozen=True):
    firm = True

    def __str__(self) -> str:
        return f"has nodes without the CSI driver {quoted(self.driver)}, which the pod's volumes need"


def check_drivers(demand: Demand, usable: Candidates, by_name: bool) -> NoDriverYet | None:
    """A name that no node knows is not taken for a CSI driver, since a class's provisioner need not be one."""
    index, own = usable.index.drivers, usable.now | usable.later or usable.nodes.members
    for driver in demand.drivers:
        if not (having := index.having(driver)):
            continue
        lacking = index.settled & ~having
        if own & lacking:
            return NoDriver(driver)
        if own & index.known and not own & having:
            return NoDriverYet(driver)
        if not (own or by_name) and lacking & ~usable.index.labels.by_value(OS).get(WINDOWS, 0):
            return NoDriverYet(driver)
    return None


def without_drivers(demand: Demand, index: DriverIndex) -> int:
    """Returns the nodes that lack one of the pod's CSI drivers, although they have had time to start it."""
    return union(index.settled & ~having for driver in demand.drivers if (having := index.having(driver)))
