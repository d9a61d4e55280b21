"""Moving a whole scene to where its priors like it best.

No pixel resists such a move, yet damped steps over all unknowns make it only slowly, and from another frame not at all.
"""

from dataclasses import dataclass, replace

import numpy as np

from tiepoint.arrays import Floats, Integers
from tiepoint.bundle.estimate import Estimate
from tiepoint.bundle.gauge import FREEDOMS, Motions
from tiepoint.bundle.prior_terms import prior_cost, weighted_misses
from tiepoint.bundle.priors import BoundPrior
from tiepoint.bundle.problem import BundleProblem
from tiepoint.estimation.levenberg_marquardt import minimise
from tiepoint.estimation.losses import SQUARED, Loss
from tiepoint.geometry.rotation import nearest_rotation, rotations_from_vectors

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


class _Placing:
    """The least-squares problem in the seven motions."""

    def __init__(self, start: _Placed, priors: list[BoundPrior]) -> None:
        self.current, self.candidate, self.priors = start, start, priors
        self.cost = minimise(self, 50, 1e-9, 1e-6).final_cost

    def linearise(self) -> float:
        self.motions, equations = Motions.around(self.current.centres), []
        for prior in self.priors:
            residuals, dependences = weighted_misses(prior, self.current)
            effect = sum(self.motions.effect(each, self.current) for each in dependences)
            equations.append(np.column_stack([np.reshape(effect, (-1, FREEDOMS)), residuals.ravel()]))
        jacobian, residuals = np.hsplit(np.vstack(equations), [FREEDOMS])
        self.normal, self.descent = jacobian.T @ jacobian, jacobian.T @ residuals[:, 0]
        return prior_cost(self.priors, self.current)

    def propose(self, damping: float) -> tuple[float, float]:
        added = max(damping, 1e-12) * self.normal.trace() + 1e-300
        step = np.linalg.solve(self.normal + added * np.eye(FREEDOMS), self.descent)
        origin, rotation = self.motions.origin, rotations_from_vectors(step[None, :3])[0]
        growth = np.exp(np.clip(step[6], -MAX_LOG_GROWTH, MAX_LOG_GROWTH))
        self.candidate = self.current.moved(rotation, growth, origin, origin + self.motions.reach * step[3:6])
        return prior_cost(self.priors, self.candidate), step @ (self.descent + added * step) / 2

    def accept(self) -> None:
        self.current = self.candidate

    def proceeds(self, iteration: int, cost: float) -> bool:
        return True


def place_by_priors(problem: BundleProblem, *, from_afar: bool) -> None:
    """Does nothing where a fixed pose or point pins the scene."""
    priors = [prior for prior in problem.priors if prior.kind != "camera" and prior.precision.any()]
    pinned = (problem.fixed_poses & problem.seen_photos).any() or (problem.fixed_points & problem.seen_points).any()
    if pinned or not priors:
        return
    priors = [prior.thinned(MAX_ROWS) for prior in priors]
    start = _Placed(**vars(problem.current), linear=np.eye(3), shift=np.zeros(3))
    best = _Placing(start, priors)
    # A robust prior may be too far away to pull, while a Gaussian one is bent by outliers: try from both.
    if from_afar and best.cost > 5 * sum(len(prior.rows) for prior in priors):
        gaussian = [replace(prior, loss=Loss(SQUARED, 1.0)) for prior in priors]
        other = _Placing(_Placing(_laid_over(start, priors), gaussian).current, priors)
        best = other if other.cost < best.cost else best
    placed, points = best.current, problem.current.points
    if not prior_cost(problem.priors, placed) < prior_cost(problem.priors, start):
        return
    points.positions[:] = placed.linear @ points.positions + placed.shift[:, None]
    left_out = problem.current.start.transformed(np.column_stack([placed.linear, placed.shift]))  # goes along
    problem.restart(replace(problem.current, start=left_out, rotations=placed.rotations, centres=placed.centres))


def _laid_over(start: _Placed, priors: list[BoundPrior]) -> _Placed:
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
    return start.moved(rotation, target.reach / source.reach, source.origin, target.origin)
