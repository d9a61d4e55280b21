"""The second pose of a flat object. From afar, a plane looks the same when it is mirrored about the line of sight.

Only perspective tells the two apart, and on a small or distant object that is less than the noise (Schweighofer and
Pinz 2006).
"""

import math

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.estimation.losses import Loss
from tiepoint.estimation.model import Verdict
from tiepoint.estimation.polish import polish
from tiepoint.estimation.posterior import descend
from tiepoint.estimation.problem import Problem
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
_SAMPLED_ROWS = 32
_PLAUSIBLE_THRESHOLDS = 25.0  # a mirrored pose that misses by more will not be refined into a rival
_STEPS, _TOLERANCE = 100, 1e-9
_DISTINCT_RAD = 0.02
_DECISIVE_LOG_ODDS = math.log(200)


def judge_mirrored(problem: Problem, params: Floats, threshold: float) -> Verdict:
    """The better of this pose and its mirror image, with the other if the inliers do not rule it out."""
    rows = np.flatnonzero(problem.distances(params) <= threshold)
    if len(rows) <= problem.compiled.minimal:
        return Verdict(params)
    some, other = problem.subset(rows[:: 1 + len(rows) // _SAMPLED_ROWS].copy()), np.empty_like(params)
    _mirror(params, some.data, problem.split, some.count, other)
    if 2 * np.count_nonzero(some.distances(other) <= _PLAUSIBLE_THRESHOLDS * threshold) < some.count:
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
def _mirror(params: Floats, data: Floats, column: int, count: int, out: Floats) -> None:
    """Reflect the points in their own plane, and then along the line of sight to their centre."""
    centre, scatter = ZERO, (ZERO, ZERO, ZERO)
    for row in range(count):
        centre = add(centre, scaled(point_at(data, column, row), 1 / count))
    for row in range(count):
        offset = subtract(point_at(data, column, row), centre)
        scatter = blend(scatter, 1.0, outer(offset, offset), 1.0)
    centre_in_cam = add(multiply(matrix_of(params), centre), vector_at(params, 9))
    flipped = product(matrix_of(params), _reflection(longest_row(cofactors(scatter))))
    rotation = product(_reflection(normalised(centre_in_cam)), flipped)
    set_matrix(out, rotation)
    set_vector(out, 9, subtract(centre_in_cam, multiply(rotation, centre)))


@jitable
def _reflection(normal: Vector3) -> Matrix3:
    return blend(IDENTITY, 1.0, outer(normal, normal), -2.0)
