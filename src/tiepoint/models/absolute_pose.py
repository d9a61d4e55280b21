"""The pose of a calibrated camera among known points.

The engine's residual is the reprojection error with the lens linearised at the observed pixel: exact for a pinhole,
and right to first order for any lens. The minimal solver intersects two conics in the three depths through a
degenerate member of their pencil (Persson and Nordberg 2018).
"""

import math
from dataclasses import dataclass

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.estimation.compiled import CompiledModel, addresses
from tiepoint.estimation.consensus import Search
from tiepoint.estimation.model import Verdict
from tiepoint.estimation.problem import Problem
from tiepoint.estimation.table import CENTRE, SCALE, SECOND_INPUT_ONLY
from tiepoint.geometry.algebra import (
    Matrix3,
    add,
    cofactors,
    cross,
    dot,
    multiply,
    normalised,
    scaled,
    subtract,
    transposed,
)
from tiepoint.geometry.camera import Camera
from tiepoint.geometry.lens import K1, PERSPECTIVE, PROJECTION
from tiepoint.geometry.rotation import nearest_rotation
from tiepoint.jit import jitable, kernel
from tiepoint.jit.simd import where
from tiepoint.lanes import LANES, lanes3, put, put3
from tiepoint.models.calibrated import PoseModel, check_cameras, pose_matrix, ray_table
from tiepoint.models.mirrored_pose import judge_mirrored
from tiepoint.models.small_algebra import (
    blend,
    longest_row,
    matrix_of,
    perpendiculars,
    point_at,
    rotation_between,
    set_matrix,
    set_vector,
    singular_blend,
    skew,
    triad,
    turned,
    vector_at,
)

RAY, POINT = 0, 9  # where these start among the table's columns


@dataclass(frozen=True)
class AbsolutePose(PoseModel):
    """Pixels in a calibrated camera, and their 3D points. `params` is the 3×4 `cam_from_world`."""

    camera: Camera

    inputs = ("pixels", "points")
    widths = ((2, 3),)
    scaling = SECOND_INPUT_ONLY
    predicts_from = 1

    def __post_init__(self) -> None:
        check_cameras(self.camera)

    def compile(self, width_a: int, width_b: int) -> CompiledModel:
        is_wide = np.array([self.camera.lens[PROJECTION] != PERSPECTIVE], float)
        return CompiledModel(*addresses(solve, evaluate, step), is_wide, 3, 12, 6, 2)

    def columns(self, a: Floats, b: Floats) -> tuple[Floats, Floats]:
        return ray_table(self.camera, a, by_pixel=False), b

    def publish(self, params: Floats, problem: Problem) -> Floats:
        pose = pose_matrix(params)
        pose[:, 3] = params[9:] * problem.frame[SCALE, POINT] - pose[:, :3] @ problem.frame[CENTRE, POINT:]
        return pose

    def adopt(self, params: Floats, problem: Problem) -> Floats:
        translation = params[:, 3] + params[:, :3] @ problem.frame[CENTRE, POINT:]
        return np.append(nearest_rotation(params[:, :3]), translation / problem.frame[SCALE, POINT])

    def spans(self, problem: Problem) -> list[tuple[Floats, int]]:
        rays, points = problem.inputs()
        return [(rays[:, :3], 1), (points, 2)]

    def spread(self, problem: Problem) -> float:
        return self.camera.focal_length * problem.spread_of(slice(RAY, RAY + 2))

    def reconsider(self, problem: Problem, params: Floats, options: Search) -> Verdict:
        return judge_mirrored(problem, params, options.threshold)

    def residuals(self, problem: Problem, params: Floats) -> Floats:
        linearised = problem.residuals(params)
        if not self.camera.lens[K1:].any():
            return linearised
        rays, points = problem.inputs()
        in_cam, pixels = points @ params[:9].reshape(3, 3).T + params[9:], self.camera.project(rays[:, :3])
        exact = self.camera.distances(in_cam, pixels) * problem.data[-1, : problem.count]
        return np.where(np.isfinite(linearised), exact, np.inf)

    def predict(self, params: Floats, problem: Problem, a: Floats) -> Floats:
        pose = self.publish(params, problem)
        return self.camera.project(a @ pose[:, :3].T + pose[:, 3])


@kernel
def solve(constants: Floats, sample: Floats, solutions: Floats) -> int:
    rays = (
        normalised(point_at(sample, RAY, 0)),
        normalised(point_at(sample, RAY, 1)),
        normalised(point_at(sample, RAY, 2)),
    )
    origin = point_at(sample, POINT, 0)
    side01, side02 = subtract(point_at(sample, POINT, 1), origin), subtract(point_at(sample, POINT, 2), origin)
    side12, in_world = subtract(side02, side01), triad(side01, side02)
    # The law of cosines makes each squared side a quadratic form in the depths.
    c01, c02, c12 = -dot(rays[0], rays[1]), -dot(rays[0], rays[2]), -dot(rays[1], rays[2])
    form01 = (1.0, c01, 0.0), (c01, 1.0, 0.0), (0.0, 0.0, 0.0)
    form02 = (1.0, 0.0, c02), (0.0, 0.0, 0.0), (c02, 0.0, 1.0)
    form12 = (0.0, 0.0, 0.0), (0.0, 1.0, c12), (0.0, c12, 1.0)
    squared12 = dot(side12, side12)
    _, p, q, roots = singular_blend(
        blend(form01, squared12, form12, -dot(side01, side01)), blend(form02, squared12, form12, -dot(side02, side02))
    )
    conic, count = q if abs(roots[0]) < 1 else p, 0
    for line in _split_into_lines(blend(p, 1.0, q, roots[0])):
        u, v = perpendiculars(line)
        uu, uv, vv = dot(u, multiply(conic, u)), dot(u, multiply(conic, v)), dot(v, multiply(conic, v))
        discriminant = uv * uv - uu * vv
        if not discriminant > -1e-12 * (uu * uu + vv * vv):
            continue
        root = -uv - math.copysign(math.sqrt(abs(discriminant)), uv)
        for depths in (add(scaled(u, root), scaled(v, uu)), add(scaled(u, vv), scaled(v, root))):
            factor = math.copysign(math.sqrt(squared12 / dot(depths, multiply(form12, depths))), depths[0])
            if depths[1] * factor > 0 and depths[2] * factor > 0:
                first = scaled(rays[0], depths[0] * factor)
                second, third = scaled(rays[1], depths[1] * factor), scaled(rays[2], depths[2] * factor)
                rotation = rotation_between(in_world, triad(subtract(second, first), subtract(third, first)))
                set_matrix(solutions[count], rotation)
                set_vector(solutions[count], 9, subtract(first, multiply(rotation, origin)))
                count += math.isfinite(rotation[0][0])
    return count


@jitable
def _split_into_lines(conic: Matrix3) -> Matrix3:
    """The two lines of a degenerate conic; NaN if they are complex (Richter-Gebert 2011, section 11.1)."""
    minors = cofactors(conic)
    crossing = scaled(longest_row(minors), math.sqrt(-minors[0][0] - minors[1][1] - minors[2][2]))
    outer = blend(conic, 1.0, skew(crossing), 1.0)
    return longest_row(outer), longest_row(transposed(outer))


@kernel
def evaluate(
    constants: Floats, params: Floats, data: Floats, start: int, stop: int, out: Floats, with_jacobian: bool
) -> None:
    rotation, translation, is_wide = matrix_of(params), vector_at(params, 9), constants[0]
    for row in range(start, stop, LANES):
        rotated, ray = multiply(rotation, lanes3(data, POINT, row)), lanes3(data, RAY, row)
        point_in_cam, axis = add(rotated, translation), (ray[0] * is_wide, ray[1] * is_wide, ray[2])
        inverse_depth = 1.0 / dot(axis, point_in_cam)
        for component in range(2):
            gradient = lanes3(data, RAY + 3 + 3 * component, row)
            residual = dot(gradient, point_in_cam) * inverse_depth
            if with_jacobian:
                by_point = scaled(subtract(gradient, scaled(axis, residual)), inverse_depth)
                put3(out, 2 + component, 2, row - start, cross(rotated, by_point))
                put3(out, 8 + component, 2, row - start, by_point)
            else:
                residual = where(inverse_depth > 0.0, residual, math.inf)
            put(out, component, row - start, residual)


@kernel
def step(constants: Floats, params: Floats, delta: Floats, out: Floats) -> None:
    set_matrix(out, turned(params, delta))
    set_vector(out, 9, add(vector_at(params, 9), vector_at(delta, 3)))
