"""The points' own normal equations, and moving points to suit given cameras.

Solving for the points anew after each step of the cameras (embedded point iterations: Jeong, Nistér, Steedly, Szeliski
and Kweon 2010) takes the place of back-substitution. It stores no Jacobian and saves outer iterations.
"""

from typing import NamedTuple

from tiepoint.arrays import Floats
from tiepoint.bundle.batches import Batches
from tiepoint.bundle.projection import ROW_SIZE, poses_of_row, project_row, row_results
from tiepoint.bundle.weighting import weigh
from tiepoint.estimation.losses import Loss
from tiepoint.geometry.algebra import Matrix3, Vector3, add, dot, multiply, multiply_transposed, scaled, subtract
from tiepoint.jit import inlined, jitable, kernel
from tiepoint.jit.intrinsics import borrowed
from tiepoint.jit.simd import Vector, mask_bits, maximum, sqrt, store, total, where
from tiepoint.lanes import LANES, aligned_zeros, store_all, vector, vectors3, zero

MAX_RECESSION = 0.75  # the share of its inverse depth that a point may lose in one step
MIN_PARALLAX_RAD = 1e-6  # no pixel tells a point with less from one at infinity, and it could never come back
MIN_CARRY = 0.03  # as a share of the depth
MAX_SHORTENINGS = 3


class Points(NamedTuple):
    """The state of the points, laid out as their batches are."""

    positions: Floats  # batches×3×lanes
    squared: Floats  # rows×lanes, flat: the squared residuals
    movable: Floats  # batches×lanes: 1 or 0
    pull: Floats  # batches×6×lanes, or empty: the priors' target and their weight along each axis


class Damping(NamedTuple):
    share: float  # of the trace of a point's normal matrix
    bounds_depth: bool  # off for covariances, in which a distant point's depth must stay free


class Scratch(NamedTuple):
    """Room for one batch."""

    rows: Floats
    weights: Floats


def make_scratch(longest_track: int) -> Scratch:
    return Scratch(aligned_zeros(longest_track * ROW_SIZE), aligned_zeros(longest_track * LANES))


@jitable
def solve_points(
    points: Points, batch: int, position: Vector3, from_centre: Vector3, scratch: Scratch, rows: int, damping: Damping
) -> tuple[Matrix3, Vector3, Vector]:
    """For the projected rows: L⁻¹, where LLᵀ is each point's damped normal matrix, its step and what that gains.

    A point that would leap towards or past infinity is stopped at a bound, and L⁻¹ then leaves out its depth.
    """
    first = second = third = descent = zero(), zero(), zero()
    for row in range(rows):
        residual_x, residual_y, x_by_point, y_by_point = row_results(scratch.rows, row * ROW_SIZE)
        weight = vector(scratch.weights, row * LANES)
        x, y = scaled(x_by_point, weight), scaled(y_by_point, weight)
        descent = add(descent, add(scaled(x, residual_x), scaled(y, residual_y)))
        first = add(first, add(scaled(x_by_point, x[0]), scaled(y_by_point, y[0])))
        second = add(second, add(scaled(x_by_point, x[1]), scaled(y_by_point, y[1])))
        third = add(third, add(scaled(x_by_point, x[2]), scaled(y_by_point, y[2])))
    miss, pull = _pull(points, batch, position)
    descent = add(descent, (miss[0] * pull[0], miss[1] * pull[1], miss[2] * pull[2]))
    trace = first[0] + second[1] + third[2]
    floor = damping.share * trace + 1e-100

    # Cholesky's method written out; a, b and c are the reciprocals of the diagonal.
    a = 1 / sqrt(first[0] + pull[0] + floor)
    l10, l20 = first[1] * a, first[2] * a
    b = 1 / sqrt(maximum(second[1] + pull[1] - l10 * l10, 0) + floor)
    l21 = (second[2] - l20 * l10) * b
    c = 1 / sqrt(maximum(third[2] + pull[2] - l20 * l20 - l21 * l21, 0) + floor)
    movable = vector(points.movable, batch * LANES)
    inverse_root = (
        (a * movable, zero(), zero()),
        scaled((0 - l10 * a, zero() + 1, zero()), b * movable),
        scaled(((l21 * l10 * b - l20) * a, 0 - l21 * b, zero() + 1), c * movable),
    )

    whitened, sight = multiply(inverse_root, descent), multiply(inverse_root, from_centre)
    depth_squared, excess = dot(from_centre, from_centre), zero()
    if damping.bounds_depth:
        by_depth = dot(from_centre, multiply((first, second, third), from_centre))
        may_recede = (by_depth > MIN_PARALLAX_RAD**2 * trace * depth_squared) | (pull[0] + pull[1] + pull[2] > 0)
        excess = maximum(dot(whitened, sight) - where(may_recede, MAX_RECESSION * depth_squared, 0), 0)
    reciprocal = where(excess > 0, 1 / dot(sight, sight), 0)
    step = multiply_transposed(inverse_root, subtract(whitened, scaled(sight, excess * reciprocal)))
    depthward = scaled(multiply_transposed(inverse_root, sight), reciprocal)
    bounded = (
        subtract(inverse_root[0], scaled(depthward, sight[0])),
        subtract(inverse_root[1], scaled(depthward, sight[1])),
        subtract(inverse_root[2], scaled(depthward, sight[2])),
    )
    return bounded, step, (dot(whitened, whitened) - excess * excess * reciprocal) / 2


@kernel
def move_points(
    batches: Batches,
    start: int,
    stop: int,
    old_views: Floats,
    views: Floats,
    loss: Loss,
    damping: Damping,
    max_steps: int,
    min_gain: float,
    old: Points,
    new: Points,
    scratch: Scratch,
) -> None:
    """Fill `new` for these views, by reweighted Gauss-Newton steps until a batch gains under `min_gain` a row.

    The first step keeps the old weights, since the residuals of unmoved points in moved cameras mean nothing.
    """
    batches, views, old, new, scratch = borrowed((batches, views, old, new, scratch))
    for batch in range(start, stop):
        first_row, rows = batches.starts[batch], batches.starts[batch + 1] - batches.starts[batch]
        position = vectors3(old.positions, 3 * LANES * batch, LANES)
        weigh(loss, old.squared, first_row * LANES, rows * LANES, scratch.weights)
        behind, from_centre = _project(batches, batch, views, position, new, scratch)
        # After a long step a point may do better to start where one of its cameras has carried it.
        carried = _carried(batches, first_row + rows // 2, old_views, views, position)
        way = scaled(subtract(carried, position), vector(old.movable, batch * LANES))
        if max_steps and mask_bits(dot(way, way) > MIN_CARRY**2 * dot(from_centre, from_centre)):
            staying = _weighted_cost(new, batch, position, scratch, first_row, rows)
            carried_behind, _ = _project(batches, batch, views, add(position, way), new, scratch)
            fits = _weighted_cost(new, batch, add(position, way), scratch, first_row, rows) < staying
            goes = (carried_behind < behind) | (carried_behind == behind) & fits
            position = add(position, scaled(way, where(goes, zero() + 1, 0)))
            behind, from_centre = _project(batches, batch, views, position, new, scratch)
        for done in range(max_steps):
            if done:
                weigh(loss, new.squared, first_row * LANES, rows * LANES, scratch.weights)
            _, step, gain = solve_points(old, batch, position, from_centre, scratch, rows, damping)
            if done and total(gain) <= min_gain * rows:
                break
            # Stretched so, the step is linear in inverse depth, which suits distant points and never passes the camera.
            outward, share = dot(step, from_centre) / dot(from_centre, from_centre), zero() + 1
            allowed = _weighted_cost(new, batch, position, scratch, first_row, rows) * (1 + 1e-6) + 1e-18
            for attempt in range(MAX_SHORTENINGS + 1):
                moved = add(position, scaled(step, share / (1 - share * outward)))
                now_behind, from_centre = _project(batches, batch, views, moved, new, scratch)
                cost = _weighted_cost(new, batch, moved, scratch, first_row, rows)
                better = (cost <= allowed) & (now_behind <= behind)
                if mask_bits(better) == (1 << LANES) - 1:
                    break
                share = where(better, share, share * (0.25 if attempt < MAX_SHORTENINGS - 1 else 0.0))
            position, behind = moved, now_behind
        store_all(new.positions, 3 * LANES * batch, LANES, position)


@inlined
def _carried(batches: Batches, row: int, old_views: Floats, views: Floats, position: Vector3) -> Vector3:
    old_rotation, old_centre = poses_of_row(batches, row, old_views)
    rotation, centre = poses_of_row(batches, row, views)
    return add(centre, multiply_transposed(rotation, multiply(old_rotation, subtract(position, old_centre))))


@jitable
def _project(
    batches: Batches, batch: int, views: Floats, position: Vector3, points: Points, scratch: Scratch
) -> tuple[Vector, Vector3]:
    """Returns how many cameras each point is behind, and its offset from one of its cameras."""
    behind, from_centre = zero(), position
    for row in range(batches.starts[batch], batches.starts[batch + 1]):
        projected = project_row(batches, row, views, position, scratch.rows, (row - batches.starts[batch]) * ROW_SIZE)
        store(points.squared, row * LANES, projected.squared)
        behind, from_centre = behind + projected.behind, projected.from_centre
    return behind, from_centre


@inlined
def _weighted_cost(
    points: Points, batch: int, position: Vector3, scratch: Scratch, first_row: int, rows: int
) -> Vector:
    miss, pull = _pull(points, batch, position)
    cost = dot(pull, (miss[0] * miss[0], miss[1] * miss[1], miss[2] * miss[2]))
    for row in range(rows):
        cost += vector(scratch.weights, row * LANES) * vector(points.squared, (first_row + row) * LANES)
    return cost


@inlined
def _pull(points: Points, batch: int, position: Vector3) -> tuple[Vector3, Vector3]:
    """The way to the priors' target, and their weights."""
    if len(points.pull) == 0:
        return (zero(), zero(), zero()), (zero(), zero(), zero())
    offset = 6 * LANES * batch
    return subtract(vectors3(points.pull, offset, LANES), position), vectors3(points.pull, offset + 3 * LANES, LANES)
