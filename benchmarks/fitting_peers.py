"""Fitting problems with known answers, and how users of other libraries solve each."""

from collections.abc import Callable
from functools import partial
from typing import Any

import cv2
import numpy as np
import poselib
from from_tests import CASES, PINHOLE, decay, largest_positive
from scipy.optimize import curve_fit, least_squares
from skimage import measure, transform
from sklearn.linear_model import HuberRegressor, RANSACRegressor

import tiepoint as tp

CAMERA = {"model": PINHOLE.model, "width": PINHOLE.width, "height": PINHOLE.height, "params": list(PINHOLE.params)}
THRESHOLD_SIGMAS = 4
THRESHOLD_PX = THRESHOLD_SIGMAS * 0.3
QUICK = {"min_iterations": 10, "dyn_num_trials_mult": 1.0, "success_prob": 0.999}
QUICK |= {"max_epipolar_error": THRESHOLD_PX, "max_reproj_error": THRESHOLD_PX}
Peer = tuple[str, Callable[[Any], Any]]


def make(name: str, rows: int, outliers: float, seed: int = 0) -> Any:
    rng = np.random.default_rng(seed)
    case, order = CASES[name](rng, rows).spoilt(rng, outliers), rng.permutation(rows)
    return case._replace(a=case.a[order], b=None if case.b is None else case.b[order])


def own_ransac(case: Any, threads: int | None = 1) -> tp.Fit:
    return tp.ransac(case.model, *case.data, threshold=THRESHOLD_SIGMAS * case.noise, threads=threads)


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


def skimage_ransac(kind: Any, minimal: int, case: Any) -> Any:
    data, threshold = case.a if case.b is None else case.data, THRESHOLD_SIGMAS * case.noise
    return measure.ransac(data, kind, minimal, threshold, max_trials=10_000, stop_probability=0.999, rng=0)[0]


def skimage_circle(case: Any) -> np.ndarray:
    circle = skimage_ransac(measure.CircleModel, 3, case)
    return np.append(circle.center, circle.radius)


def skimage_peers(kind: Any, minimal: int) -> dict[str, Peer]:
    return {
        "fit": ("scikit-image", lambda case: kind.from_estimate(*case.data).residuals(*case.data)),
        "ransac": ("scikit-image", partial(skimage_ransac, kind, minimal)),
    }


def sklearn_ransac(case: Any) -> np.ndarray:
    peer = RANSACRegressor(residual_threshold=THRESHOLD_SIGMAS * case.noise, stop_probability=0.999, random_state=0)
    line = peer.fit(case.a.reshape(len(case.a), -1), case.b).estimator_
    return np.append(line.coef_, line.intercept_)


def lstsq(case: Any) -> np.ndarray:
    design = np.column_stack([case.a, np.ones(len(case.a))])
    return case.b - design @ np.linalg.lstsq(design, case.b)[0]


def polyfit(degree: int, case: Any) -> np.ndarray:
    return case.b - np.polyval(np.polyfit(*case.data, degree), case.a)


def scipy_peers(solve: Callable[..., Any]) -> dict[str, Peer]:
    return {"fit": ("SciPy", solve), "Huber": ("SciPy", lambda c: solve(c, loss="huber", f_scale=2 * c.noise))}


def scipy_round(case: Any, **options: Any) -> Any:
    start = np.append(case.a.mean(axis=0), case.a.std(axis=0).mean())
    return least_squares(lambda p: np.linalg.norm(case.a - p[:-1], axis=1) - p[-1], start, **options)


def scipy_curve(case: Any, **options: Any) -> Any:
    method = "trf" if options else "lm"
    return curve_fit(lambda x, *p: decay(x, p), *case.data, case.model.start, method=method, **options)


def poselib_peer(estimate: Callable[..., Any], *cameras: dict[str, Any]) -> Peer:
    return "PoseLib", lambda case: getattr(found := estimate(*case.data, *cameras, QUICK)[0], "Rt", found)


def opencv_affine(estimate: Callable[..., Any]) -> Peer:
    return "OpenCV", lambda c: estimate(*c.data, ransacReprojThreshold=THRESHOLD_SIGMAS * c.noise, confidence=0.999)


GEOMETRY_PEERS: dict[str, list[Peer]] = {
    "relative": [poselib_peer(poselib.estimate_relative_pose, CAMERA, CAMERA)],
    "absolute": [poselib_peer(poselib.estimate_absolute_pose, CAMERA)],
    "fundamental": [
        ("OpenCV", lambda c: cv2.findFundamentalMat(*c.data, cv2.USAC_MAGSAC, THRESHOLD_PX, 0.999, 10_000)[0]),
        poselib_peer(poselib.estimate_fundamental),
    ],
    "homography": [
        ("OpenCV", lambda c: cv2.findHomography(*c.data, cv2.USAC_MAGSAC, THRESHOLD_PX, None, 10_000, 0.999)[0]),
        poselib_peer(poselib.estimate_homography),
    ],
}
_REGRESSION: dict[str, Peer] = {
    "Huber": ("scikit-learn", lambda case: HuberRegressor().fit(case.a.reshape(len(case.a), -1), case.b)),
    "ransac": ("scikit-learn", sklearn_ransac),
}
# For each model and method, the fastest peer that minimises the same cost. It gives residuals too, as `fit` does.
PEERS: dict[str, dict[str, Peer]] = {
    "linear": {"fit": ("NumPy", lstsq), **_REGRESSION},
    "linear-3": {"fit": ("NumPy", lstsq), **_REGRESSION},
    "polynomial": {"fit": ("NumPy", partial(polyfit, 3))},
    "curve": scipy_peers(scipy_curve),
    "custom": _REGRESSION,
    "custom-interpreted": _REGRESSION,
    "line": skimage_peers(measure.LineModelND, 2),
    "plane": skimage_peers(PlaneModel, 3),
    "circle": scipy_peers(scipy_round) | {"ransac": ("scikit-image", skimage_circle)},
    "sphere": scipy_peers(scipy_round),
    "rigid-3d": skimage_peers(transform.EuclideanTransform, 3),
    "similarity-2d": skimage_peers(transform.SimilarityTransform, 2)
    | {"ransac": opencv_affine(cv2.estimateAffinePartial2D)},
    "similarity-3d": skimage_peers(transform.SimilarityTransform, 3),
    "affine-2d": {"fit": ("NumPy", lstsq), "ransac": opencv_affine(cv2.estimateAffine2D)},
    **{name: {"ransac": peers[0]} for name, peers in GEOMETRY_PEERS.items()},
}
PEERS["homography"]["fit"] = "OpenCV", lambda case: cv2.findHomography(*case.data)
