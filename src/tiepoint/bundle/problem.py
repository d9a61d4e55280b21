"""A scene as the least-squares problem that the Levenberg-Marquardt driver steps through."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from tiepoint.arrays import Floats, Integers, Mask
from tiepoint.bundle.batches import make_batches
from tiepoint.bundle.elimination import Piece, cut_pieces, eliminate_points
from tiepoint.bundle.estimate import Estimate
from tiepoint.bundle.linearisation import make_layout
from tiepoint.bundle.pattern import order_nodes
from tiepoint.bundle.points import Damping, Points, move_points
from tiepoint.bundle.prior_terms import add_priors, prior_cost, prior_edges, set_pull_on_points
from tiepoint.bundle.priors import BoundPrior
from tiepoint.bundle.projection import make_views
from tiepoint.bundle.rig_system import RigSolver
from tiepoint.bundle.solvers import Solver, choose_solver
from tiepoint.bundle.system import System
from tiepoint.bundle.tied_points import add_tied_points
from tiepoint.bundle.tracks import connected_parts, usable_tracks
from tiepoint.bundle.unknowns import NO_NODE, FreeTerms, choose_unknowns
from tiepoint.bundle.weighting import total_cost
from tiepoint.errors import EstimationError, InputError
from tiepoint.estimation.losses import SQUARED, Loss
from tiepoint.geometry.camera import Camera
from tiepoint.geometry.graphs import component_labels
from tiepoint.geometry.lens import FX, FY
from tiepoint.geometry.pose import poses_from
from tiepoint.lanes import LANES, aligned_zeros
from tiepoint.parallel import run
from tiepoint.scene.rigs import Rigs, first_in_frame
from tiepoint.scene.scene import Scene

POINT_DAMPING_SHARE = 1e-2  # of the cameras' damping: a point checks its own steps
MIN_POINT_DAMPING = 1e-12
MAX_POINT_STEPS = 5  # for each step of the cameras

# Where tracks are long the matrix is most of an iteration's work, and after a small, good step it serves again.
MIN_PRODUCTS_TO_REUSE = 6  # for each observation
MAX_GAIN_TO_REUSE = 0.1  # as a share of the cost
MIN_QUALITY_TO_REUSE = 0.7  # the gain as a share of its prediction


class BundleProblem:
    """Holds the current estimate and one candidate."""

    def __init__(
        self,
        scene: Scene,
        fixed_poses: Mask,
        fixed_points: Mask,
        free_terms: FreeTerms,
        priors: list[BoundPrior],
        solver_name: str,
        fixed_mountings: Mask,
        motion_size: int,
    ) -> None:
        self.given_priors, self.solver_name, self.loss, self.tolerance = priors, solver_name, Loss(SQUARED, 1.0), 0.0
        self.proceeds: Callable[[int, float], bool] = lambda iteration, cost: True
        pulled, tied = (_points_with_priors(scene, priors, ends) for ends in (1, 2))
        tracks = usable_tracks(scene, fixed_points | pulled)
        self.behind, self.parts = tracks.behind, connected_parts(tracks)
        self.photo_observations, self.observation_count = tracks.per_photo, int(tracks.starts[-1])
        self.seen_photos, self.seen_points = tracks.per_photo > 0, np.diff(tracks.starts) > 0
        if not self.observation_count:
            raise EstimationError(
                f"Nothing to adjust: none of the {len(scene.points)} points lies in front of two photos that see "
                "it. Check that poses are cam_from_world, with the camera looking along +z."
            )
        self.fixed_poses, self.fixed_points = fixed_poses, fixed_points
        tied &= self.seen_points & ~fixed_points
        self.rigs: Rigs | None = None
        if scene.frame_of_photo is not None and not fixed_poses.all():
            scene = self._with_rigs(
                scene, scene.frame_of_photo, free_terms.lens[scene.camera_of_photo], fixed_mountings
            )
        motion_size *= scene.readout_motions is not None and not fixed_poses.all()
        unknowns = choose_unknowns(scene, self.seen_photos, fixed_poses, free_terms, tied, motion_size)
        self._readout_gradients = None if scene.readout_motions is None else scene.readout_gradients
        self.unknowns, pattern = order_nodes(unknowns, tracks, fixed_points | tied, prior_edges(priors, unknowns))
        self.batches = batches = make_batches(scene, tracks, self.unknowns.photo_node)
        self.layout, self.system = make_layout(self.unknowns), System.empty(pattern, self.unknowns.free)
        self.pieces = cut_pieces(batches, pattern, self.layout)

        self.current = self.candidate = Estimate.of(scene, batches, fixed_points | tied, has_pull=bool(pulled.any()))
        self.tied_slots, self.tied_nodes = self.current.slot_of_point[tied], self.unknowns.point_node[tied]
        # What a prior cannot move must neither drag the rest along nor add a constant that hides the cost's fall.
        self.idle_rows = [self._idle_rows(prior) for prior in priors]
        self.priors = [prior.without(idle) for prior, idle in zip(priors, self.idle_rows, strict=True)]
        points = self.current.points
        self._spare = points._replace(
            positions=aligned_zeros(*points.positions.shape), squared=aligned_zeros(len(points.squared))
        )
        products = np.square(batches.length, dtype=float).sum() / 2
        self._tracks_are_long = products > MIN_PRODUCTS_TO_REUSE * self.observation_count
        self._cost, self._reuses_matrix = math.nan, False
        self.restart(self.current)
        if not math.isfinite(self._cost):
            raise InputError("The scene's reprojection errors are too large to compute. Check its units and poses.")

    @cached_property
    def solver(self) -> Solver | RigSolver:
        return self.solver_of(
            self.system, lambda system: choose_solver(system, self.solver_name, self.observation_count)
        )

    def solver_of(self, system: System, solver_for: Callable[[System], Solver]) -> Any:
        """What `solver_for` makes of the system, behind a `RigSolver` where there are rigs."""
        if self.rigs is None:
            return solver_for(system)
        return RigSolver(system, self.rigs, self.unknowns.photo_node, lambda: self.current, solver_for)

    @cached_property
    def part_of(self) -> dict[str, Integers]:
        """The connected part of each "photo" and each "point"; -1 for one that is left out."""
        of_point = np.full(len(self.seen_points), -1)
        of_point[self.batches.point] = self.parts[self.batches.photo[self.batches.starts[:-1]]]
        return {"photo": self.parts, "point": of_point}

    def restart(self, estimate: Estimate) -> None:
        """Take an estimate whose residuals are not known yet."""
        self.current = estimate
        self._evaluate(estimate, estimate.points, Damping(0.0, False), 0)
        self.accept()

    def set_loss(self, loss: Loss) -> None:
        self.loss, self._reuses_matrix = loss, False
        costs = run(lambda piece: self._piece_cost(piece, self.current.points), self.pieces)
        self._cost = sum(costs) + prior_cost(self.priors, self.current)

    def linearise(self) -> float:
        """The work waits for `propose`, since eliminating the points depends on the damping."""
        return self._cost

    def fill(self, system: System, point_damping: Damping, prior_weight: float = 1.0) -> float:
        """Linearise at the current estimate. Returns what the points alone could gain."""
        estimate = self.current
        set_pull_on_points(self.priors, estimate, prior_weight)
        views, points, loss = self.views_of(estimate), estimate.points, self.loss
        gain = eliminate_points(self.batches, self.pieces, views, points, loss, point_damping, self.layout, system)
        if len(self.tied_slots):
            add_tied_points(self.tied_slots, self.tied_nodes, self.batches, views, points, loss, self.layout, system)
        add_priors(self.priors, estimate, self.unknowns, system, prior_weight)
        return gain

    def propose(self, damping: float) -> tuple[float, float]:
        point_damping = Damping(max(POINT_DAMPING_SHARE * damping, MIN_POINT_DAMPING), True)
        if not len(self.system.free):  # only points move, and each checks its own steps
            set_pull_on_points(self.priors, self.current, 1.0)
            cost = self._evaluate(self.current, self.current.points, point_damping, MAX_POINT_STEPS)
            return cost, self._cost - cost
        reusing, self._reuses_matrix = self._reuses_matrix, False
        system = self.system.without_matrix() if reusing else self.system
        predicted = self.fill(system, point_damping)
        if not reusing:
            self._added_diagonal = damping * system.stiffness + 1e-100
            if not self.solver.factor(self._added_diagonal):
                return math.inf, math.inf
        step = self.solver.solve(system.descent)
        predicted += float((step * (system.descent + self._added_diagonal * step)).sum()) / 2
        moved, points = self.current.with_cameras_moved(self.unknowns, step), self.current.points
        if self.rigs:  # the step keeps frames rigid to the first order only
            poses = moved.rotations, moved.centres
            rotations, centres = self.rigs.rigid(*poses, self.rigs.mountings(*poses))
            moved = replace(moved, rotations=rotations, centres=centres)
        if not (moved.lenses[:, (FX, FY)] > 0).all():
            return math.inf, predicted
        if len(self.tied_slots):
            points = points._replace(positions=points.positions.copy())
            points.positions.mT[np.divmod(self.tied_slots, LANES)] += step[self.tied_nodes, :3]
        cost = self._evaluate(moved, points, point_damping, MAX_POINT_STEPS)
        if self._tracks_are_long and not reusing:
            self._reuses_matrix = MIN_QUALITY_TO_REUSE * predicted < self._cost - cost < MAX_GAIN_TO_REUSE * cost
        return cost, predicted

    def accept(self) -> None:
        self._spare, self.current, self._cost = self.current.points, self.candidate, self._candidate_cost

    def views_of(self, estimate: Estimate) -> Floats:
        motions, lenses = estimate.readout_motions, estimate.lenses[self.unknowns.camera_of_photo]
        readouts = None if motions is None else np.hstack([motions, np.asarray(self._readout_gradients)])
        return make_views(estimate.rotations, estimate.centres, lenses, readouts)

    def scene(self) -> Scene:
        """The current estimate. What could not move keeps its exact values."""
        estimate, start = self.current, self.current.start
        rigs, leaders = self.rigs, self.rigs.leaders if self.rigs else slice(None)
        moved = ((self.seen_photos | self.fixed_poses)[leaders] & ~self.fixed_poses)[:, None, None]
        poses = np.where(moved, poses_from(estimate.rotations, estimate.centres), start.cam_from_world)
        points = estimate.points.positions.mT.reshape(-1, 3).take(estimate.slot_of_point, axis=0)
        points[~self.seen_points] = start.points[~self.seen_points]
        is_calibrated = self.unknowns.column_node.max(axis=1, initial=NO_NODE) > NO_NODE
        cameras = [
            Camera.from_lens(camera.model, camera.width, camera.height, lens) if is_free else camera
            for camera, lens, is_free in zip(start.cameras, estimate.lenses, is_calibrated, strict=True)
        ]
        return replace(
            start,
            cameras=cameras,
            cam_from_world=poses,
            points=points,
            cam_from_rig=rigs.mountings(estimate.rotations, estimate.centres) if rigs else start.cam_from_rig,
            readout_motions=estimate.readout_motions,
        )

    def _with_rigs(self, scene: Scene, frames: Integers, sensors: Integers, fixed_mountings: Mask) -> Scene:
        """Find the rigs, and return the scene with its frames made rigid. Cameras that share a lens are one sensor."""
        seen, fixed = self.seen_photos, self.fixed_poses
        rigs = Rigs.of(frames, sensors, scene.mountings, fixed_mountings, seen, fixed)
        if not rigs.is_mounted.any():
            return scene
        self.rigs, links = rigs, np.column_stack([self.parts, self.parts[first_in_frame(frames, ~seen)]])[seen]
        joined = np.unique(component_labels(links.astype(np.int64), self.parts.max() + 1), return_inverse=True)[1]
        self.parts = np.where(seen, joined[self.parts], -1)
        poses = poses_from(*rigs.rigid(scene.cam_from_world[:, :, :3], scene.centres, rigs.given))
        if (contradicted := fixed & ~np.isclose(poses, scene.cam_from_world, atol=1e-6).all(axis=(1, 2))).any():
            raise InputError(
                f"Photo {contradicted.argmax()} is fixed, but cam_from_rig puts it elsewhere in its frame."
            )
        return replace(scene, cam_from_world=np.where(fixed[:, None, None], scene.cam_from_world, poses))

    def _idle_rows(self, prior: BoundPrior) -> Mask:
        """Those that bear only on what is held, or on something that is left out."""
        if prior.kind == "camera":
            by_column = prior.measure(self.current, prior.rows, prior.mean).dependences[0].jacobians[:, 0]
            is_free = self.unknowns.column_node[prior.rows] > NO_NODE
            return np.count_nonzero(is_free * by_column[:, self.unknowns.directions], axis=1) == 0
        if prior.kind == "readout" and not self.unknowns.motion_size:
            return np.ones(len(prior.rows), bool)
        is_photo, ends = prior.kind != "point", prior.ends
        fixed, seen = (self.fixed_poses, self.seen_photos) if is_photo else (self.fixed_points, self.seen_points)
        return np.asarray(fixed[ends].all(axis=1) | ~(fixed[ends] | seen[ends]).all(axis=1))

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
