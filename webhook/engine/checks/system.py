"""A pod runs on one operating system. The scheduler would bind it to a node of another, where it would fail."""

from webhook.engine.basics.reasons import Reason
from webhook.engine.basics.wording import listed
from webhook.engine.checks.demand import Demand
from webhook.engine.checks.rejection import Rejection
from webhook.engine.nodes.node_kind import OS, NodeKind
from webhook.engine.nodes.selectors import spelling_in

WINDOWS = "windows"
_WINDOWS_BUILD = "node.kubernetes.io/windows-build"


class WrongSystem(Rejection, frozen=True):
    systems: frozenset[str]
    wanted: str
    reason = Reason.ALONE_OS
    firm = True

    def __str__(self) -> str:
        return f"runs {listed(sorted(self.systems))}, and the pod is for {listed([self.wanted])}"


def systems_of(kind: NodeKind) -> frozenset[str]:
    return kind.labels.get(spelling_in(kind.labels, OS), frozenset())


def check_system(demand: Demand, systems: frozenset[str], by_name: bool) -> WrongSystem | None:
    if not systems:
        return None
    if stated := demand.spec.os:
        return None if stated.name in systems else WrongSystem(systems, stated.name)
    if len(systems) > 1 or WINDOWS not in systems or by_name or _selects_windows(demand):
        return None
    return WrongSystem(systems, "linux")


def _selects_windows(demand: Demand) -> bool:
    return any(
        expression.key == _WINDOWS_BUILD or (expression.key.endswith(OS) and WINDOWS in (expression.values or ()))
        for any_of in demand.labels
        for expressions in any_of
        for expression in expressions
        if expression.operator in ("In", "Exists")
    )
