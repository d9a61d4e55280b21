"""How smooth errors in the photos, and errors in the cameras, pass through the points. Many samples go at once."""

from typing import NamedTuple

import numpy as np

from tiepoint.arrays import Floats, Mask
from tiepoint.bundle.batches import Batches
from tiepoint.bundle.covariance import UNDAMPED
from tiepoint.bundle.linearisation import Layout, Workspace, jacobian_offset, linearise_batch, make_workspace
from tiepoint.bundle.points import Points
from tiepoint.bundle.problem import BundleProblem
from tiepoint.bundle.projection import RESIDUAL_X, ROW_SIZE, X_BY_POINT
from tiepoint.bundle.unknowns import POSE_SIZE
from tiepoint.estimation.losses import Loss
from tiepoint.geometry.algebra import Vector3, add, dot, scaled
from tiepoint.jit import inlined, kernel
from tiepoint.jit.intrinsics import borrowed
from tiepoint.jit.simd import Vector, load, splat, store, total
from tiepoint.lanes import LANES, number, numbers3, store_all
from tiepoint.parallel import run_ranges

SAMPLES = 32
DEGREES = np.array([0, 1, 1, 2, 2, 2, 3, 3, 3, 3])  # of the polynomials that make up a smooth error along one axis
MODES = len(DEGREES)
PIECES, MIN_PIECE_BATCHES = 4, 200  # each piece has sums of its own, of 10 kB for a photo


class Errors(NamedTuple):
    """Samples, along the last axis."""

    fields: Floats  # photos×2×MODES×SAMPLES, in pixels
    cameras: Floats  # photos×columns×SAMPLES: the turn, the shift and the layout's intrinsic columns


class Response(NamedTuple):
    """Sums over the weighted residuals that are left once the points have followed the errors."""

    descents: Floats  # photos×columns×SAMPLES
    moments: Floats  # photos×2×MODES×SAMPLES: the residuals' products with the modes
    actual_moments: Floats  # photos×2×MODES: the same of the problem's own residuals
    grams: Floats  # photos×MODES×MODES: the modes' products with each other


class _Track(NamedTuple):
    """Room for one point's observations."""

    misses: Floats  # rows×2×SAMPLES, weighted
    modes: Floats  # rows×MODES, weighted
    inverse_roots: Floats  # of the whole batch


def respond(problem: BundleProblem, errors: Errors) -> Response:
    return _propagated(problem, problem.layout, errors, 0.0, np.empty((0, 3, 3)))


def point_covariances(problem: BundleProblem, layout: Layout, errors: Errors, noise: float) -> Floats:
    """That of each point's samples, plus that of independent errors of so many sigmas."""
    _propagated(problem, layout, errors, noise**2, covariances := np.zeros((problem.batches.point.size, 3, 3)))
    return covariances.take(problem.current.slot_of_point, axis=0)


def _propagated(
    problem: BundleProblem, layout: Layout, errors: Errors, variance: float, covariances: Floats
) -> Response:
    batches, estimate, scene = problem.batches, problem.current, problem.current.start
    views, count, is_node = problem.views_of(estimate), len(batches.point), np.zeros(batches.point.size, bool)
    sizes = np.array([(camera.width, camera.height) for camera in scene.cameras], float)[scene.camera_of_photo]
    is_node[problem.tied_slots] = True  # their share of the descent is not gathered here, so they are passed over
    shapes = errors.cameras.shape, errors.fields.shape, errors.fields.shape[:3], (len(sizes), MODES, MODES)

    def propagate(start: int, stop: int) -> Response:
        sums, longest = Response(*map(np.zeros, shapes)), int(batches.length[start:stop].max())
        track = _Track(np.empty(2 * longest * SAMPLES), np.empty(longest * MODES), np.empty(9 * LANES))
        inputs = views, estimate.points, problem.loss, layout, make_workspace(layout, longest), sizes, is_node
        _propagate(batches, start, stop, *inputs, errors, track, sums, variance, covariances)
        return sums

    pieces = run_ranges(propagate, count, grain=max(-(-count // PIECES), MIN_PIECE_BATCHES))
    return Response(*(sum(each[1:], each[0]) for each in zip(*pieces, strict=True)))


@kernel
def _propagate(
    batches: Batches,
    start: int,
    stop: int,
    views: Floats,
    points: Points,
    loss: Loss,
    layout: Layout,
    work: Workspace,
    sizes: Floats,
    is_node: Mask,
    errors: Errors,
    track: _Track,
    sums: Response,
    variance: float,
    covariances: Floats,
) -> None:
    """Fills `covariances` if it has rows, and `sums` otherwise."""
    batches, views, points, layout, work, sizes, errors, track, sums = borrowed(
        (batches, views, points, layout, work, sizes, errors, track, sums)
    )
    for batch in range(start, stop):
        root, _ = linearise_batch(batches, batch, views, points, loss, UNDAMPED, layout, work)
        store_all(track.inverse_roots, 0, LANES, root[0] + root[1] + root[2])
        for lane in range(LANES):
            if is_node[batch * LANES + lane]:
                continue
            step = _follow(batches, batch, lane, layout, work, sizes, errors, track)
            if not len(covariances):
                _add_residuals(batches, batch, lane, layout, work, track, step, sums)
                continue
            for one in range(3):
                for other in range(3):
                    a = numbers3(track.inverse_roots, one * LANES + lane, 3 * LANES)
                    b = numbers3(track.inverse_roots, other * LANES + lane, 3 * LANES)
                    sampled = total(dot(step, a) * dot(step, b)) / SAMPLES
                    covariances[batch * LANES + lane, one, other] = variance * dot(a, b) + sampled


@inlined
def _follow(
    batches: Batches,
    batch: int,
    lane: int,
    layout: Layout,
    work: Workspace,
    sizes: Floats,
    errors: Errors,
    track: _Track,
) -> Vector3:
    """Fill `track` for one point, and return its step, whitened as its gradients are."""
    columns, first, zero = POSE_SIZE + len(layout.directions), batches.starts[batch], splat(0.0, SAMPLES)
    step = zero, zero, zero
    for row in range(batches.length[batch, lane]):
        photo = batches.photo[first + row, lane]
        x, y, precision = numbers3(batches.measured, 3 * LANES * (first + row) + lane, LANES)
        weight = precision * np.sqrt(number(work.scratch.weights, row * LANES + lane))
        for mode, value in enumerate(_modes(2 * x / sizes[photo, 0] - 1, 2 * y / sizes[photo, 1] - 1)):
            track.modes[row * MODES + mode] = weight * value
        for axis in range(2):
            miss, jacobian = zero, jacobian_offset(layout, row, lane) + axis * layout.jacobian_stride
            for mode in range(MODES):
                miss += _samples(errors.fields, (2 * photo + axis) * MODES + mode) * number(
                    track.modes, row * MODES + mode
                )
            for column in range(columns):
                miss -= _samples(errors.cameras, photo * columns + column) * number(work.jacobians, jacobian + column)
            store(track.misses, (2 * row + axis) * SAMPLES, miss)
            step = add(step, scaled(_by_point(work, row, lane, axis), miss))
    return step


@inlined
def _add_residuals(
    batches: Batches,
    batch: int,
    lane: int,
    layout: Layout,
    work: Workspace,
    track: _Track,
    step: Vector3,
    sums: Response,
) -> None:
    columns = POSE_SIZE + len(layout.directions)
    for row in range(batches.length[batch, lane]):
        photo, modes = batches.photo[batches.starts[batch] + row, lane], load(track.modes, row * MODES, MODES)
        for axis in range(2):
            jacobian = jacobian_offset(layout, row, lane) + axis * layout.jacobian_stride
            left = _samples(track.misses, 2 * row + axis) - dot(step, _by_point(work, row, lane, axis))
            for column in range(columns):
                _add_samples(sums.descents, photo * columns + column, left * number(work.jacobians, jacobian + column))
            for mode in range(MODES):
                _add_samples(
                    sums.moments, (2 * photo + axis) * MODES + mode, left * number(track.modes, row * MODES + mode)
                )
            actual = number(work.scratch.rows, row * ROW_SIZE + RESIDUAL_X + axis * LANES + lane)
            _add_modes(sums.actual_moments, 2 * photo + axis, modes * actual)
        for mode in range(MODES):
            _add_modes(sums.grams, photo * MODES + mode, modes * number(track.modes, row * MODES + mode))


@inlined
def _modes(x: float, y: float) -> tuple[float, ...]:
    """Products of Legendre's polynomials on the square from -1 to 1, each with a mean square of 1."""
    x1, x2, x3 = 3**0.5 * x, 5**0.5 * (1.5 * x * x - 0.5), 7**0.5 * (2.5 * x * x - 1.5) * x
    y1, y2, y3 = 3**0.5 * y, 5**0.5 * (1.5 * y * y - 0.5), 7**0.5 * (2.5 * y * y - 1.5) * y
    return 1.0, x1, y1, x2, x1 * y1, y2, x3, x2 * y1, x1 * y2, y3


@inlined
def _by_point(work: Workspace, row: int, lane: int, axis: int) -> Vector3:
    return numbers3(work.scratch.rows, row * ROW_SIZE + X_BY_POINT + 3 * LANES * axis + lane, LANES)


@inlined
def _samples(array: Floats, row: int) -> Vector:
    return load(array, row * SAMPLES, SAMPLES)


@inlined
def _add_samples(array: Floats, row: int, values: Vector) -> None:
    store(array, row * SAMPLES, _samples(array, row) + values)


@inlined
def _add_modes(array: Floats, row: int, values: Vector) -> None:
    store(array, row * MODES, load(array, row * MODES, MODES) + values)
