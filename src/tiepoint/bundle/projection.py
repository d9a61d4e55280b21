"""Residuals and their derivatives for one row of a batch: eight observations at once."""

from typing import NamedTuple

import numpy as np

from tiepoint.arrays import Floats, Integers
from tiepoint.bundle.batches import Batches
from tiepoint.geometry.algebra import Matrix3, Vector3, multiply, multiply_transposed, scaled, subtract, transposed
from tiepoint.geometry.lens import LENS_SIZE, PERSPECTIVE, PROJECTION, Lens, to_pixel, to_plane_near
from tiepoint.geometry.projections import perspective
from tiepoint.geometry.shutter import turned
from tiepoint.jit import inlined, jitable
from tiepoint.jit.simd import Vector, mask_bits, store, transpose, where
from tiepoint.lanes import LANES, Tile, number, numbers3, store_all, tile_at, vector, vectors3, zero

# A photo's view, in tiles for eight photos: its rotation, its centre, whether the scene has a rolling shutter, and
# three spare numbers; its lens; and its motion during read-out, with the gradient of that time by the pixel.
READOUT = 16 + LENS_SIZE
VIEW_SIZE = READOUT + 8

# Where the results for a row lie in a batch's scratch array. Residuals are observed minus predicted, in sigmas.
RESIDUAL_X, RESIDUAL_Y, X_BY_POINT, Y_BY_POINT, ROW_SIZE = (LANES * slot for slot in (0, 1, 2, 5, 8))


class Projected(NamedTuple):
    lens: Lens
    on_plane: tuple[Vector, Vector]
    from_centre: Vector3
    squared: Vector  # the residual's squared norm
    behind: Vector  # 1 or 0
    time: Vector  # at which the pixel was read


def make_views(rotations: Floats, centres: Floats, lenses: Floats, readouts: Floats | None) -> Floats:
    views = np.zeros((len(centres), VIEW_SIZE))
    views[:, :9], views[:, 9:12], views[:, 16:READOUT] = rotations.reshape(-1, 9), centres, lenses
    if readouts is not None:
        views[:, 12], views[:, READOUT:] = 1, readouts
    return views


@inlined
def lens_of(views: Floats, photo: int) -> Lens:
    return views[photo, 16:READOUT]


@inlined
def poses_of_row(batches: Batches, row: int, views: Floats) -> tuple[Matrix3, Vector3]:
    """Each lane's rotation and centre."""
    pose, rest = _gather(views, batches.photo, row, 0), _gather(views, batches.photo, row, 8)
    rotation = (pose[0], pose[1], pose[2]), (pose[3], pose[4], pose[5]), (pose[6], pose[7], rest[0])
    return rotation, (rest[1], rest[2], rest[3])


@inlined
def project_row(batches: Batches, row: int, views: Floats, point: Vector3, scratch: Floats, offset: int) -> Projected:
    """Write residuals and their gradients by the point to `scratch`, from `offset` on."""
    rotation, centre = poses_of_row(batches, row, views)
    lens = _gather(views, batches.photo, row, 16) + _gather(views, batches.photo, row, 24)
    from_centre, time = subtract(point, centre), zero()
    if number(views, 12):
        rotation, time = _as_read(batches, row, views, rotation, scratch, offset)
        point_in_cam = subtract(multiply(rotation, from_centre), vectors3(scratch, offset, LANES))
    else:
        point_in_cam = multiply(rotation, from_centre)
    if mask_bits(lens[PROJECTION] > PERSPECTIVE):
        store_all(scratch, offset, LANES, point_in_cam)
        _to_plane_by_lane(views, batches.photo, batches.measured, row, scratch, offset)
        tile = tile_at(scratch, offset, LANES)
        on_plane = tile[0], tile[1], (tile[2], tile[3], tile[4]), (tile[5], tile[6], tile[7])
    else:
        on_plane = perspective(point_in_cam)
    x, y, x_by_point, y_by_point = to_pixel(lens, on_plane)
    observed_x, observed_y, precision = vectors3(batches.measured, 3 * LANES * row, LANES)
    residual_x, residual_y = (observed_x - x) * precision, (observed_y - y) * precision
    store(scratch, offset + RESIDUAL_X, residual_x)
    store(scratch, offset + RESIDUAL_Y, residual_y)
    store_all(scratch, offset + X_BY_POINT, LANES, scaled(multiply_transposed(rotation, x_by_point), precision))
    store_all(scratch, offset + Y_BY_POINT, LANES, scaled(multiply_transposed(rotation, y_by_point), precision))
    behind = where((point_in_cam[2] <= 0) & (lens[PROJECTION] <= PERSPECTIVE), zero() + 1, zero())
    squared = residual_x * residual_x + residual_y * residual_y
    return Projected(lens, (on_plane[0], on_plane[1]), from_centre, squared, behind, time)


@jitable
def _as_read(
    batches: Batches, row: int, views: Floats, rotation: Matrix3, scratch: Floats, offset: int
) -> tuple[Matrix3, Vector]:
    """The rotation at the time that each pixel was read, and that time. The way moved by then goes to `scratch`."""
    readout, (x, y, _) = _gather(views, batches.photo, row, READOUT), vectors3(batches.measured, 3 * LANES * row, LANES)
    time = x * readout[6] + y * readout[7] - 0.5
    back, (first, second, third) = scaled((readout[0], readout[1], readout[2]), 0 - time), transposed(rotation)
    store_all(scratch, offset, LANES, turned(scaled((readout[3], readout[4], readout[5]), time), back))
    return transposed((turned(first, back), turned(second, back), turned(third, back))), time


@inlined
def row_results(scratch: Floats, offset: int) -> tuple[Vector, Vector, Vector3, Vector3]:
    """What `project_row` wrote."""
    return (
        vector(scratch, offset + RESIDUAL_X),
        vector(scratch, offset + RESIDUAL_Y),
        vectors3(scratch, offset + X_BY_POINT, LANES),
        vectors3(scratch, offset + Y_BY_POINT, LANES),
    )


@inlined
def _gather(views: Floats, photos: Integers, row: int, first: int) -> Tile:
    """Eight numbers of each lane's view."""
    at = LANES * row
    return transpose((
        _part(views, photos, at, first), _part(views, photos, at + 1, first), _part(views, photos, at + 2, first),
        _part(views, photos, at + 3, first), _part(views, photos, at + 4, first), _part(views, photos, at + 5, first),
        _part(views, photos, at + 6, first), _part(views, photos, at + 7, first),
    ))  # fmt: skip


@inlined
def _part(views: Floats, photos: Integers, at: int, first: int) -> Vector:
    return vector(views, number(photos, at) * VIEW_SIZE + first)


@jitable
def _to_plane_by_lane(
    views: Floats, photos: Integers, measured: Floats, row: int, scratch: Floats, offset: int
) -> None:
    """In place, from points in the cameras' frames. Other projections need an arc tangent, which vectors lack."""
    for at in range(offset, offset + LANES):
        point_in_cam = scratch[at], scratch[at + LANES], scratch[at + 2 * LANES]
        x, y, _ = numbers3(measured, 3 * LANES * row + at - offset, LANES)
        u, v, u_by_point, v_by_point = to_plane_near(lens_of(views, photos[row, at - offset]), point_in_cam, x, y)
        for slot, value in enumerate((u, v) + u_by_point + v_by_point):  # noqa: RUF005
            scratch[at + slot * LANES] = value
