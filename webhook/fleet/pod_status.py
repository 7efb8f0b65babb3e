"""The fields that are decoded of a pod's status."""

from datetime import datetime

from webhook.engine.pod import View


class PodCondition(View, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: datetime | None = None


class PodStatus(View, frozen=True):
    conditions: list[PodCondition] | None = None
    start_time: datetime | None = None
    nominated_node_name: str = ""

    def condition(self, name: str, status: str) -> PodCondition | None:
        return next((each for each in self.conditions or () if (each.type, each.status) == (name, status)), None)

    @property
    def ready_since(self) -> int:
        """0 for a pod that is not ready."""
        ready = self.condition("Ready", "True")
        return max(seconds_of(ready.last_transition_time), 1) if ready else 0


def seconds_of(moment: datetime | None) -> int:
    return int(moment.timestamp()) if moment else 0
