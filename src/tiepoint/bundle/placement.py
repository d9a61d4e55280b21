"""Moving each connected part of a scene, as a whole, to where its priors like it best.

No pixel resists such a move, yet damped steps over all unknowns make it only slowly, and from another frame not at all.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tiepoint.arrays import Floats, Integers, Mask
from tiepoint.bundle.estimate import Estimate
from tiepoint.bundle.gauge import FREEDOMS, Motions, free_motions, held_growth
from tiepoint.bundle.prior_terms import prior_cost, weighted_misses
from tiepoint.bundle.priors import BoundPrior
from tiepoint.bundle.problem import BundleProblem
from tiepoint.estimation.levenberg_marquardt import minimise
from tiepoint.estimation.losses import SQUARED, Loss
from tiepoint.geometry.rotation import nearest_rotation, rotations_from_vectors
from tiepoint.lanes import aligned_zeros

MAX_LOG_GROWTH = 2.0  # in one step
MAX_ROWS = 2000  # of a prior; one with more is strong enough to finish the move in the adjustment itself


@dataclass(frozen=True)
class _Placed(Estimate):
    """An estimate whose points have yet to follow its cameras, by this similarity."""

    linear: Floats
    shift: Floats

    def positions(self, points: Integers) -> Floats:
        return super().positions(points) @ self.linear.T + self.shift

    def moved(self, rotation: Floats, growth: float, origin: Floats, target: Floats) -> "_Placed":
        """Turned and grown about `origin`, which goes to `target`."""
        return replace(
            self,
            rotations=self.rotations @ rotation.T,
            centres=growth * (self.centres - origin) @ rotation.T + target,
            linear=growth * rotation @ self.linear,
            shift=growth * rotation @ (self.shift - origin) + target,
        )


class _Play(NamedTuple):
    """How a part may move. One fixed pose still lets it grow, and one or two fixed points let it turn."""

    photos: Mask
    pivot: Floats | None  # something fixed
    motions: Floats  # as columns, about the pivot


class _Placing:
    """The least-squares problem in the seven motions, or in those of them that are free."""

    def __init__(self, start: _Placed, priors: list[BoundPrior], play: _Play) -> None:
        self.current, self.candidate, self.priors, self.play = start, start, priors, play
        self.cost = minimise(self, 50, 1e-9, 1e-6).final_cost

    def linearise(self) -> float:
        self.motions, equations = Motions.around(self.current.centres[self.play.photos]), []
        if self.play.pivot is not None:
            self.motions = replace(self.motions, origin=self.play.pivot)
        for prior in self.priors:
            residuals, dependences = weighted_misses(prior, self.current)
            effect = sum(self.motions.effect(each, self.current) for each in dependences)
            equations.append(np.column_stack([np.reshape(effect, (-1, FREEDOMS)), residuals.ravel()]))
        jacobian, residuals = np.hsplit(np.vstack(equations), [FREEDOMS])
        self.stiffness, jacobian = np.square(jacobian).sum(), jacobian @ self.play.motions
        self.normal, self.descent = jacobian.T @ jacobian, jacobian.T @ residuals[:, 0]
        return prior_cost(self.priors, self.current)

    def propose(self, damping: float) -> tuple[float, float]:
        added = max(damping, 1e-12) * self.stiffness + 1e-300
        free_step = np.linalg.solve(self.normal + added * np.eye(len(self.normal)), self.descent)
        step = self.play.motions @ free_step
        origin, rotation = self.motions.origin, rotations_from_vectors(step[None, :3])[0]
        growth = np.exp(np.clip(step[6], -MAX_LOG_GROWTH, MAX_LOG_GROWTH))
        self.candidate = self.current.moved(rotation, growth, origin, origin + self.motions.reach * step[3:6])
        return prior_cost(self.priors, self.candidate), free_step @ (self.descent + added * free_step) / 2

    def accept(self) -> None:
        self.current = self.candidate

    def proceeds(self, iteration: int, cost: float) -> bool:
        return True


def place_by_priors(problem: BundleProblem, *, from_afar: bool) -> None:
    """As far as fixed poses and points allow."""
    priors = [prior for prior in problem.priors if prior.can_place and prior.precision.any()]
    parts = [problem.part_of[prior.kind][prior.ends] for prior in priors]
    for part in sorted({each for ends in parts for each in np.unique(ends).tolist()} - {-1}):
        own = [prior.without((ends != part).any(axis=1)) for prior, ends in zip(priors, parts, strict=True)]
        own = [prior.thinned(MAX_ROWS) for prior in own if prior.precision.any()]
        if own and (play := _play_of(problem, part)).motions.size:
            _place(problem, part, _best_placing(problem.current, own, play, from_afar))


def _play_of(problem: BundleProblem, part: int) -> _Play:
    estimate, photos = problem.current, problem.parts == part
    centres = estimate.centres[photos & problem.fixed_poses]
    points = estimate.start.points[(problem.part_of["point"] == part) & problem.fixed_points]
    if not len(pins := np.vstack([centres, points])):
        return _Play(photos, None, np.eye(FREEDOMS)[:, held_growth(problem, photos) == 0])
    motions = Motions(pins[0], Motions.around(np.vstack([estimate.centres[photos], pins])).reach)
    constraints = [motions.of_poses(centres[:1])[:, :3], motions.of_points(pins) / motions.reach]
    return _Play(photos, pins[0], free_motions([*constraints, held_growth(problem, photos)]))


def _best_placing(estimate: Estimate, priors: list[BoundPrior], play: _Play, from_afar: bool) -> _Placed:
    start = _Placed(**vars(estimate), linear=np.eye(3), shift=np.zeros(3))
    best = _Placing(start, priors, play)
    # A robust prior may be too far away to pull, while a Gaussian one is bent by outliers: try from both.
    if from_afar and best.cost > 5 * sum(np.count_nonzero(prior.precision.any(axis=1)) for prior in priors):
        gaussian = [replace(prior, loss=Loss(SQUARED, 1.0)) for prior in priors]
        laid = _laid_over(start, priors, may_grow=play.motions[-1].any()) if play.pivot is None else start
        other = _Placing(_Placing(laid, gaussian, play).current, priors, play)
        best = other if other.cost < best.cost else best
    return best.current


def _place(problem: BundleProblem, part: int, placed: _Placed) -> None:
    """Move the part, if that lowers the cost of all the priors. What is left out goes along with the first."""
    old, members = problem.current, (part, -1) if part == 0 else (part,)
    photos = np.isin(problem.parts, members) & ~problem.fixed_poses
    points = np.isin(problem.part_of["point"], members) & ~problem.fixed_points
    moved = old.start.transformed(np.column_stack([placed.linear, placed.shift]))
    positions = aligned_zeros(*old.points.positions.shape)
    positions[:] = placed.linear @ old.points.positions + placed.shift[:, None]
    np.copyto(positions, old.points.positions, where=~points[problem.batches.point][:, None])
    new = replace(
        old,
        start=replace(
            old.start,
            cam_from_world=np.where(photos[:, None, None], moved.cam_from_world, old.start.cam_from_world),
            points=np.where(points[:, None], moved.points, old.start.points),
        ),
        rotations=np.where(photos[:, None, None], placed.rotations, old.rotations),
        centres=np.where(photos[:, None], placed.centres, old.centres),
        points=old.points._replace(positions=positions),
    )
    if prior_cost(problem.priors, new) < prior_cost(problem.priors, old):
        if (motions := new.readout_motions) is not None:
            growth = np.where(photos[:, None], np.repeat([1, np.linalg.norm(placed.linear[0])], 3), 1)
            new = replace(new, readout_motions=motions * growth)
        problem.restart(new)


def _laid_over(start: _Placed, priors: list[BoundPrior], *, may_grow: bool) -> _Placed:
    """With the middle, size and best rotation of the positions that priors give."""
    sources, targets = np.empty((0, 3)), np.empty((0, 3))
    for prior in priors:
        if prior.mean.ndim == 2:
            known = (prior.precision > 0).all(axis=1)
            here = start.positions(prior.rows) if prior.kind == "point" else start.centres[prior.rows]
            sources, targets = np.vstack([sources, here[known]]), np.vstack([targets, prior.mean[known]])
    if len(sources) < 2:
        return start
    source, target = Motions.around(sources), Motions.around(targets)
    rotation = nearest_rotation((targets - targets.mean(axis=0)).T @ (sources - sources.mean(axis=0)))
    return start.moved(rotation, target.reach / source.reach if may_grow else 1.0, source.origin, target.origin)
