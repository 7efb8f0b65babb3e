"""Which workloads are no longer divided as their split says."""

from collections import Counter
from collections.abc import Iterator

from webhook.commands.doctor.finding import Finding, fault, note
from webhook.engine.steps.choose_part import Division

_REMEDY = "`kubectl rollout restart` divides them anew, and keepOnScaleDown: true keeps a Deployment divided"


class Drift:
    def __init__(self) -> None:
        self._workloads: dict[str, tuple[Division, Counter[str | None]]] = {}

    def add(self, workload: str, division: Division, tier: str | None) -> None:
        """`tier` is the one that the pod has."""
        self._workloads.setdefault(workload, (division, Counter()))[1][tier] += 1

    def findings(self) -> Iterator[Finding]:
        for workload, (division, actual) in sorted(self._workloads.items()):
            wanted = {tier.name: count for tier, count in division.of_replicas(actual.total()).items()}
            floors = [(tier.name, part.at_least) for tier, part in zip(division.tiers, division.parts, strict=True)]
            counts = ", ".join(f"{actual[name]} on tier {name} for {count}" for name, count in wanted.items())
            message = f"{workload} has drifted from split {division.split.name}: {counts}"
            if any(actual[name] < min(floor, wanted[name]) for name, floor in floors):
                yield fault("split-under-floor", f"{message}, which is under its floor", _REMEDY)
            elif any(abs(actual[name] - count) > 1 for name, count in wanted.items()):
                yield note("split-drifted", message, _REMEDY)
