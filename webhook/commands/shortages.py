"""What `doctor` and `why` say of the tiers that are short."""

import time

from webhook.cluster.replicas import Replicas
from webhook.engine.basics.wording import counted, listed
from webhook.engine.tiers.policy import Policy


def shortages_told(replicas: Replicas, policy: Policy) -> dict[str, str]:
    """By the tier's name."""
    return {
        name: f"tier {name} is short: for {counted(max(int(time.time() - since) // 60, 1), 'minute')} it has not got a "
        f"node that poolfit asked for, so new pods may run on tier {listed(tier.overflow)} at once"
        for name, since in sorted(replicas.short_under(policy.digest).items())
        if (tier := policy.tiers.get(name))
    }
