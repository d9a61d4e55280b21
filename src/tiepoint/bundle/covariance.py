"""Marginal covariances: the blocks of the inverse normal matrix, without forming the rest of it."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.bundle.batches import Batches
from tiepoint.bundle.cholesky import Cholesky, envelope_of
from tiepoint.bundle.elimination import Piece
from tiepoint.bundle.gauge import hold_gauge
from tiepoint.bundle.inversion import invert_in_place
from tiepoint.bundle.linearisation import Layout, Workspace, couple_point, linearise_batch, node_and_coupling
from tiepoint.bundle.noise import fitted_noise
from tiepoint.bundle.pattern import Pattern, block_at
from tiepoint.bundle.points import Damping, Points
from tiepoint.bundle.problem import BundleProblem
from tiepoint.bundle.rig_system import RigSolver
from tiepoint.bundle.system import System
from tiepoint.bundle.unknowns import CENTRE, NO_NODE, POSE_SIZE, ROTATION, directions_of
from tiepoint.bundle.weighting import weights_of
from tiepoint.errors import EstimationError
from tiepoint.estimation.losses import ABSOLUTE, HUBER, Loss
from tiepoint.estimation.noise import variance_factor
from tiepoint.files import replacing
from tiepoint.geometry.algebra import add, scaled
from tiepoint.jit import inlined, kernel
from tiepoint.jit.intrinsics import borrowed
from tiepoint.jit.simd import total
from tiepoint.lanes import LANES, numbers3, store_all, vector, vectors3, zero
from tiepoint.parallel import run

Factor = Cholesky | RigSolver
LEVELS = ("intrinsics", "cameras", "all")
# Shares of the diagonal, tried in turn. They give what the data leaves open a vast variance in place of a failure.
REGULARISATIONS = (1e-15, 1e-13, 1e-11, 1e-9, 1e-7)
PRIOR_NUDGE = 0.03
UNDAMPED = Damping(REGULARISATIONS[0], bounds_depth=False)


@dataclass(frozen=True, eq=False)
class Covariance:
    """Zero for what is held fixed, and infinite on the diagonal for what was left out of the adjustment."""

    gauge: str  # what the poses and points are measured from
    intrinsics: list[Floats]  # for each camera, in the order of its params
    poses: Floats | None = None  # photos×6×6: a small rotation on the left of cam_from_world, then its translation
    centres: Floats | None = None  # photos×3×3
    points: Floats | None = None  # points×3×3, including the cameras' uncertainty
    mountings: Floats | None = None  # cameras×6×6, of cam_from_rig as `poses` is of cam_from_world

    def save(self, path: str | Path) -> None:
        """As a NumPy .npz file, in which camera i's intrinsics are `intrinsics_i`."""
        arrays = {name: value for name, value in vars(self).items() if value is not None and name != "intrinsics"}
        arrays |= {f"intrinsics_{index}": each for index, each in enumerate(self.intrinsics)}
        with replacing(Path(path)) as draft, draft.open("wb") as file:
            np.savez(file, **arrays)


def covariance_of(problem: BundleProblem, level: str) -> Covariance:
    unknowns, (factor, gauge), variance = problem.unknowns, gauged_factor(problem), variance_factor_of(problem)
    if problem.priors and problem.current.start.sigmas is None:
        inverses = [_inverse_blocks(problem, factor, level, weight) for weight in (1.0, 1 + PRIOR_NUDGE)]
        of_node, of_point = (_sandwich(plain, nudged, variance) for plain, nudged in zip(*inverses, strict=True))
    else:
        of_node, of_point = (variance * each for each in _inverse_blocks(problem, factor, level, variance))

    of_node, of_mounting = np.split(of_node, [len(unknowns.free)])
    of_node = np.pad(of_node, [(0, 1), (0, 0), (0, 0)])  # zeros for NO_NODE
    intrinsics = _of_intrinsics(problem, of_node)
    if level == "intrinsics":
        return Covariance(gauge, intrinsics)
    poses, centres = _of_poses(problem, of_node[unknowns.photo_node, :POSE_SIZE, :POSE_SIZE])
    mountings = _of_mountings(problem, of_mounting[:, :POSE_SIZE, :POSE_SIZE])
    if level == "cameras":
        return Covariance(gauge, intrinsics, poses, centres, mountings=mountings)
    tied = unknowns.point_node > NO_NODE
    of_point[tied] = of_node[unknowns.point_node[tied], :3, :3]
    of_point[~problem.seen_points], of_point[problem.fixed_points] = np.diag([np.inf] * 3), 0
    return Covariance(gauge, intrinsics, poses, centres, of_point, mountings)


def gauged_factor(problem: BundleProblem) -> tuple[Factor, str]:
    """Room for the factor of the normal matrix with the gauge held, and that gauge in words."""
    unknowns, (held, gauge) = problem.unknowns, hold_gauge(problem)
    free, (photos, entries) = unknowns.free.copy(), np.nonzero(held)
    free[unknowns.photo_node[photos], entries] = False
    return problem.solver_of(replace(problem.system, free=free), lambda each: Cholesky(each, envelope_of(each))), gauge


def factor_undamped(problem: BundleProblem, factor: Factor, prior_weight: float, added: Floats | float = 0.0) -> None:
    problem.fill(factor.system, UNDAMPED, prior_weight)
    if not any(factor.factor(share * factor.system.stiffness + added + 1e-100) for share in REGULARISATIONS):
        raise EstimationError("The covariance is undefined: the normal equations are not finite.")


def variance_factor_of(problem: BundleProblem) -> float:
    """What turns the inverse of the reweighted normal matrix into a covariance. Sigmas that are given are believed."""
    loss, (noise, clean_squared) = problem.loss, fitted_noise(problem)
    if loss.code == ABSOLUTE:  # its own weights are unbounded at the residuals that it brings to zero
        problem.set_loss(Loss(HUBER, noise))
    variance = noise**2 if problem.current.start.sigmas is None else 1.0
    return variance * float(weights_of(problem.loss, clean_squared).mean()) * variance_factor(loss, noise, 2)


def _inverse_blocks(problem: BundleProblem, factor: Factor, level: str, prior_weight: float) -> tuple[Floats, Floats]:
    """The diagonal blocks of the inverse normal matrix: the nodes' with any mountings', and the points' if wanted."""
    system, lens_nodes = factor.system, problem.unknowns.column_node
    factor_undamped(problem, factor, prior_weight)
    if isinstance(factor, RigSolver):
        assert isinstance(factor.solver, Cholesky)
        invert_in_place(factor.solver, 0)
        factor.expand_blocks()
        of_mounting = np.pad(_diagonal_blocks(factor.reduced), [(0, 1), (0, 0), (0, 0)])[factor.mounting_node]
        of_node = np.vstack([_diagonal_blocks(system), of_mounting])
    else:
        first_node = lens_nodes[lens_nodes > NO_NODE].min(initial=len(system.free)) if level == "intrinsics" else 0
        invert_in_place(factor, int(system.free[:first_node].sum()))
        of_node = _diagonal_blocks(system)
    return of_node, _of_points(problem) if level == "all" else np.empty((0, 3, 3))


def _diagonal_blocks(system: System) -> Floats:
    return system.blocks[system.pattern.starts[:-1], :, : system.free.shape[1]]


def _sandwich(plain: Floats, nudged: Floats, variance: float) -> Floats:
    """H⁻¹ (variance·A + P) H⁻¹ with H = A + P: the pixels were weighed against the priors P as if of variance 1.

    H⁻¹PH⁻¹ is how the inverse changes with the priors' weight. Where rounding swamps that, its bound is used.
    """
    through_priors = (plain - nudged) * (1 + PRIOR_NUDGE) / PRIOR_NUDGE
    share, whole = (each.diagonal(axis1=1, axis2=2) for each in (through_priors, plain))
    sound = np.all(np.abs(share - whole / 2) <= 0.51 * whole, axis=1, keepdims=True)[..., None]
    return np.where(sound, variance * plain + (1 - variance) * through_priors, max(variance, 1) * plain)


def _of_intrinsics(problem: BundleProblem, of_node: Floats) -> list[Floats]:
    unknowns, cameras = problem.unknowns, problem.current.start.cameras
    nodes, entries = unknowns.column_node, unknowns.column_entry
    by_column = of_node[nodes[:, :, None], entries[:, :, None], entries[:, None]] * (
        nodes[:, :, None] == nodes[:, None]
    )
    choices = (directions_of(camera.model)[:, None] == unknowns.directions for camera in cameras)
    return [choice @ matrix @ choice.T for choice, matrix in zip(choices, by_column, strict=True)]


def pose_by_world_motion(rotations: Floats, centres: Floats) -> Floats:
    """How a turn about the world's axes and a shift of the centre change `cam_from_world`, as `Covariance` counts."""
    jacobians = np.zeros((len(centres), POSE_SIZE, POSE_SIZE))
    jacobians[:, ROTATION, ROTATION], jacobians[:, CENTRE, CENTRE] = rotations, -rotations
    jacobians[:, CENTRE, ROTATION] = rotations @ np.cross(np.eye(3), centres[:, None])
    return jacobians


def _of_poses(problem: BundleProblem, about_world_axes: Floats) -> tuple[Floats, Floats]:
    jacobians = pose_by_world_motion(problem.current.rotations, problem.current.centres)
    poses, centres = jacobians @ about_world_axes @ jacobians.mT, about_world_axes[:, CENTRE, CENTRE].copy()
    unknown = ~problem.seen_photos & ~problem.fixed_poses
    poses[unknown], centres[unknown] = np.diag([np.inf] * POSE_SIZE), np.diag([np.inf] * 3)
    return poses, centres


def _of_mountings(problem: BundleProblem, along_own_axes: Floats) -> Floats | None:
    if problem.rigs is None:
        return None
    translations = problem.rigs.mountings(problem.current.rotations, problem.current.centres)[:, :, 3]
    jacobians = pose_by_world_motion(np.eye(3), -translations)
    return jacobians @ along_own_axes @ jacobians.mT


def _of_points(problem: BundleProblem) -> Floats:
    """L⁻ᵀ (I + Zᵀ Σ Z) L⁻¹, where Z couples a point to the nodes and Σ is their covariance."""
    batches, estimate, system = problem.batches, problem.current, problem.system
    views = problem.views_of(estimate)
    inverse_roots, spreads = np.empty((len(batches.point), 3, 3, LANES)), np.zeros((len(batches.point), LANES, 3, 3))

    def propagate(piece: Piece) -> None:
        part = slice(piece.start, piece.stop)
        inputs = views, estimate.points, problem.loss, problem.layout, system.pattern, system.blocks
        _propagate(batches, piece.start, piece.stop, *inputs, piece.work, inverse_roots, spreads)
        roots = np.moveaxis(inverse_roots[part], 3, 1).copy()
        spreads[part] = roots.mT @ (np.eye(3) + spreads[part] + spreads[part].mT) @ roots

    run(propagate, problem.pieces)
    return spreads.reshape(-1, 3, 3).take(estimate.slot_of_point, axis=0)


@kernel
def _propagate(
    batches: Batches,
    start: int,
    stop: int,
    views: Floats,
    points: Points,
    loss: Loss,
    layout: Layout,
    pattern: Pattern,
    blocks: Floats,
    work: Workspace,
    inverse_roots: Floats,
    half_spreads: Floats,
) -> None:
    batches, views, points, layout, pattern, work = borrowed((batches, views, points, layout, pattern, work))
    for batch in range(start, stop):
        root, _ = linearise_batch(batches, batch, views, points, loss, UNDAMPED, layout, work)
        store_all(inverse_roots, 9 * LANES * batch, LANES, root[0] + root[1] + root[2])
        for lane in range(LANES):
            if points.movable[batch, lane]:
                sums = _half_spread(
                    couple_point(batches, batch, lane, layout, layout.stride, work), layout, pattern, blocks, work
                )
                for entry in range(9):
                    half_spreads[batch, lane, entry // 3, entry % 3] = total(sums[entry])


@inlined
def _half_spread(count: int, layout: Layout, pattern: Pattern, blocks: Floats, work: Workspace) -> tuple:
    """The part of Zᵀ Σ Z from the upper triangle of Σ, as nine vectors yet to be summed."""
    width, stride = layout.width, layout.stride
    first = second = third = zero(), zero(), zero()
    for low in range(count):
        for high in range(low, count):
            (row, left_at), (column, right_at) = node_and_coupling(work, low), node_and_coupling(work, high)
            block = block_at(pattern, row, column) * width * stride
            for part in range(0, stride, LANES):
                left = zero(), zero(), zero()
                for line in range(width):
                    coupling = numbers3(work.couplings, left_at + line, stride)
                    left = add(left, scaled(coupling, vector(blocks, block + line * stride + part)))
                right = scaled(vectors3(work.couplings, right_at + part, stride), 0.5 if low == high else 1.0)
                first, second = add(first, scaled(right, left[0])), add(second, scaled(right, left[1]))
                third = add(third, scaled(right, left[2]))
    return first + second + third
