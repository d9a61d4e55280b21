"""Time `fit` and `ransac` beside the usual tools, on synthetic data with known answers.

    python benchmarks/fitting.py [race] [clouds] [width] [startup] [--most ROWS]

race: image geometry beside PoseLib and OpenCV. clouds: lines, planes and circles of 100 to 10 million points beside
scikit-learn and scikit-image. width: every model under `fit`, a robust `fit` and `ransac`, beside a peer where there is
one. startup: new processes, with and without compiled kernels. Everything runs on one thread unless it says so.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import poselib
from scipy.optimize import curve_fit, least_squares
from skimage import measure, transform
from sklearn.linear_model import HuberRegressor, RANSACRegressor
from threadpoolctl import threadpool_limits

import tiepoint as tp

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from fitting_data import CASES, PINHOLE, decay, largest_positive, unit

CAMERA = {"model": PINHOLE.model, "width": PINHOLE.width, "height": PINHOLE.height, "params": list(PINHOLE.params)}
QUICK = {"min_iterations": 10, "dyn_num_trials_mult": 1.0, "success_prob": 0.999}
THRESHOLD_SIGMAS = 4
Rows = Iterator[tuple[Any, ...]]


def timed(function: Callable[[], Any], budget_s: float = 0.05) -> tuple[float, Any]:
    """The median milliseconds of as many calls as the budget allows, and the result."""
    times: list[float] = []
    while sum(times) < budget_s:
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return 1e3 * float(np.median(times)), result


def make(name: str, rows: int, outliers: float, seed: int = 0) -> Any:
    rng = np.random.default_rng(seed)
    case, order = CASES[name](rng, rows).spoilt(rng, outliers), rng.permutation(rows)
    return case._replace(a=case.a[order], b=None if case.b is None else case.b[order])


def own_ransac(case: Any, threads: int | None = 1) -> np.ndarray:
    return tp.ransac(case.model, *case.data, threshold=THRESHOLD_SIGMAS * case.noise, threads=threads).params


def geometry_peers(name: str) -> dict[str, Callable[[Any], np.ndarray]]:
    threshold = THRESHOLD_SIGMAS * 0.3
    options = QUICK | {"max_epipolar_error": threshold, "max_reproj_error": threshold}
    return {
        "relative": {"PoseLib": lambda c: poselib.estimate_relative_pose(*c.data, CAMERA, CAMERA, options)[0].Rt},
        "absolute": {"PoseLib": lambda c: poselib.estimate_absolute_pose(*c.data, CAMERA, options)[0].Rt},
        "fundamental": {
            "PoseLib": lambda c: poselib.estimate_fundamental(*c.data, options)[0],
            "OpenCV": lambda c: cv2.findFundamentalMat(*c.data, cv2.USAC_MAGSAC, threshold, 0.999, 10_000)[0],
        },
        "homography": {
            "PoseLib": lambda c: poselib.estimate_homography(*c.data, options)[0],
            "OpenCV": lambda c: cv2.findHomography(*c.data, cv2.USAC_MAGSAC, threshold, None, 10_000, 0.999)[0],
        },
    }[name]


def error_of(name: str, case: Any, params: np.ndarray) -> float:
    """Relative to the largest true parameter, once scale and sign are settled."""
    if name == "fundamental":
        params = largest_positive(unit(params.ravel())).reshape(3, 3)
    elif name == "homography":
        params = params / params[2, 2]
    elif name == "relative":
        params = np.column_stack([params[:, :3], unit(params[:, 3])])
    return float(case.error(params))


def race(_: int) -> Rows:
    yield "Model", "Matches", "Outliers", "ms", "Error", "Peer", "Its ms", "Its error", "Ratio"
    for name in "relative", "fundamental", "absolute", "homography":
        for rows, outliers in (100, 0.3), (1000, 0.3), (1000, 0.65):
            cases = [make(name, rows, outliers, seed) for seed in range(9)]
            own_ransac(cases[0])
            results = {}
            for entrant, solve in ({"own": own_ransac} | geometry_peers(name)).items():
                runs = [timed(partial(solve, case), 0.005) for case in cases]
                errors = [error_of(name, case, params) for case, (_, params) in zip(cases, runs, strict=True)]
                results[entrant] = np.mean([ms for ms, _ in runs]), np.median(errors)
            own = results.pop("own")
            for peer, (ms, error) in results.items():
                yield name, rows, f"{outliers:.0%}", *own, peer, ms, error, f"{ms / own[0]:.1f}x"


def skimage_ransac(case: Any, kind: Any, minimal: int) -> Any:
    data, threshold = case.a if case.b is None else case.data, THRESHOLD_SIGMAS * case.noise
    return measure.ransac(data, kind, minimal, threshold, max_trials=10_000, stop_probability=0.999, rng=0)[0]


class PlaneModel:
    """scikit-image has no plane; this is one as its users write it."""

    @classmethod
    def from_estimate(cls, points: np.ndarray) -> "PlaneModel":
        plane, mean = cls(), points.mean(axis=0)
        normal = largest_positive(np.linalg.eigh((points - mean).T @ (points - mean))[1][:, 0])
        plane.params = np.append(normal, -normal @ mean)
        return plane

    def residuals(self, points: np.ndarray) -> np.ndarray:
        return points @ self.params[:3] + self.params[3]


def sklearn_ransac(case: Any) -> np.ndarray:
    peer = RANSACRegressor(residual_threshold=THRESHOLD_SIGMAS * case.noise, stop_probability=0.999, random_state=0)
    line = peer.fit(case.a.reshape(len(case.a), -1), case.b).estimator_
    return np.append(line.coef_, line.intercept_)


def skimage_circle(case: Any) -> np.ndarray:
    circle = skimage_ransac(case, measure.CircleModel, 3)
    return np.append(circle.center, circle.radius)


def clouds(most: int) -> Rows:
    yield "Model", "Points", "ms", "All threads", "Error", "Peer", "Its ms", "Its error", "Ratio"
    for name, peer, solve in (
        ("linear", "scikit-learn", sklearn_ransac),
        ("plane", "scikit-image", lambda case: skimage_ransac(case, PlaneModel, 3).params),
        ("circle", "scikit-image", skimage_circle),
    ):
        own_ransac(make(name, 100_000, 0.5))
        for rows in filter(most.__ge__, (100, 10_000, 1_000_000, 10_000_000)):
            case = make(name, rows, 0.5)
            (ms, params), (threaded_ms, _) = (timed(partial(own_ransac, case, n), rows / 1e7 + 0.05) for n in (1, None))
            peer_ms, peer_params = timed(partial(solve, case))
            errors = case.error(params), case.error(peer_params)
            yield name, f"{rows:,}", ms, threaded_ms, errors[0], peer, peer_ms, errors[1], f"{peer_ms / ms:.0f}x"


def geometric_round(case: Any, **options: Any) -> Any:
    start = np.append(case.a.mean(axis=0), case.a.std())
    return least_squares(lambda p: np.linalg.norm(case.a - p[:-1], axis=1) - p[-1], start, **options)


def skimage_peers(kind: Any, minimal: int) -> tuple[Any, ...]:
    return lambda c: kind.from_estimate(*c.data), None, lambda c: skimage_ransac(c, kind, minimal)


def huber(case: Any) -> Any:
    return HuberRegressor().fit(case.a.reshape(len(case.a), -1), case.b)


def scipy_curve(case: Any, **options: Any) -> Any:
    return curve_fit(lambda x, *params: decay(x, params), *case.data, case.model.start, **options)


# For least squares, the Huber loss and RANSAC.
WIDTH_PEERS: dict[str, tuple[Any, ...]] = {
    "linear": (lambda c: np.polyfit(*c.data, 1), huber, sklearn_ransac),
    "linear-3": (lambda c: np.linalg.lstsq(np.column_stack([c.a, np.ones(len(c.a))]), c.b), huber, sklearn_ransac),
    "polynomial": (lambda c: np.polyfit(*c.data, 3), None, None),
    "curve": (scipy_curve, partial(scipy_curve, method="trf", loss="huber", f_scale=0.02), None),
    "custom": (None, None, sklearn_ransac),
    "custom-interpreted": (None, None, sklearn_ransac),
    "line": skimage_peers(measure.LineModelND, 2),
    "plane": skimage_peers(PlaneModel, 3),
    "circle": (geometric_round, partial(geometric_round, loss="huber", f_scale=0.005), skimage_circle),
    "sphere": (geometric_round, partial(geometric_round, loss="huber", f_scale=0.005), None),
    "rigid-3d": skimage_peers(transform.EuclideanTransform, 3),
    "similarity-3d": skimage_peers(transform.SimilarityTransform, 3),
    "affine-2d": (
        lambda c: np.linalg.lstsq(np.column_stack([c.a, np.ones(len(c.a))]), c.b),
        None,
        lambda c: cv2.estimateAffine2D(*c.data, ransacReprojThreshold=0.04, confidence=0.999),
    ),
    "homography": (lambda c: cv2.findHomography(*c.data), None, geometry_peers("homography")["OpenCV"]),
    "fundamental": (None, None, geometry_peers("fundamental")["OpenCV"]),
    "relative": (None, None, geometry_peers("relative")["PoseLib"]),
    "absolute": (None, None, geometry_peers("absolute")["PoseLib"]),
}


def width(most: int) -> Rows:
    yield "Model", "Rows", *(f"{each} ms (peer's)" for each in ("fit", "Huber", "ransac")), "No threshold", "Covariance"
    for name, peers in WIDTH_PEERS.items():
        for rows in filter(most.__ge__, (100, 100_000)):
            clean, spoilt = make(name, rows, 0), make(name, rows, 0.3)
            calls = (
                partial(tp.fit, clean.model, *clean.data, threads=1),
                partial(tp.fit, spoilt.model, *spoilt.data, loss="huber", threads=1),
                partial(own_ransac, spoilt),
                partial(tp.ransac, spoilt.model, *spoilt.data, threads=1),
            )
            fresh = [call() for call in calls][-1]
            cells = [f"{timed(call)[0]:.3g}" for call in calls]
            for index, (peer, case) in enumerate(zip(peers, (clean, spoilt, spoilt), strict=True)):
                cells[index] += f" ({timed(partial(peer, case))[0]:.3g})" if peer else ""
            yield name, f"{rows:,}", *cells, timed(partial(getattr, fresh, "covariance"), 1e-9)[0]
    sets = [make("relative", 1000, 0.5, seed).data for seed in range(200)]
    batch = partial(tp.ransac_batch, make("relative", 9, 0).model, sets, threshold=1.2)
    one, many = (timed(partial(batch, threads=threads))[0] for threads in (1, None))
    yield "batch of 200 relative", "1,000", "", "", f"{one:.3g}; {many:.3g} on all threads", "", ""


def startup(_: int) -> Rows:
    def seconds(*arguments: str, **environment: str) -> float:
        command = partial(subprocess.run, [sys.executable, *arguments], check=True, capture_output=True)
        return timed(partial(command, env=os.environ | environment), 1e-9 if environment else 2)[0] / 1e3

    yield "New process", "Seconds"
    with tempfile.TemporaryDirectory() as folder:
        yield "import sklearn.linear_model", seconds("-c", "import sklearn.linear_model")
        for name in "linear", "circle", "homography":
            np.savetxt(table := f"{folder}/{name}.txt", np.column_stack(make(name, 200, 0.3).data))
            command = "-m", "tiepoint", "ransac", name, table
            yield f"tiepoint ransac {name}, empty cache", seconds(*command, NUMBA_CACHE_DIR=f"{folder}/{name}")
            yield f"tiepoint ransac {name}", seconds(*command, NUMBA_CACHE_DIR=f"{folder}/{name}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (race, clouds, width, startup)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", default=list(parts))
    parser.add_argument("--most", type=int, default=10_000_000, metavar="ROWS")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for part in arguments.parts:
            for number, row in enumerate(parts[part](arguments.most)):
                print("|", " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row), "|")
                print("|---" * len(row) + "|\n" if number == 0 else "", end="", flush=True)
            print()
