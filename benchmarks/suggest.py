"""What `poolfit suggest` costs over the lower bound of a whole price list, and how long it takes."""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
from itertools import cycle, islice
from pathlib import Path

from benchmarks.plan_trace import TracePod, all_different, trace_pods, write_pods
from tests.support.tools import REFERENCE_DATA
from webhook.commands.catalog.section import Wanted
from webhook.commands.plan.estimate import Estimate, estimate
from webhook.commands.plan.sources import read_inventory
from webhook.commands.suggest.clouds import CLOUDS
from webhook.commands.suggest.node_types import node_types, read_machines
from webhook.documents.text import read_source
from webhook.policy.load import parse_policy
from webhook.policy.values import amounts_as_written

MOST_PODS = 150_000  # Kubernetes' limit for one cluster.


def _suggest(pods: Path, prices: Path, pools: int) -> tuple[str, float]:
    """Returns the policy, and the CPU seconds of the whole command."""
    flags = [f"--prices={prices}", "--cloud=eks", f"--pools={pools}", "--max-vcpus=192"]
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    result = subprocess.run([sys.executable, "-m", "webhook", "suggest", pods, *flags], capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"suggest failed: {result.stderr}")
    return result.stdout, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def _whole_list(prices: Path) -> str:
    """A policy with a tier for every type that no other beats, so that plan's lower bound covers them all."""
    types = node_types(read_machines(read_source(str(prices)), CLOUDS["eks"], Wanted(), "amd64", None, []), {})
    tiers = {each.name: {"allocatable": amounts_as_written(each.allocatable), "price": each.price} for each in types}
    return json.dumps({"defaultTier": "auto", "tiers": tiers})


def _row(title: str, pods: list[TracePod], prices: Path, folder: Path) -> str:
    """The costs are those that `plan` gives for the policies, not those that `suggest` prints."""
    path = write_pods(folder / "pods.csv", pods)
    (single, _), (several, seconds) = (_suggest(path, prices, pools) for pools in (1, 3))
    inventory = read_inventory([str(path)])

    def planned(policy: str) -> Estimate:
        found = estimate(inventory, parse_policy(policy.encode()).policy)
        if found.tally.pods(lambda each: each.costed) != len(pods):
            sys.exit("plan leaves some pods without a cost")
        return found

    bound, one, chosen = planned(_whole_list(prices)).lower_bound or 0, planned(single), planned(several)
    ratios = [f"{(each.hourly_cost or 0) / bound:.3f}x" for each in (one, chosen)]
    pools = sum(bool(use.nodes) for use in chosen.pools.values())
    return f"| {title} | {len(pods):,} | {ratios[0]} | {ratios[1]} with {pools} | {seconds:.1f} s |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", nargs="?", type=Path, default=REFERENCE_DATA / "trace-pods.csv")
    parser.add_argument("prices", nargs="?", type=Path, default=REFERENCE_DATA / "aws-prices.csv")
    arguments = parser.parse_args()
    pods = [pod._replace(num_gpu=0) for pod in trace_pods(arguments.trace)]
    print("| Sizes | Pods | One pool | Up to three | CPU time |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for title, own in (
            ("The trace", pods),
            ("The trace, repeated", islice(cycle(pods), MOST_PODS)),
            ("All different", islice(all_different(pods), MOST_PODS)),
        ):
            print(_row(title, list(own), arguments.prices, Path(folder)), flush=True)


if __name__ == "__main__":
    main()
