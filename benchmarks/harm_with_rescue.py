"""The long differential run with troubles and rescue. docs/safety.md has the method.

python -m benchmarks.harm_with_rescue [WORKLOADS] [FIRST_SEED]
"""

import sys
import tempfile
from collections import Counter
from itertools import count
from pathlib import Path

from tests.support.differential import waits_among
from tests.support.troubles import WAITS, compare_with_rescue, spoil
from tests.support.worlds import World

EACH = 100
LIMIT = WAITS + 30


def main(wanted=300, first_seed=400):
    results, troubles = [], Counter()
    for seed in count(first_seed):
        world = spoil(World(seed, EACH))
        troubles.update(pool.trouble for pool in world.pools.values() if pool.trouble)
        with tempfile.TemporaryDirectory() as folder:
            own = compare_with_rescue(world, Path(folder))
        results += own
        slowest = max(result.ending.seconds for result in own)
        print(f"seed {seed}, policy {world.style}: {len(own)} workloads, the slowest in {slowest:.0f} s", flush=True)
        for result in own:
            if result.harm or result.retried or result.ending.seconds > LIMIT:
                print(f"  {result}", flush=True)
        if len(results) >= wanted:
            break

    endings = [result.ending for result in results]
    late = sum(each.seconds > LIMIT for each in endings)
    print(f"\nPools of {seed - first_seed + 1} clusters: {dict(troubles)}")
    counts = {
        "run without poolfit": len(results),
        "harmed": sum(bool(result.harm) for result in results),
        f"took more than {LIMIT} s": late,
        "retried with the cluster to themselves": sum(bool(result.retried) for result in results),
        "run, after a pod was made again": sum(bool(each.deleted and not each.unbound) for each in endings),
        **waits_among(results),
    }
    for name, number in counts.items():
        print(f"  {name:<48}{number:>6,}{number / len(results):>8.1%}")
    print(f"The slowest took {max(each.seconds for each in endings):.0f} s.")
    sys.exit(bool(late or counts["harmed"]))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
