"""Other tools' marks against eviction. Each counts both as an annotation and as a label."""

from contextlib import suppress

from webhook.engine.basics.durations import parse_duration
from webhook.engine.pod import Pod

_SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
_DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
MARKS = (
    _SAFE_TO_EVICT,
    _DO_NOT_DISRUPT,
    "descheduler.alpha.kubernetes.io/prefer-no-eviction",
    "autoscaling.cast.ai/removal-disabled",
    "spotinst.io/restrict-scale-down",
)


def mark_on(pod: Pod, age: float) -> str | None:
    """`age` counts from the pod's start on its node."""
    for key in MARKS:
        for value in (each[key] for each in (pod.annotations, pod.labels) if key in each):
            if _forbids(key, value.strip().lower(), age):
                return f"it has the mark {key}"
    return None


def _forbids(key: str, value: str, age: float) -> bool:
    if key == _DO_NOT_DISRUPT:
        with suppress(ValueError):
            return age < parse_duration(value)
    return value in ("false", "on-completion") if key == _SAFE_TO_EVICT else value != "false"
