"""The epipolar geometry of two uncalibrated views: seven-point solver and Sampson distance.

Both follow Hartley and Zisserman, sections 11.1.2 and 11.4.3. Where one plane holds most matches, a matrix that fits
the plane alone looks like a consensus, so the epipole is sought again among the rest (Chum, Werner and Matas 2005).
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from tiepoint.arrays import Floats, Mask
from tiepoint.estimation.chance import beats_chance
from tiepoint.estimation.compiled import CompiledModel, addresses
from tiepoint.estimation.consensus import Search, search
from tiepoint.estimation.model import NO_CONSTANTS, NO_ORDER, Verdict
from tiepoint.estimation.polish import gains, polish, shed_lone_supports
from tiepoint.estimation.problem import Problem
from tiepoint.estimation.table import ALL_COLUMNS
from tiepoint.geometry.algebra import (
    Matrix3,
    add,
    cofactors,
    cross,
    dot,
    multiply,
    multiply_transposed,
    normalised,
    product,
    scaled,
    transposed,
)
from tiepoint.jit import jitable, kernel
from tiepoint.jit.intrinsics import scratch
from tiepoint.jit.simd import splat, sqrt
from tiepoint.lanes import LANES, lanes, put, put3
from tiepoint.models.homography import Homography
from tiepoint.models.image_matches import EPIPOLAR_SHARPNESS, ImageMatches
from tiepoint.models.small_algebra import (
    blend,
    inner,
    longest_row,
    matrix_in_lane,
    matrix_of,
    null_space,
    put_epipolar_constraints,
    set_matrix,
    singular_blend,
    skew,
)

ONE_HOMOGRAPHY = "One homography explains the matches (a plane, or no parallax), so the epipoles are arbitrary."
_DOMINANT_SHARE, _PLANE_ROWS = 0.5, 256
_PARALLAX_SAMPLE, _MAX_PARALLAX_DRAWS = 2, 2000
_MAX_OUTVOTED = 50  # more inliers off the plane than this outweigh any that agree by chance
_FAR_MEDIANS, _FAR_VOTE = 4.0, 0.25  # beyond this many median parallaxes, an inlier counts for this much
_PLANE_THRESHOLDS = 2.5  # a transfer error has the noise of both images, in two directions


@dataclass(frozen=True)
class Fundamental(ImageMatches):
    """Pixels in two views. `params` is the 3×3 matrix with x2ᵀ F x1 = 0, of rank two and unit norm."""

    inputs = ("pixels1", "pixels2")
    widths = ((2, 2),)
    inner_draws = 48
    scaling = ALL_COLUMNS

    def compile(self, width_a: int, width_b: int) -> CompiledModel:
        return CompiledModel(*addresses(solve, evaluate, step), NO_CONSTANTS, 7, 9, 7, 1, sharpness=EPIPOLAR_SHARPNESS)

    def publish(self, params: Floats, problem: Problem) -> Floats:
        matrix = problem.to_frame(2, 2).T @ params.reshape(3, 3) @ problem.to_frame(0, 2)
        return matrix / math.copysign(np.linalg.norm(matrix), matrix.flat[np.abs(matrix).argmax()])

    def adopt(self, params: Floats, problem: Problem) -> Floats:
        matrix = np.linalg.inv(problem.to_frame(2, 2)).T @ params @ np.linalg.inv(problem.to_frame(0, 2))
        left, sizes, right = np.linalg.svd(matrix)
        return (left[:, :2] * sizes[:2] @ right[:2]).ravel() / math.hypot(*sizes[:2])

    def difference(self, params: Floats, reference: Floats) -> Floats:
        return (params * np.copysign(1, np.vdot(params, reference)) - reference).ravel()

    def spans(self, problem: Problem) -> list[tuple[Floats, int]]:
        return [(points, 2) for points in problem.inputs()]

    def reconsider(self, problem: Problem, params: Floats, options: Search) -> Verdict:
        threshold = options.threshold
        if (found := _dominant_plane(problem, params, options)) is None:
            shed_lone_supports(problem, params, threshold)
            return Verdict(params)
        homography, parallax_px = found
        is_off = ~(parallax_px <= _PLANE_THRESHOLDS * threshold)
        rest = problem.subset(np.flatnonzero(is_off))
        if rest.count <= _PARALLAX_SAMPLE:
            return Verdict(params, ONE_HOMOGRAPHY)
        # With no freedom it is not optimised locally, which the rows off the plane alone would mislead.
        parallax = CompiledModel(*addresses(solve_epipole, evaluate, step), homography, _PARALLAX_SAMPLE, 9, 0, 1)
        other, draws = params.copy(), min(options.max_iterations, _MAX_PARALLAX_DRAWS)
        rest_options = Search(2 * threshold, options.confidence, draws, 0, _PARALLAX_SAMPLE, options.seed)
        search(parallax, rest.data, rest.count, NO_ORDER, False, rest_options, other)
        if (other != params).any():
            polish(problem, other, 2 * threshold)
            polish(problem, other, threshold)
            params = max(params, other, key=lambda each: gains(problem, each, threshold).sum())
        is_near, voters = None, parallax_px[is_off][rest.distances(params) <= threshold]
        if 0 < len(voters) <= _MAX_OUTVOTED:
            is_near = parallax_px <= _FAR_MEDIANS * np.sort(voters)[(len(voters) - 1) // 2]
            params = _unbent_by_far_matches(problem, params, is_near, threshold)
        shed_lone_supports(problem, params, threshold, is_trusted=is_near)
        distances = rest.distances(params)
        is_fixed = np.count_nonzero(distances <= threshold) > _PARALLAX_SAMPLE and beats_chance(
            replace(rest, compiled=parallax), params, distances, threshold, is_given=True
        )
        return Verdict(params, None if is_fixed else ONE_HOMOGRAPHY)


def _unbent_by_far_matches(problem: Problem, params: Floats, is_near: Mask, threshold: float) -> Floats:
    """Refit without the matches of far more parallax than most, and let them back only if they still agree.

    Wrong matches lie far off the plane, where a small move of the epipole gathers enough of them to outvote true ones.
    """
    if is_near[problem.distances(params) <= threshold].all():
        return params
    trial, near = params.copy(), problem.subset(np.flatnonzero(is_near))
    for rows, tolerance in (near, 2 * threshold), (near, threshold), (problem, threshold):
        polish(rows, trial, tolerance)
    votes = np.where(is_near, 1.0, _FAR_VOTE)
    return max(params, trial, key=lambda each: votes @ gains(problem, each, threshold))


def _dominant_plane(problem: Problem, params: Floats, options: Search) -> tuple[Floats, Floats] | None:
    """The homography that explains most of the inliers, if one does, and each row's distance from it."""
    rows = np.flatnonzero(problem.distances(params) <= options.threshold)
    if len(rows) < problem.compiled.minimal:
        return None
    planar, homography, reach = Homography().compile(2, 2), np.full(9, np.nan), _PLANE_THRESHOLDS * options.threshold
    support = problem.subset(rows[:: 1 + len(rows) // _PLANE_ROWS])
    plane_options = Search(reach, 0.99, 100, int(_DOMINANT_SHARE * support.count), planar.minimal, options.seed)
    coplanar, _ = search(planar, support.data, support.count, NO_ORDER, False, plane_options, homography)
    if coplanar < _DOMINANT_SHARE * support.count:
        return None
    return homography, replace(problem, compiled=planar).distances(homography)


@kernel
def solve(constants: Floats, sample: Floats, solutions: Floats) -> int:
    constraints, basis, one = scratch(9, LANES), scratch(9, LANES), splat(1.0, LANES)
    first, second = (lanes(sample, 0, 0), lanes(sample, 1, 0), one), (lanes(sample, 2, 0), lanes(sample, 3, 0), one)
    put_epipolar_constraints(constraints, first, second)
    null_space(constraints, 7, basis)
    count, p, q, roots = singular_blend(matrix_in_lane(basis, 0), matrix_in_lane(basis, 1))
    for index in range(count):
        factor = 1 / math.sqrt(1 + roots[index] ** 2)
        set_matrix(solutions[index], blend(p, factor, q, roots[index] * factor))
    return count


@kernel
def solve_epipole(homography: Floats, sample: Floats, solutions: Floats) -> int:
    """Plane and parallax: a match off the plane moves along a line through the epipole."""
    h = matrix_of(homography)
    first = cross(multiply(h, (sample[0, 0], sample[1, 0], 1.0)), (sample[2, 0], sample[3, 0], 1.0))
    second = cross(multiply(h, (sample[0, 1], sample[1, 1], 1.0)), (sample[2, 1], sample[3, 1], 1.0))
    set_matrix(solutions[0], product(skew(normalised(cross(first, second))), h))
    return 1


@jitable
def _charts(f: Matrix3) -> tuple[Matrix3, Matrix3]:
    """Orthonormal rows u and v, ending in the epipoles, in whose terms F is a 2×2 block with a large first entry."""
    minors = cofactors(f)
    epipole1, epipole2, v = longest_row(minors), longest_row(transposed(minors)), longest_row(f)
    u = normalised(multiply(f, v))
    return (u, cross(epipole2, u), epipole2), (v, cross(epipole1, v), epipole1)


@kernel
def evaluate(
    constants: Floats, params: Floats, data: Floats, start: int, stop: int, out: Floats, with_jacobian: bool
) -> None:
    f, one = matrix_of(params), splat(1.0, LANES)
    u, v = _charts(f) if with_jacobian else (f, f)
    for row in range(start, stop, LANES):
        x1, x2 = (lanes(data, 0, row), lanes(data, 1, row), one), (lanes(data, 2, row), lanes(data, 3, row), one)
        line2, line1 = multiply(f, x1), multiply_transposed(f, x2)
        factor = 1.0 / sqrt(line1[0] * line1[0] + line1[1] * line1[1] + line2[0] * line2[0] + line2[1] * line2[1])
        residual = dot(x2, line2) * factor
        put(out, 0, row - start, residual)
        if with_jacobian:
            # The residual's derivative by F is p x1ᵀ + x2 qᵀ.
            shift = 0.0 - residual * factor
            p = multiply(u, scaled((x2[0] + shift * line2[0], x2[1] + shift * line2[1], one), factor))
            q = multiply(v, scaled((line1[0], line1[1], one - one), shift * factor))
            x1, x2 = multiply(v, x1), multiply(u, x2)
            put(out, 1, row - start, p[0] * x1[1] + x2[0] * q[1])
            put(out, 2, row - start, p[0] * x1[2] + x2[0] * q[2])
            put3(out, 3, 1, row - start, add(scaled(x1, p[1]), scaled(q, x2[1])))
            put(out, 6, row - start, p[2] * x1[0] + x2[2] * q[0])
            put(out, 7, row - start, p[2] * x1[1] + x2[2] * q[1])


@kernel
def step(constants: Floats, params: Floats, delta: Floats, out: Floats) -> None:
    """In the charts' terms the first entry is held, which fixes the scale, and the last keeps the rank at two."""
    u, v = _charts(matrix_of(params))
    m = product(product(u, matrix_of(params)), transposed(v))
    top, middle = add(m[0], (0.0, delta[0], delta[1])), add(m[1], (delta[2], delta[3], delta[4]))
    normal = cross(top, middle)
    moved = top, middle, (delta[5], delta[6], -(delta[5] * normal[0] + delta[6] * normal[1]) / normal[2])
    f = product(product(transposed(u), moved), v)
    set_matrix(out, blend(f, 1 / math.sqrt(inner(f, f)), f, 0.0))
