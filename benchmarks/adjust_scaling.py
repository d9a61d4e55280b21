"""How the adjuster's time and memory grow: each kind of scene at one size and at ten times that.

    python benchmarks/adjust_scaling.py [street] [survey] [landmark]

Each adjustment has a process of its own, whose peak memory includes the scene. Reading that needs Linux or macOS.
"""

import multiprocessing
import pickle
import resource
import sys
import tempfile
import time
from pathlib import Path

import made_scenes

import tiepoint as tp

LARGEST = {"street": (5000, 2_320_000), "survey": (10_000, 1_000_000), "landmark": (3000, 600_000)}


def make(kind: str, photos: int, points: int, path: Path) -> None:
    path.write_bytes(pickle.dumps(getattr(made_scenes, kind)(photos, points)))


def measure(path: Path) -> str:
    for solver in "cholesky", "iterative":  # loads the kernels
        tp.adjust(made_scenes.street(40, 2000), solver=solver)
    with path.open("rb") as file:
        scene = pickle.load(file)
    start = time.perf_counter()
    result = tp.adjust(scene, "squared")
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return (
        f"{scene.photo_count:,} | {len(scene.pixels):,} | {seconds:.2f} | {seconds / len(scene.pixels) * 1e9:.0f} "
        f"| {peak / 1e9:.2f} | {result.iterations}, {result.stop_reason} | {result.noise:.3f}"
    )


def main() -> None:
    print("| Scene | Photos | Observations | Seconds | ns each | Peak GB | Iterations | Noise found (true: 0.5 px) |")
    print("|---|---|---|---|---|---|---|---|")
    with (
        tempfile.TemporaryDirectory() as folder,
        multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool,
    ):
        for kind in sys.argv[1:] or LARGEST:
            for share in 10, 1:
                pool.apply(make, (kind, *(size // share for size in LARGEST[kind]), Path(folder, "scene")))
                print(f"| {kind} | {pool.apply(measure, (Path(folder, 'scene'),))} |", flush=True)


if __name__ == "__main__":
    main()
