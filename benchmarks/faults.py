"""Whether restarts of the API server and cut watches during a rollout change a decision or a split."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.rig import row
from tests.support.faults import installed, roll_out

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--restarts", type=int, default=10)
    parser.add_argument("--cuts", type=int, default=10)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, installed(Path(folder)) as parts:
        rollout, decisions = roll_out(*parts, options.restarts, options.cuts)
        print(f"A rollout of {rollout.replicas} pods through {options.restarts} restarts and {options.cuts} cuts")
        changed = decisions.total() - decisions["steady", "fallback"]
        misplaced = len(set(range(rollout.replicas)) - set(rollout.slots()))
        row("decisions that changed", f"{changed} of {decisions.total()}")
        row("slots that were missed", f"{misplaced} of {rollout.replicas}")
        for size in (size for size in (rollout.replicas, 10, 2) if size <= rollout.replicas):
            pools = rollout.pools_at(size)
            row(f"steady and spot at {size} replicas", f"{pools['steady']} and {pools['spot']}")
    raise SystemExit(bool(changed or misplaced))
