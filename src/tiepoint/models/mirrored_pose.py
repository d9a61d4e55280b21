"""The second pose of a flat object. From afar, a plane looks the same when it is mirrored about the line of sight.

Only perspective tells the two apart, and on a small or distant object that is less than the noise (Schweighofer and
Pinz 2006).
"""

import math

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.estimation.compiled import CompiledModel
from tiepoint.estimation.losses import Loss
from tiepoint.estimation.model import Verdict
from tiepoint.estimation.polish import polish
from tiepoint.estimation.posterior import descend
from tiepoint.estimation.problem import Problem
from tiepoint.estimation.table import FIRST_ROW, measure
from tiepoint.geometry.algebra import (
    Matrix3,
    Vector3,
    add,
    cofactors,
    multiply,
    normalised,
    product,
    scaled,
    subtract,
)
from tiepoint.jit import jitable, kernel
from tiepoint.lanes import whole_vectors
from tiepoint.models.small_algebra import (
    IDENTITY,
    ZERO,
    blend,
    longest_row,
    matrix_of,
    outer,
    point_at,
    set_matrix,
    set_vector,
    vector_at,
)

TWO_POSES = "The points are nearly flat and show little perspective, so a second pose, tilted the other way, fits too."
_FIRST_LOOK_ROWS = 256
# A mirrored pose that misses by more thresholds will not be refined into a rival. Few rows bend more easily.
_PLAUSIBLE_THRESHOLDS, _PLAUSIBLE_THRESHOLDS_IN_ALL = 3.0, 100.0
_STEPS, _TOLERANCE = 100, 1e-9
_DISTINCT_RAD = 0.02
_DECISIVE_LOG_ODDS = math.log(200)


def judge_mirrored(problem: Problem, params: Floats, threshold: float) -> Verdict:
    """The better of this pose and its mirror image, with the other if the inliers do not rule it out."""
    other = np.empty_like(params)
    for count in sorted({min(problem.count, _FIRST_LOOK_ROWS), problem.count}):  # a few rows settle most cases
        if not _mirror(problem.compiled, params, problem.data, problem.split, count, threshold, other):
            return Verdict(params)
    if len(rows := np.flatnonzero(problem.distances(params) <= threshold)) <= problem.compiled.minimal:
        return Verdict(params)
    inliers, own = problem.subset(rows), params.copy()
    costs = [descend(inliers, each, Loss(), _STEPS, _TOLERANCE).summary.final_cost for each in (own, other)]
    if np.abs(own - other)[:9].max() < _DISTINCT_RAD or not np.isfinite(inliers.distances(other)).all():
        return Verdict(params)
    low, high = sorted(max(cost, problem.resolution**2) for cost in costs)
    # The noise is integrated out unless it is known, since a few points show it poorly.
    log_odds = high - low if problem.sigma is not None else (len(rows) - 3) * math.log(high / low)
    if costs[1] < costs[0]:
        polish(problem, other, threshold)
        params, other = other, own
    return Verdict(params) if log_odds > _DECISIVE_LOG_ODDS else Verdict(params, TWO_POSES, (other,))


@kernel
def _mirror(
    model: CompiledModel, params: Floats, data: Floats, column: int, count: int, threshold: float, out: Floats
) -> bool:
    """Reflect the inliers in their own plane, and then along the line of sight to their centre.

    Return False if the first `count` rows rule that pose out.
    """
    own, mirrored = np.empty(whole_vectors(count)), np.empty(whole_vectors(count))
    measure(model, params, data, FIRST_ROW, count, own)
    inliers, centre, scatter = 0, ZERO, (ZERO, ZERO, ZERO)
    for row in range(count):
        if own[row] <= threshold:
            point = point_at(data, column, row)
            inliers, centre, scatter = inliers + 1, add(centre, point), blend(scatter, 1.0, outer(point, point), 1.0)
    centre = scaled(centre, 1 / inliers)
    scatter = blend(scatter, 1.0, outer(centre, centre), -1.0 * inliers)
    centre_in_cam = add(multiply(matrix_of(params), centre), vector_at(params, 9))
    flipped = product(matrix_of(params), _reflection(longest_row(cofactors(scatter))))
    rotation = product(_reflection(normalised(centre_in_cam)), flipped)
    set_matrix(out, rotation)
    set_vector(out, 9, subtract(centre_in_cam, multiply(rotation, centre)))
    measure(model, out, data, FIRST_ROW, count, mirrored)
    reach, misses = threshold * max(_PLAUSIBLE_THRESHOLDS, _PLAUSIBLE_THRESHOLDS_IN_ALL / inliers), 0
    for row in range(count):
        misses += own[row] <= threshold and mirrored[row] > reach
    return 2 * misses <= inliers


@jitable
def _reflection(normal: Vector3) -> Matrix3:
    return blend(IDENTITY, 1.0, outer(normal, normal), -2.0)
