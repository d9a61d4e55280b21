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
    inverse,
    multiply,
    multiply_transposed,
    normalised,
    scaled,
    subtract,
)
from tiepoint.geometry.camera import Camera
from tiepoint.geometry.rotation import nearest_rotation
from tiepoint.jit import kernel
from tiepoint.lanes import LANES, lanes3, put, put3
from tiepoint.models.calibrated import PoseModel, check_cameras, pose_matrix, ray_table
from tiepoint.models.five_point import MAX_DIVERGENCE_RAD, RAY1, RAY2, solve
from tiepoint.models.image_matches import EPIPOLAR_SHARPNESS
from tiepoint.models.small_algebra import matrix_of, perpendiculars, point_at, set_matrix, set_vector, turned, vector_at
from tiepoint.simd import sqrt, where

NO_PARALLAX = "The cameras share one centre as far as the matches show, so the direction of translation is arbitrary."
ONE_PLANE = "The matches lie on one plane, and two poses put it in front of both cameras."
_PLANAR_SHARE = 0.7  # a plane that holds this share of the inliers may have misled the search
_DISTANT_SHARE = 0.95  # with this share at infinity, the rest may be wrong matches
_PARALLAX_THRESHOLDS = 2.0  # parallax below this many thresholds may be noise
_DISTINCT_RAD = 0.02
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
        distances, plane = problem.distances(params), np.zeros(3)
        tolerance_rad = _PARALLAX_THRESHOLDS * options.threshold / problem.unit / self.camera2.focal_length
        if not _fit_plane(params, problem.data, distances, options.threshold, tolerance_rad, plane) >= _PLANAR_SHARE:
            return Verdict(params)
        rays1, rays2 = (rays[distances <= options.threshold, :3] for rays in problem.inputs())
        rays1, rays2 = (rays / np.linalg.norm(rays, axis=1, keepdims=True) for rays in (rays1, rays2))
        rotation = _rotation_of_distant(params[:9].reshape(3, 3), rays1, rays2, tolerance_rad)
        if rotation is not None:
            at_infinity = np.append(rotation, params[9:])
            kept = np.count_nonzero(problem.distances(at_infinity) <= options.threshold)
            return Verdict(at_infinity if kept >= _DISTANT_SHARE * len(rays1) else params, NO_PARALLAX)
        other = _other_pose_of_plane(params, plane, rays1.sum(axis=0))
        if not np.isfinite(other).all():
            return Verdict(params)
        polish(problem, other, options.threshold)
        if np.abs(other - params).max() < _DISTINCT_RAD:
            return Verdict(params)
        strict = replace(problem, compiled=problem.compiled._replace(constants=np.array([tolerance_rad / 2])))
        lead = gains(strict, params, options.threshold) - gains(strict, other, options.threshold)
        best, second = (params, other) if lead.sum() >= 0 else (other, params)
        is_decided = abs(lead.sum()) > _DECISIVE_SIGMAS * math.sqrt(lead @ lead) + 1e-6
        return Verdict(best) if is_decided else Verdict(best, ONE_PLANE, (second,))


def _rotation_of_distant(rotation: Floats, rays1: Floats, rays2: Floats, tolerance_rad: float) -> Floats | None:
    """The rotation that alone explains nearly all the matches, if there is one."""
    for _ in range(4):
        misses = np.linalg.norm(rays1 @ rotation.T - rays2, axis=1) / tolerance_rad
        rotation = nearest_rotation(rays2.T / (1 + misses**2) @ rays1)
    return rotation if np.mean(misses < 1) >= _DISTANT_SHARE else None


def _other_pose_of_plane(params: Floats, plane: Floats, view: Floats) -> Floats:
    """The second way to write the homography R + t planeᵀ, with its plane ahead along the ray `view`."""
    rotation, direction = params[:9].reshape(3, 3), params[9:]
    homography = rotation + np.outer(direction, plane)
    # The homography keeps lengths within two planes through the origin; either may be parallel to the scene's.
    normal = 2 * rotation.T @ direction + plane
    first, second = (np.array(each) for each in perpendiculars(normal / np.linalg.norm(normal)))
    images = homography @ first, homography @ second
    other = np.column_stack([*images, np.cross(*images)]) @ np.array([first, second, np.cross(first, second)])
    translation = (homography - other) @ normal * np.sign(normal @ view)
    return np.append(other, translation / (np.linalg.norm(translation) or np.nan))


@kernel
def _fit_plane(
    params: Floats, data: Floats, distances: Floats, threshold: float, tolerance_rad: float, plane: Floats
) -> float:
    """Fit inverse depth = plane · ray to the inliers. Return the share of them on that plane."""
    rotation, direction, zero = matrix_of(params), vector_at(params, 9), (0.0, 0.0, 0.0)
    inliers = coplanar = 0.0
    for attempt in range(5):
        xx = xy = xz = right = zero
        inliers = coplanar = 0.0
        for row in range(0, len(distances), 1 + len(distances) // 512):
            if distances[row] <= threshold:
                ray, ray2 = normalised(point_at(data, RAY1, row)), normalised(point_at(data, RAY2, row))
                parallax, lever = cross(multiply(rotation, ray), ray2), cross(ray2, direction)
                miss = subtract(parallax, scaled(lever, dot(vector_at(plane, 0), ray)))
                ratio = dot(miss, miss) / tolerance_rad**2
                inliers, coplanar = inliers + 1, coplanar + (ratio < 1)
                weighted = scaled(ray, 1 / (1 + ratio) if attempt else 1.0)
                right = add(right, scaled(weighted, dot(lever, parallax)))
                weighted = scaled(weighted, dot(lever, lever))
                xx, xy = add(xx, scaled(weighted, ray[0])), add(xy, scaled(weighted, ray[1]))
                xz = add(xz, scaled(weighted, ray[2]))
        set_vector(plane, 0, multiply(inverse((xx, xy, xz)), right))
    return coplanar / inliers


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
