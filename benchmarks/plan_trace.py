"""What plan's benchmarks share: the pods of the Alibaba cluster-trace-gpu-v2023, and the pools to put them on."""

import csv
import random
import sys
from collections.abc import Iterable, Iterator
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from tests.support.tools import REFERENCE_DATA, ROOT

POOLS = Path(__file__).with_name("plan_pools.yaml")


class TracePod(NamedTuple):
    cpu_milli: int
    memory_mib: int
    num_gpu: int


def trace_pods(path: Path = REFERENCE_DATA / "trace-pods.csv") -> list[TracePod]:
    if not path.exists():
        sys.exit(f"{path} is absent: set REFERENCE_DATA to the folder that has it (see docs/plan.md)")
    with path.open(newline="") as file:
        return [TracePod(*(int(row[field]) for field in TracePod._fields)) for row in csv.DictReader(file)]


def all_different(pods: list[TracePod]) -> Iterator[TracePod]:
    """Each request scaled by its own random factor, so that no decision and no node's filling can be reused."""
    rng = random.Random(0)
    seen: set[TracePod] = set()
    for cpu, memory, gpus in cycle(pods):
        pod = TracePod(round(cpu * rng.uniform(0.1, 1)), round(memory * rng.uniform(0.1, 1)), gpus)
        if pod not in seen:
            seen.add(pod)
            yield pod


def write_pods(path: Path, pods: Iterable[TracePod]) -> Path:
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["name", *TracePod._fields])
        writer.writerows([f"pod-{number}", *pod] for number, pod in enumerate(pods))
    return path


def auto_policy() -> dict[str, Any]:
    return dict(yaml.safe_load(POOLS.read_text()))


def ratio_policy() -> dict[str, Any]:
    """The shipped rules, on the same pools."""
    return {**yaml.safe_load((ROOT / "tiers" / "gke-ratio.yaml").read_text()), "tiers": auto_policy()["tiers"]}
