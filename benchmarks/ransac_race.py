"""Race `ransac` on made data with known answers, on one thread unless it says so.

Image geometry runs beside PoseLib and OpenCV, and clouds of 100 to 10 million points beside scikit-learn and
scikit-image.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import cv2
import numpy as np
from fitting_peers import GEOMETRY_PEERS, PEERS, largest_positive, make, own_ransac
from measuring import print_table, timed
from threadpoolctl import threadpool_limits

SCORES = "Error", "Peer", "Its ms", "Its error", "Speed"


def error_of(name: str, case: Any, found: Any) -> float:
    """Relative to the largest true parameter, once scale and sign are settled."""
    params = getattr(found, "params", found)
    if name == "fundamental":
        params = largest_positive(params / np.linalg.norm(params))
    elif name == "homography":
        params = params / params[2, 2]
    elif name == "relative":
        params = np.column_stack([params[:, :3], params[:, 3] / np.linalg.norm(params[:, 3])])
    return float(case.error(params))


def scored(name: str, cases: list[Any], solve: Any) -> tuple[float, float]:
    """The mean milliseconds and the median error."""
    seconds, results = zip(*(timed(partial(solve, case), 0.05 / len(cases)) for case in cases), strict=True)
    return 1e3 * np.mean(seconds), np.median(list(map(partial(error_of, name), cases, results)))


def geometry() -> Iterator[list[object]]:
    for name, peers in GEOMETRY_PEERS.items():
        for rows, outliers in (100, 0.3), (1000, 0.3), (1000, 0.65):
            cases = [make(name, rows, outliers, seed) for seed in range(9)]
            own_ransac(cases[0])
            own = scored(name, cases, own_ransac)
            for peer, solve in peers:
                ms, error = scored(name, cases, solve)
                yield [name, rows, f"{outliers:.0%}", *own, peer, ms, error, f"{ms / own[0]:.1f}x"]


def clouds() -> Iterator[list[object]]:
    for name in "linear", "plane", "circle":
        own_ransac(make(name, 100_000, 0.5))
        for rows in 100, 10_000, 1_000_000, 10_000_000:
            cases, (peer, solve) = [make(name, rows, 0.5)], PEERS[name]["ransac"]
            own, theirs = scored(name, cases, own_ransac), scored(name, cases, solve)
            threaded_ms = scored(name, cases, partial(own_ransac, threads=None))[0]
            yield [name, f"{rows:,}", threaded_ms, *own, peer, *theirs, f"{theirs[0] / own[0]:.0f}x"]


if __name__ == "__main__":
    cv2.setNumThreads(1)
    with threadpool_limits(1):
        print_table(("Model", "Matches", "Outliers", "ms", *SCORES), geometry())
        print()
        print_table(("Model", "Points", "ms on all threads", "ms", *SCORES), clouds())
