"""Race `tiepoint.adjust` against the fastest of Ceres' Schur solvers, both on all cores.

    python benchmarks/adjust_race.py [SCENE...] [--made PHOTOS...] [--rig CAMERAS]

A SCENE is a BAL file or a COLMAP folder. With no arguments, made streets of 100, 500 and 2000 photos are raced.
Tiepoint's time is the whole call; Ceres' leaves out building the problem. Both stop when a step gains under 1e-4 of the
cost, which is then recomputed here from the solved scenes.
"""

import argparse
import statistics
import tempfile
import timeit
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import ceres_peer
import numpy as np
from made_scenes import street

import tiepoint as tp

POINTS_PER_PHOTO = {100: 500, 500: 200}  # 75 otherwise
MAX_PHOTOS_OF_DENSE_SCHUR = 150


def cost(scene: tp.Scene, loss: str) -> float:
    errors = scene.reprojection_errors()
    errors = errors[np.isfinite(errors)]
    return float(np.where((errors > 1) & (loss == "huber"), 2 * errors - 1, errors**2).sum() / 2)


def ceres(scene: tp.Scene, loss: str) -> tuple[float, float, str]:
    """The seconds, cost and name of the fastest solver. A solver is stopped once it can no longer win."""
    best = 1e6, np.nan, ""
    solvers = ["DENSE_SCHUR"] * (scene.photo_count <= MAX_PHOTOS_OF_DENSE_SCHUR) + ["SPARSE_SCHUR", "ITERATIVE_SCHUR"]
    for solver in solvers:
        seconds, model = ceres_peer.solve(scene, loss, solver, limit_s=best[0])
        if seconds < best[0]:
            with tempfile.TemporaryDirectory() as folder:
                model.write(folder)
                best = seconds, cost(tp.read_scene(folder), loss), solver
    return best


def problems(paths: list[Path], sizes: list[int], sensors: int) -> Iterator[tuple[str, tp.Scene]]:
    for path in paths:
        scene = replace(tp.read_scene(path), keypoints=None)
        yield "/".join(path.parts[-3:]) if path.is_dir() else path.name, scene
    for photos in sizes:
        yield f"street of {photos}", street(photos, photos * POINTS_PER_PHOTO.get(photos, 75), sensors=sensors)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scenes", type=Path, nargs="*")
    parser.add_argument("--made", type=int, nargs="*")
    parser.add_argument("--rig", type=int, default=1, help="the made streets are seen by a rig of so many cameras")
    arguments = parser.parse_args()
    sizes = arguments.made if arguments.made is not None else [] if arguments.scenes else [100, 500, 2000]
    print("| Problem | Observations | Loss | Ceres (s) | tiepoint (s) | Faster by | Cost beside Ceres' |")
    print("|---|---|---|---|---|---|---|")
    ratios = []
    for name, scene in problems(arguments.scenes, sizes, arguments.rig):
        for loss in "squared", "huber":
            own_cost = cost(tp.adjust(scene, loss, 1.0).scene, loss)
            own = statistics.median(timeit.repeat(lambda: tp.adjust(scene, loss, 1.0), number=1, repeat=3))  # noqa: B023
            peer, peer_cost, solver = ceres(scene, loss)
            ratios.append(peer / own)
            print(
                f"| {name} | {len(scene.pixels):,} | {loss} | {peer:.2f}, {solver.lower()} | {own:.3f} "
                f"| {peer / own:.1f}x | {own_cost / peer_cost - 1:+.3%} |",
                flush=True,
            )
    print(f"\nGeometric mean {statistics.geometric_mean(ratios):.1f}x; least {min(ratios):.1f}x.")


if __name__ == "__main__":
    main()
