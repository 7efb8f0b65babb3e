"""`make harm`: the long differential run against the real scheduler. docs/safety.md has the method.

python -m benchmarks.harm [WORKLOADS] [FIRST_SEED]
"""

import sys
import tempfile
from collections import Counter
from itertools import count
from pathlib import Path

from tests.support.differential import compare, waits_among
from tests.support.worlds import World

EACH = 250


def main(wanted=2000, first_seed=300):
    results, worlds = [], []
    for seed in count(first_seed):
        worlds.append(world := World(seed, EACH))
        with tempfile.TemporaryDirectory() as folder:
            own = compare(world, Path(folder))
        results += own
        print(f"seed {seed}, policy {world.style}: {dict(Counter(r.ending.hold for r in own))}", flush=True)
        for result in own:
            if result.harm or result.retried or result.needlessly_alone:
                print(f"  {result}", flush=True)
        if len(results) >= wanted:
            break

    pools = [pool for world in worlds for pool in world.pools.values()]
    print(
        f"\n{len(worlds)} clusters have {len(pools)} pools, and of those {sum(not p.initial for p in pools)} no node,"
    )
    print(f"{sum(len(p.initial) == 1 for p in pools)} one node, and {sum(p.elastic for p in pools)} are elastic.")
    counts = {
        "run without poolfit": len(results),
        "harmed": sum(bool(result.harm) for result in results),
        "retried with the cluster to themselves": sum(bool(result.retried) for result in results),
        **waits_among(results),
        **{hold: sum(result.ending.hold == hold for result in results) for hold in ("pinned", "loose", "alone")},
        "have a tier by the policy alone": sum(result.was_pinned for result in results),
        "harmed if pinned there blindly": sum(r.was_pinned and not r.runs_in_tier for r in results),
        "run there, and were left alone for caution": sum(
            r.runs_in_tier and r.ending.hold == "alone" and not r.needlessly_alone for r in results
        ),
        "run there, and were left alone without cause": sum(result.needlessly_alone for result in results),
    }
    for name, number in counts.items():
        print(f"  {name:<48}{number:>6,}{number / len(results):>8.1%}")
    alone = (r.ending.records[-1] for r in results if r.ending.hold == "alone" and r.ending.pods)
    print("Left alone:", dict(Counter(record.get("reason", "no record") for record in alone).most_common()))
    sys.exit(any(result.harm or result.needlessly_alone for result in results))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
