"""The time and peak memory of the whole `poolfit plan` command, up to Kubernetes' limit of 150,000 pods."""

import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

from benchmarks.plan_trace import all_different, auto_policy, ratio_policy, trace_pods, write_pods
from tests.support.browser import NO_BROWSER, open_plan, start_browser

COUNTS = (15_000, 150_000)
# The trace's pods with GPUs need somewhere to go.
GPU_POOL = {
    "nodeSelector": {"pool": "gpu"},
    "allocatable": {"cpu": "127610m", "memory": "964689Mi", "nvidia.com/gpu": 8},
    "price": 30,
}


def _measure(folder: Path, *arguments: str) -> str:
    command = [sys.executable, "-m", "webhook", "plan", "pods.csv", "--policy", "auto.json", *arguments]
    began = time.perf_counter()
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"plan failed: {process.communicate()[1].decode()}")
    mebibytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return f"{time.perf_counter() - began:.1f} s, {mebibytes:,.0f} MiB"


def _measure_page(folder: Path) -> str:
    """Its size, and the time until a new browser has drawn every chart."""
    page = folder / "plan.html"
    with start_browser(Path(tempfile.mkdtemp(dir=folder))) or sys.exit(NO_BROWSER) as browser:
        return f"{page.stat().st_size / 1e6:.1f} MB, {open_plan(browser, page):.1f} s"


def main() -> None:
    pods = trace_pods()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for file, policy in (("auto.json", auto_policy()), ("ratio.json", ratio_policy())):
            tiers = {**policy["tiers"], "gpu": GPU_POOL}
            (folder / file).write_text(json.dumps({**policy, "tiers": tiers}))
        print("| Sizes | Pods | Plain | With `--against` and `--html` | The page |\n|---|--:|--:|--:|--:|")
        for title, source in (("The trace, repeated", cycle), ("All different", all_different)):
            for count in COUNTS:
                write_pods(folder / "pods.csv", islice(source(pods), count))
                plain = _measure(folder)
                full = _measure(folder, "--against", "ratio.json", "--html", "plan.html", "--force")
                print(f"| {title} | {count:,} | {plain} | {full} | {_measure_page(folder)} |", flush=True)


if __name__ == "__main__":
    main()
