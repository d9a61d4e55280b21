"""A scene as the least-squares problem that the Levenberg-Marquardt driver steps through."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from tiepoint.arrays import Floats, Mask
from tiepoint.bundle.batches import make_batches
from tiepoint.bundle.elimination import Piece, cut_pieces, eliminate_points
from tiepoint.bundle.estimate import Estimate
from tiepoint.bundle.lanes import LANES, aligned_zeros
from tiepoint.bundle.linearisation import make_layout
from tiepoint.bundle.pattern import order_nodes
from tiepoint.bundle.points import Damping, Points, move_points
from tiepoint.bundle.prior_terms import add_priors, prior_cost, prior_edges, set_pull_on_points
from tiepoint.bundle.priors import BoundPrior
from tiepoint.bundle.projection import make_views
from tiepoint.bundle.solvers import Solver, choose_solver
from tiepoint.bundle.system import System
from tiepoint.bundle.tied_points import add_tied_points
from tiepoint.bundle.tracks import connected_parts, usable_tracks
from tiepoint.bundle.unknowns import NO_NODE, choose_unknowns
from tiepoint.bundle.weighting import Loss, total_cost
from tiepoint.errors import EstimationError, InputError
from tiepoint.estimation.losses import SQUARED
from tiepoint.geometry.camera import Camera
from tiepoint.geometry.lens import FX, FY
from tiepoint.geometry.pose import poses_from
from tiepoint.parallel import run
from tiepoint.scene.scene import Scene

POINT_DAMPING_SHARE, MIN_POINT_DAMPING = 1e-2, 1e-12
MAX_POINT_STEPS = 5


class BundleProblem:
    """Holds the current estimate and one candidate. `loss` may be changed between runs of the driver."""

    def __init__(
        self,
        scene: Scene,
        fixed_poses: Mask,
        fixed_points: Mask,
        free_directions: Mask,
        priors: list[BoundPrior],
        solver_name: str,
    ) -> None:
        self.priors, self.solver_name, self.loss, self.tolerance = priors, solver_name, Loss(SQUARED, 1.0), 0.0
        self.proceeds: Callable[[int, float], bool] = lambda iteration, cost: True
        pulled, tied = (_points_with_priors(scene, priors, ends) for ends in (1, 2))
        tracks = usable_tracks(scene, fixed_points | pulled)
        self.behind, self.seen_photos, self.seen_points = (
            tracks.behind,
            tracks.per_photo > 0,
            np.diff(tracks.starts) > 0,
        )
        self.photo_observations, self.observation_count = tracks.per_photo, int(tracks.starts[-1])
        if not self.observation_count:
            raise EstimationError(
                f"Nothing to adjust: none of the {len(scene.points)} points lies in front of two photos that see "
                "it. Check that poses are cam_from_world, with the camera looking along +z."
            )
        self.fixed_poses, self.fixed_points = fixed_poses, fixed_points
        tied &= self.seen_points & ~fixed_points
        unknowns = choose_unknowns(scene, self.seen_photos, fixed_poses, free_directions, tied)
        self.unknowns, pattern = order_nodes(unknowns, tracks, prior_edges(priors, unknowns))
        self.parts = connected_parts(tracks)
        self.batches = batches = make_batches(scene, tracks, self.unknowns.photo_node)
        self.layout, self.system = make_layout(self.unknowns), System.empty(pattern, self.unknowns.free)
        self.pieces = cut_pieces(batches, pattern, self.layout)

        real = batches.length > 0
        slot_of_point = np.full(len(scene.points), -1)
        slot_of_point[batches.point[real]] = np.flatnonzero(real)
        self.tied_slots, self.tied_nodes = slot_of_point[tied], self.unknowns.point_node[tied]
        movable = (real & ~(fixed_points | tied)[batches.point]).astype(float)
        pull = aligned_zeros(len(real) if pulled.any() else 0, 6, LANES)
        points, self._spare = (
            Points(aligned_zeros(len(real), 3, LANES), aligned_zeros(batches.photo.size), movable, pull)
            for _ in range(2)
        )
        points.positions[:] = scene.points.take(batches.point, axis=0).mT
        rotations, translations = scene.cam_from_world[:, :, :3], scene.cam_from_world[:, :, 3:]
        centres = -np.linalg.solve(rotations, translations)[..., 0]  # exact even where a rotation was rounded
        self.current = self.candidate = Estimate(scene, rotations, centres, scene.lenses, points, slot_of_point)
        self._cost = math.nan
        self.restart(self.current)
        if not math.isfinite(self._cost):
            raise InputError("The scene's reprojection errors are too large to compute. Check its units and poses.")

    @cached_property
    def solver(self) -> Solver:
        return choose_solver(self.system, self.solver_name, self.observation_count)

    def restart(self, estimate: Estimate) -> None:
        """Take an estimate whose residuals are not known yet."""
        self.current = estimate
        self._evaluate(estimate, estimate.points, Damping(0.0, False), 0)
        self.accept()

    def set_loss(self, loss: Loss) -> None:
        self.loss = loss
        self._cost = self.cost_of(self.current)

    def cost_of(self, estimate: Estimate) -> float:
        costs = run(lambda piece: self._piece_cost(piece, estimate.points), self.pieces)
        return sum(costs) + prior_cost(self.priors, estimate)

    def linearise(self) -> float:
        return self._cost

    def build_system(self, point_damping: Damping, prior_weight: float = 1.0) -> float:
        """Returns what the points alone could gain."""
        estimate, views = self.current, self.views_of(self.current)
        set_pull_on_points(self.priors, estimate, prior_weight)
        common = views, estimate.points, self.loss
        gain = eliminate_points(self.batches, self.pieces, *common, point_damping, self.layout, self.system)
        if len(self.tied_slots):
            add_tied_points(self.tied_slots, self.tied_nodes, self.batches, *common, self.layout, self.system)
        add_priors(self.priors, estimate, self.unknowns, self.system, prior_weight)
        return gain

    def propose(self, damping: float) -> tuple[float, float]:
        point_damping = Damping(max(POINT_DAMPING_SHARE * damping, MIN_POINT_DAMPING), True)
        gain = self.build_system(point_damping)
        added_diagonal = damping * self.system.stiffness + 1e-100
        if (step := self.solver.solve(added_diagonal)) is None:
            return math.inf, math.inf
        gain += float((step * (self.system.descent + added_diagonal * step)).sum()) / 2
        moved, points = self.current.with_cameras_moved(self.unknowns, step), self.current.points
        if not (moved.lenses[:, (FX, FY)] > 0).all():
            return math.inf, gain
        if len(self.tied_slots):
            points = points._replace(positions=points.positions.copy())
            points.positions.mT[np.divmod(self.tied_slots, LANES)] += step[self.tied_nodes, :3]
        return self._evaluate(moved, points, point_damping, MAX_POINT_STEPS), gain

    def accept(self) -> None:
        self._spare, self.current, self._cost = self.current.points, self.candidate, self._candidate_cost

    def views_of(self, estimate: Estimate) -> Floats:
        return make_views(estimate.rotations, estimate.centres, estimate.lenses[self.unknowns.camera_of_photo])

    def scene(self) -> Scene:
        """The current estimate. What could not move keeps its exact values."""
        estimate, start = self.current, self.current.start
        moved = (self.seen_photos & ~self.fixed_poses)[:, None, None]
        poses = np.where(moved, poses_from(estimate.rotations, estimate.centres), start.cam_from_world)
        points = estimate.points.positions.mT.reshape(-1, 3).take(estimate.slot_of_point, axis=0)
        points[~self.seen_points] = start.points[~self.seen_points]
        cameras = [
            camera if node == NO_NODE else Camera.from_lens(camera.model, camera.width, camera.height, lens)
            for camera, lens, node in zip(start.cameras, estimate.lenses, self.unknowns.camera_node, strict=True)
        ]
        return replace(start, cameras=cameras, cam_from_world=poses, points=points)

    def _evaluate(self, cameras: Estimate, points: Points, damping: Damping, max_steps: int) -> float:
        """Make the candidate from these cameras and from points moved to suit them, and return its cost."""
        old_views, views, new = self.views_of(self.current), self.views_of(cameras), self._spare
        min_gain = self.tolerance * self._cost / self.observation_count * LANES

        def move(piece: Piece) -> float:
            move_points(
                self.batches, piece.start, piece.stop, old_views, views, self.loss, damping, max_steps, min_gain,
                points, new, piece.work.scratch,
            )  # fmt: skip
            return self._piece_cost(piece, new)

        self.candidate = replace(cameras, points=new)
        self._candidate_cost = sum(run(move, self.pieces)) + prior_cost(self.priors, self.candidate)
        return self._candidate_cost

    def _piece_cost(self, piece: Piece, points: Points) -> float:
        first, last = self.batches.starts[[piece.start, piece.stop]] * LANES
        return total_cost(self.loss, points.squared[first:last])


def _points_with_priors(scene: Scene, priors: list[BoundPrior], ends: int) -> Mask:
    mask = np.zeros(len(scene.points), bool)
    for prior in priors:
        if prior.kind == "point" and prior.rows.ndim == ends:
            mask[prior.rows] = True
    return mask
