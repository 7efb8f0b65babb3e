"""Retries: the pods that a Job makes in place of ones that were interrupted."""

from collections.abc import Callable
from typing import NamedTuple

from webhook.engine.pod import Pod
from webhook.engine.tiers.owners import owner_of, replaces_pods
from webhook.engine.tiers.slots import job_index_of

RETRY_OF = "poolfit.dev/retry-of"
"""The label that holds the UID of the interrupted pod, or `FIRST_TRY`. The server watches the pods that have it."""
FIRST_TRY = "none"


class Work(NamedTuple):
    """What a Job's pod does. Anyone can name any owner, so the namespace is part of it."""

    namespace: str
    job: str
    completion_index: int | None


ChooseRetry = Callable[[Work], str | None]
"""Returns the UID of a pod that was interrupted at this work, and has not been retried yet."""


def work_of(pod: Pod, namespace: str) -> Work | None:
    owner = owner_of(pod)
    is_of_job = owner and owner.kind == "Job" and replaces_pods(owner, or_job=True)
    return Work(namespace, owner.uid[:64], job_index_of(pod)) if owner and is_of_job else None
