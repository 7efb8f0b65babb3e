"""Runs the arms side by side, and prints the medians. docs/performance.md has the method.

python -m benchmarks.weather [--cluster-autoscaler PROGRAM] [--karpenter PROGRAM --karpenter-crds FOLDER...]
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

from benchmarks.weather.autoscalers import AUTOSCALERS
from benchmarks.weather.run import ARMS, run
from benchmarks.weather.script import SECONDS

# Karpenter listens on all addresses, so each run gets a network of its own that has only loopback.
_APART = ["unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def parse():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cluster-autoscaler", metavar="PROGRAM", help="built with its provider kwok")
    parser.add_argument("--karpenter", metavar="PROGRAM", help="built with its provider kwok")
    parser.add_argument("--karpenter-crds", metavar="FOLDER", nargs="+", default=[], help="its own, and the provider's")
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=["spot-first", "poolfit"])
    parser.add_argument("--runs", type=int, default=3, help="of each arm")
    parser.add_argument("--at-once", type=int, default=6, help="six control planes need two cores")
    parser.add_argument("--seconds", type=int, default=SECONDS, help="stop the weather early")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="for the logs; runs that it has are not repeated")
    parser.add_argument("--one", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.karpenter and not options.karpenter_crds:
        parser.error("--karpenter needs --karpenter-crds")
    return options


def figures_of(folder, name):
    result = folder / name / "figures.json"
    if not result.exists():
        shutil.rmtree(result.parent, ignore_errors=True)
        command = [*_APART, sys.executable, "-m", "benchmarks.weather", *sys.argv[1:], "--keep", folder, "--one", name]
        subprocess.run(command, check=True)
    return json.loads(result.read_text())


def main(options, folder):
    given = {"cluster-autoscaler": options.cluster_autoscaler, "karpenter": options.karpenter}
    autoscalers = [name for name, program in given.items() if program] or ["simulated"]
    with ThreadPoolExecutor(options.at_once) as threads:
        runs = {
            (autoscaler, arm, seed): threads.submit(figures_of, folder, f"{autoscaler}.{arm}.{seed}")
            for seed, autoscaler, arm in product(range(options.runs), autoscalers, options.arms)
        }
    for autoscaler, arm in product(autoscalers, options.arms):
        results = [runs[autoscaler, arm, seed].result() for seed in range(options.runs)]
        print(f"\n{autoscaler}, {arm}: the median, and each run")
        for name in results[0]:
            each = [result[name] for result in results]
            print(f"  {name:<30}{statistics.median(each):8.2f}   ", *(f"{value:7.2f}" for value in each))


if __name__ == "__main__":
    chosen = parse()
    if chosen.one:
        kind, arm_name, number = chosen.one.split(".")
        (own := chosen.keep / chosen.one).mkdir(parents=True)
        measured = run(own, AUTOSCALERS[kind](chosen), arm_name, int(number), chosen.seconds)
        (own / "figures.json").write_text(json.dumps(measured))
    else:
        with tempfile.TemporaryDirectory() as temporary:
            main(chosen, (chosen.keep or Path(temporary)).absolute())
