"""The motion between two calibrated cameras.

The residual is Sampson's distance in pixels, taken through the lens's derivatives so that it holds for any camera
(Terekhov and Larsson 2023). A match that would lie behind the cameras is infinitely far off.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.estimation.compiled import CompiledModel, addresses
from tiepoint.estimation.consensus import Search
from tiepoint.estimation.model import Verdict
from tiepoint.estimation.polish import gains, polish, shed_lone_supports
from tiepoint.estimation.problem import Problem
from tiepoint.geometry.algebra import (
    add,
    cross,
    dot,
    multiply,
    multiply_transposed,
    normalised,
    scaled,
)
from tiepoint.geometry.camera import Camera
from tiepoint.geometry.rotation import nearest_rotation
from tiepoint.jit import kernel
from tiepoint.jit.simd import sqrt, where
from tiepoint.lanes import LANES, lanes3, put, put3
from tiepoint.models.calibrated import PoseModel, check_cameras, pose_matrix, ray_table
from tiepoint.models.degenerate_motion import fit_plane, fit_turn, other_pose_of_plane
from tiepoint.models.five_point import MAX_DIVERGENCE_RAD, RAY1, RAY2, solve
from tiepoint.models.image_matches import EPIPOLAR_SHARPNESS
from tiepoint.models.small_algebra import matrix_of, perpendiculars, set_matrix, set_vector, turned, vector_at

NO_PARALLAX = "The cameras share one centre as far as the matches show, so the direction of translation is arbitrary."
ONE_PLANE = "The matches lie on one plane, and two poses put it in front of both cameras."
_PLANAR_SHARE = 0.7  # a plane that holds this share of the inliers may have misled the search
_DISTANT_SHARE = 0.95  # with this share at infinity, the rest may be wrong matches
_PARALLAX_THRESHOLDS = 2.0  # parallax below this many thresholds may be noise
_DISTINCT_RAD = 0.02
_JUDGED_ROWS = 512
_DECISIVE_SIGMAS = 2.5
_LENIENT = np.array([MAX_DIVERGENCE_RAD])  # the one constant: how far rays may diverge


@dataclass(frozen=True)
class RelativePose(PoseModel):
    """Pixels in two calibrated cameras. `params` is the 3×4 `cam2_from_cam1`, with a translation of unit length."""

    camera1: Camera
    camera2: Camera

    inputs = ("pixels1", "pixels2")
    widths = ((2, 2),)
    inner_draws = 48

    def __post_init__(self) -> None:
        check_cameras(self.camera1, self.camera2)

    def compile(self, width_a: int, width_b: int) -> CompiledModel:
        return CompiledModel(*addresses(solve, evaluate, step), _LENIENT, 5, 12, 5, 1, sharpness=EPIPOLAR_SHARPNESS)

    def columns(self, a: Floats, b: Floats) -> tuple[Floats, Floats]:
        return ray_table(self.camera1, a, by_pixel=True), ray_table(self.camera2, b, by_pixel=True)

    def publish(self, params: Floats, problem: Problem) -> Floats:
        return pose_matrix(params)

    def adopt(self, params: Floats, problem: Problem) -> Floats:
        length = np.linalg.norm(params[:, 3])
        return np.append(nearest_rotation(params[:, :3]), params[:, 3] / length if length else (1.0, 0.0, 0.0))

    def spans(self, problem: Problem) -> list[tuple[Floats, int]]:
        return [(rays[:, :3], 2) for rays in problem.inputs()]

    def spread(self, problem: Problem) -> float:
        return self.camera2.focal_length * problem.spread_of(slice(RAY2, RAY2 + 2))

    def reconsider(self, problem: Problem, params: Floats, options: Search) -> Verdict:
        """A plane is explained by two poses (Longuet-Higgins 1986); only points behind the cameras tell them apart."""
        shed_lone_supports(problem, params, options.threshold)
        inliers = np.flatnonzero(problem.distances(params) <= options.threshold)
        some, at_infinity = inliers[:: 1 + len(inliers) // _JUDGED_ROWS].copy(), params.copy()
        tolerance_rad = _PARALLAX_THRESHOLDS * options.threshold / problem.unit / self.camera2.focal_length
        plane, planar_share = fit_plane(params, problem.data, some, tolerance_rad)
        if planar_share < _PLANAR_SHARE:
            return Verdict(params)
        if fit_turn(at_infinity, problem.data, some, tolerance_rad) >= _DISTANT_SHARE:
            kept = np.count_nonzero(problem.distances(at_infinity) <= options.threshold)
            return Verdict(at_infinity if kept >= _DISTANT_SHARE * len(inliers) else params, NO_PARALLAX)
        other = other_pose_of_plane(params, plane, problem.data[RAY1 : RAY1 + 3, some].sum(axis=1).tolist())
        if other is None:
            return Verdict(params)
        polish(problem, other, options.threshold)
        if np.abs(other - params).max() < _DISTINCT_RAD:
            return Verdict(params)
        strict = replace(problem, compiled=problem.compiled._replace(constants=np.array([tolerance_rad / 2])))
        lead = gains(strict, params, options.threshold) - gains(strict, other, options.threshold)
        best, second = (params, other) if lead.sum() >= 0 else (other, params)
        is_decided = abs(lead.sum()) > _DECISIVE_SIGMAS * math.sqrt(lead @ lead) + 1e-6
        return Verdict(best) if is_decided else Verdict(best, ONE_PLANE, (second,))


@kernel
def evaluate(
    constants: Floats, params: Floats, data: Floats, start: int, stop: int, out: Floats, with_jacobian: bool
) -> None:
    rotation, t = matrix_of(params), vector_at(params, 9)
    sideways, upward = perpendiculars(t)
    for row in range(start, stop, LANES):
        ray1, ray2 = multiply(rotation, lanes3(data, RAY1, row)), lanes3(data, RAY2, row)
        by_x1, by_y1 = lanes3(data, RAY1 + 3, row), lanes3(data, RAY1 + 6, row)
        by_x2, by_y2 = lanes3(data, RAY2 + 3, row), lanes3(data, RAY2 + 6, row)
        line2, lever = cross(t, ray1), cross(ray2, t)
        line1 = multiply_transposed(rotation, lever)
        x1, y1, x2, y2 = dot(by_x1, line1), dot(by_y1, line1), dot(by_x2, line2), dot(by_y2, line2)
        factor = 1.0 / sqrt(x1 * x1 + y1 * y1 + x2 * x2 + y2 * y2 + 1e-300)
        residual = dot(ray2, line2) * factor
        if with_jacobian:
            # The residual's derivative by E is p ray1ᵀ + ray2 qᵀ.
            shift = 0.0 - residual * factor
            p = scaled(add(ray2, add(scaled(by_x2, x2 * shift), scaled(by_y2, y2 * shift))), factor)
            q = multiply(rotation, scaled(add(scaled(by_x1, x1), scaled(by_y1, y1)), shift * factor))
            by_translation = add(cross(ray1, p), cross(q, ray2))
            put3(out, 1, 1, row - start, add(cross(ray1, cross(p, t)), cross(q, lever)))
            put(out, 4, row - start, dot(sideways, by_translation))
            put(out, 5, row - start, dot(upward, by_translation))
        else:
            normal, cosine = cross(ray1, ray2), dot(ray1, ray2)
            diverge = (dot(normal, normal) > constants[0] ** 2 * cosine * cosine) | (cosine < 0.0)
            behind = diverge & ((dot(normal, lever) < 0.0) | (dot(normal, line2) > 0.0))
            residual = where(behind, math.inf, residual)
        put(out, 0, row - start, residual)


@kernel
def step(constants: Floats, params: Floats, delta: Floats, out: Floats) -> None:
    t = vector_at(params, 9)
    sideways, upward = perpendiculars(t)
    set_matrix(out, turned(params, delta))
    set_vector(out, 9, normalised(add(t, add(scaled(sideways, delta[3]), scaled(upward, delta[4])))))
