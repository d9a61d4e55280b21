"""One batch's derivatives by the cameras, turned from a lane for each point into a lane for each parameter."""

import math
from typing import NamedTuple

import numpy as np

from tiepoint.arrays import Floats, Integers
from tiepoint.bundle.batches import Batches
from tiepoint.bundle.points import Damping, Points, Scratch, make_scratch, solve_points
from tiepoint.bundle.projection import (
    RESIDUAL_X,
    ROW_SIZE,
    X_BY_POINT,
    Y_BY_POINT,
    Projected,
    lens_of,
    project_row,
    row_results,
)
from tiepoint.bundle.unknowns import BOTH_FOCAL_LENGTHS, NO_NODE, POSE_SIZE, READOUT, Unknowns
from tiepoint.bundle.weighting import weigh
from tiepoint.estimation.losses import Loss
from tiepoint.geometry.algebra import Matrix3, Vector3, add, cross, dot, multiply, scaled
from tiepoint.geometry.lens import FX, FY, gradient_by_lens, gradient_by_shape, unproject
from tiepoint.jit import inlined, jitable
from tiepoint.jit.simd import Vector, sqrt, store, transpose
from tiepoint.lanes import (
    LANES,
    aligned_zeros,
    number,
    numbers3,
    store_all,
    tile_at,
    unsigned,
    vector,
    vectors3,
    whole_vectors,
)


class Layout(NamedTuple):
    """What kernels need of the `Unknowns`."""

    directions: Integers
    photo_node: Integers
    shared_node: Integers
    width: int  # of a node
    stride: int  # `width` in whole vectors
    jacobian_stride: int  # the pose and the intrinsic columns in whole vectors


class Workspace(NamedTuple):
    scratch: Scratch
    staging: Floats  # a row's derivatives by each column, then those by each direction of the lens
    jacobians: Floats  # rows×lanes×2×jacobian_stride, weighted
    couplings: Floats  # entries×3×stride: Jcᵀ Jp L⁻ᵀ for each node that one point touches
    entries: Integers


def make_layout(unknowns: Unknowns) -> Layout:
    width = unknowns.free.shape[1]
    strides = whole_vectors(width), whole_vectors(POSE_SIZE + len(unknowns.directions))
    return Layout(unknowns.directions, unknowns.photo_node, unknowns.shared_node, width, *strides)


def camera_parts(layout: Layout, photos: Integers) -> list[tuple[Integers, slice]]:
    """To which nodes the columns of these photos' Jacobians belong, as `System.add` takes it."""
    own, shared, size = layout.photo_node[photos], layout.shared_node[photos], POSE_SIZE + len(layout.directions)
    parts = [(own, slice(min(size, layout.width))), (shared, slice(POSE_SIZE, size))]
    return [part for part in parts if (part[0] > NO_NODE).any()]


def make_workspace(layout: Layout, longest_track: int) -> Workspace:
    return Workspace(
        make_scratch(longest_track),
        aligned_zeros((layout.jacobian_stride + READOUT) * LANES),
        aligned_zeros((longest_track * LANES * 2 + 1) * layout.jacobian_stride),
        aligned_zeros(2 * longest_track * 3 * layout.stride),
        np.zeros(2 * longest_track, np.int64),
    )


@jitable
def linearise_batch(
    batches: Batches,
    batch: int,
    views: Floats,
    points: Points,
    loss: Loss,
    damping: Damping,
    layout: Layout,
    work: Workspace,
) -> tuple[Matrix3, Vector]:
    """Fill `work.jacobians` and return L⁻¹ and the gain, as `solve_points` does.

    The scratch rows are left weighted, with the residuals that remain after the points' own step, and with the
    gradients by the point multiplied by L⁻¹.
    """
    scratch, first_row = work.scratch, batches.starts[batch]
    rows, position = batches.starts[batch + 1] - first_row, vectors3(points.positions, 3 * LANES * batch, LANES)
    weigh(loss, points.squared, first_row * LANES, rows * LANES, scratch.weights)
    from_centre = position
    for row in range(rows):
        projected = project_row(batches, first_row + row, views, position, scratch.rows, row * ROW_SIZE)
        root, from_centre = sqrt(vector(scratch.weights, row * LANES)), projected.from_centre
        _by_camera(projected, row, root, vector(batches.measured, (3 * (first_row + row) + 2) * LANES), layout, work)
    for column in range(len(layout.directions)):
        if BOTH_FOCAL_LENGTHS < number(layout.directions, column) < READOUT:
            _by_shape(batches, batch, views, column, layout, work)
    inverse_root, step, gain = solve_points(points, batch, position, from_centre, scratch, rows, damping)
    for row in range(rows):
        residual_x, residual_y, x_by_point, y_by_point = row_results(scratch.rows, row * ROW_SIZE)
        root = sqrt(vector(scratch.weights, row * LANES))
        remaining = (residual_x - dot(x_by_point, step)) * root, (residual_y - dot(y_by_point, step)) * root
        whitened = scaled(multiply(inverse_root, x_by_point), root) + scaled(multiply(inverse_root, y_by_point), root)
        store_all(scratch.rows, row * ROW_SIZE, LANES, remaining + whitened)
    return inverse_root, gain


@inlined
def jacobian_offset(layout: Layout, row: int, lane: int) -> int:
    return (row * LANES + lane) * 2 * layout.jacobian_stride


@inlined
def couple_point(batches: Batches, batch: int, lane: int, layout: Layout, stride: int, work: Workspace) -> int:
    """Fill `work.couplings` for one point of a linearised batch, list them by node in `work.entries`, count them."""
    count, first, length = 0, batches.starts[batch] * LANES + lane, number(batches.length, batch * LANES + lane)
    for nodes, column in (layout.photo_node, 0), (layout.shared_node, POSE_SIZE):
        for row in range(length):
            node = number(nodes, number(batches.photo, first + row * LANES))
            if node < 0:
                continue
            # An entry is its node above the place of its coupling. They come nearly sorted, so insertion is quick.
            place = count
            while place and number(work.entries, place - 1) >> 32 > node:
                place -= 1
            fresh = place == 0 or number(work.entries, place - 1) >> 32 != node
            if fresh:
                for later in range(count, place, -1):
                    work.entries[unsigned(later)] = number(work.entries, later - 1)
                work.entries[unsigned(place)] = node << 32 | 3 * stride * count
                place, count = place + 1, count + 1
            _, target = node_and_coupling(work, place - 1)
            x = numbers3(work.scratch.rows, row * ROW_SIZE + X_BY_POINT + lane, LANES)
            y = numbers3(work.scratch.rows, row * ROW_SIZE + Y_BY_POINT + lane, LANES)
            for part in range(stride // LANES):
                source = jacobian_offset(layout, row, lane) + column + part * LANES
                by_x, by_y = vector(work.jacobians, source), vector(work.jacobians, source + layout.jacobian_stride)
                coupling, at = add(scaled(x, by_x), scaled(y, by_y)), target + part * LANES
                if not fresh:
                    coupling = add(coupling, vectors3(work.couplings, at, stride))
                store_all(work.couplings, at, stride, coupling)
    return count


@inlined
def node_and_coupling(work: Workspace, entry: int) -> tuple[int, int]:
    packed = number(work.entries, entry)
    return packed >> 32, packed & 0xFFFFFFFF


@inlined
def _by_camera(
    projected: Projected, row: int, root: Vector, precision: Vector, layout: Layout, work: Workspace
) -> None:
    _, _, x_by_point, y_by_point = row_results(work.scratch.rows, row * ROW_SIZE)
    x_by_lens, y_by_lens = gradient_by_lens(projected.lens, projected.on_plane[0], projected.on_plane[1])
    _turn(projected, scaled(x_by_point, root), x_by_lens, root * precision, layout, work, row, 0)
    _turn(projected, scaled(y_by_point, root), y_by_lens, root * precision, layout, work, row, 1)


@jitable
def _by_shape(batches: Batches, batch: int, views: Floats, column: int, layout: Layout, work: Workspace) -> None:
    """Fill the column of a shape term, lane by lane. Few lenses have one, so the ray is found again from its pixel."""
    first = batches.starts[batch]
    for lane in range(LANES):
        for row in range(batches.length[batch, lane]):
            x, y, precision = numbers3(batches.measured, 3 * LANES * (first + row) + lane, LANES)
            residual_x, residual_y, _ = numbers3(work.scratch.rows, row * ROW_SIZE + RESIDUAL_X + lane, LANES)
            lens = lens_of(views, batches.photo[first + row, lane])
            ray = unproject(lens, x - residual_x / precision, y - residual_y / precision)
            x_by_term, y_by_term = gradient_by_shape(lens, ray, layout.directions[column])
            if math.isfinite(x_by_term + y_by_term):
                weight = precision * math.sqrt(number(work.scratch.weights, row * LANES + lane))
                at = jacobian_offset(layout, row, lane) + POSE_SIZE + column
                work.jacobians[at], work.jacobians[at + layout.jacobian_stride] = weight * x_by_term, weight * y_by_term


@inlined
def _turn(
    projected: Projected,
    by_point: Vector3,
    by_lens: tuple,
    weight: Vector,
    layout: Layout,
    work: Workspace,
    row: int,
    axis: int,
) -> None:
    staging, stride = work.staging, layout.jacobian_stride
    store_all(staging, 0, LANES, cross(projected.from_centre, by_point) + scaled(by_point, -1.0))
    store_all(staging, stride * LANES, LANES, by_lens + (by_lens[FX] + by_lens[FY],))  # noqa: RUF005
    for column in range(len(layout.directions)):
        direction = layout.directions[column]
        if direction == READOUT:  # a motion is a change of pose that grows with time
            by_column = vector(staging, column * LANES) * projected.time
        else:
            by_column = vector(staging, (stride + direction) * LANES) * weight
        store(staging, (POSE_SIZE + column) * LANES, by_column)
    for part in range(stride // LANES):
        tile = transpose(tile_at(staging, part * LANES * LANES, LANES))
        store_all(work.jacobians, jacobian_offset(layout, row, 0) + axis * stride + part * LANES, 2 * stride, tile)
