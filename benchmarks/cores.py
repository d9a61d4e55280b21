"""Each stage's gain from one core to two, and from one Dask worker to two. Needs Linux and the dask extra.

    python benchmarks/cores.py PHOTOS [--repeats N]

The scheduler and the client share this machine with the workers. In the first race of workers they may use both cores,
so that the single worker has a core to itself and the two do not. In the second, all get a core for each worker.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from distributed import LocalCluster

from tiepoint import Camera
from tiepoint.demo.captures import orbit, write_photos
from tiepoint.demo.renderer import World

CPUS = sorted(os.sched_getaffinity(0))[:2]
STAGES = "features", "matching", "mapping", "whole command"


def seconds(photos: Path, repeats: int, *options: str) -> dict[str, float]:
    """The least of each stage."""
    runs = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as out:
            command = [sys.executable, "-m", "tiepoint", "reconstruct", str(photos), out, "--json", *options]
            start = time.perf_counter()
            report = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
            runs.append(report["seconds"] | {"whole command": time.perf_counter() - start})
    return {stage: min(run[stage] for run in runs) for stage in STAGES}


def race(photos: Path, repeats: int, *, cores: int, workers: int = 0) -> dict[str, float]:
    os.sched_setaffinity(0, CPUS[:cores])
    if not workers:
        return seconds(photos, repeats)
    on_loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 60}
    with LocalCluster(n_workers=workers, threads_per_worker=1, memory_limit=0, **on_loopback) as cluster:
        with tempfile.TemporaryDirectory() as few:  # so that every worker has loaded its kernels
            write_photos(Path(few), World(), Camera("SIMPLE_PINHOLE", 320, 240, [280, 160, 120]), orbit(8, arc_deg=90))
            seconds(Path(few), 1, "--scheduler", cluster.scheduler_address)
        return seconds(photos, repeats, "--scheduler", cluster.scheduler_address)


def print_row(name: str, one: dict[str, float], two: dict[str, float]) -> None:
    cells = [f"{one[stage]:.2f} / {two[stage]:.2f} s, {one[stage] / two[stage]:.2f}x" for stage in STAGES]
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    given = vars(parser.parse_args())
    print(f"| One / two | {' | '.join(STAGES)} |\n|---{'|---' * len(STAGES)}|")
    print_row("cores, no cluster", race(**given, cores=1), race(**given, cores=2))
    two_workers = race(**given, cores=2, workers=2)
    print_row("workers, on two cores", race(**given, cores=2, workers=1), two_workers)
    print_row("workers, on a core each", race(**given, cores=1, workers=1), two_workers)
