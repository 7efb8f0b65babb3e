"""Something that is wrong with some pods of a workload."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from webhook.fleet.owners import WorkloadName


class Trouble(NamedTuple):
    workload: WorkloadName
    pods: int
    reason: str
    """A decision's reason, or a code of `plan`'s own. Both are stable, for scripts."""
    message: str


def added_up(troubles: Iterable[Trouble]) -> list[Trouble]:
    """Returns one trouble for each workload, reason and message, with the most pods first."""
    pods: Counter[tuple[WorkloadName, str, str]] = Counter()
    for each in troubles:
        pods[each.workload, each.reason, each.message] += each.pods
    return [Trouble(workload, count, reason, message) for (workload, reason, message), count in pods.most_common()]


def pods_in(troubles: Iterable[Trouble]) -> int:
    return sum(each.pods for each in troubles)
