"""The seven ways in which a scene can turn, shift and grow without any pixel changing.

Covariances need them held wherever nothing else holds them.
"""

from dataclasses import dataclass

import numpy as np

from tiepoint.arrays import Floats, Integers, Mask
from tiepoint.bundle.estimate import Estimate
from tiepoint.bundle.priors import Dependence
from tiepoint.bundle.problem import BundleProblem
from tiepoint.bundle.unknowns import CENTRE, POSE_SIZE

FREEDOMS = 7
MIN_LEVERAGE = 1e-6  # a constraint that a unit motion changes by less does not hold it
_ENTRY_NAMES = (*(f"rotation about {axis}" for axis in "xyz"), *(f"centre's {axis}" for axis in "xyz"))


@dataclass(frozen=True)
class Motions:
    """Small similarities of the world about `origin`; a unit of each moves things at `reach` by about `reach`."""

    origin: Floats
    reach: float

    @classmethod
    def around(cls, positions: Floats) -> "Motions":
        origin = np.median(positions, axis=0)
        return cls(origin, float(np.linalg.norm(positions - origin, axis=1).mean()) or 1.0)

    def of_points(self, positions: Floats) -> Floats:
        offsets = positions - self.origin
        shifts = np.broadcast_to(self.reach * np.eye(3), (len(offsets), 3, 3))
        return np.concatenate([np.cross(offsets[:, None], np.eye(3)), shifts, offsets[..., None]], axis=2)

    def of_poses(self, centres: Floats) -> Floats:
        turns = np.broadcast_to(-np.eye(3, FREEDOMS), (len(centres), 3, FREEDOMS))
        return np.concatenate([turns, self.of_points(centres)], axis=1)

    def effect(self, dependence: Dependence, estimate: Estimate) -> Floats:
        if dependence.kind == "photo":
            return dependence.jacobians @ self.of_poses(estimate.centres[dependence.rows])
        return dependence.jacobians @ self.of_points(estimate.positions(dependence.rows))


def free_motions(constraints: list[Floats]) -> Floats:
    """As columns, the motions that change none of these quantities, which are given by their derivatives."""
    rows = np.vstack([np.zeros((FREEDOMS, FREEDOMS)), *(each.reshape(-1, FREEDOMS) for each in constraints)])
    _, strengths, directions = np.linalg.svd(rows, full_matrices=False)
    return directions[strengths < MIN_LEVERAGE].T


def held_growth(problem: BundleProblem, photos: Integers | Mask) -> Floats:
    """The constraint that a rig's known baseline puts on these photos' motions."""
    return np.eye(FREEDOMS)[-1] * bool(problem.rigs and problem.rigs.has_scale[photos].any())


def hold_gauge(problem: BundleProblem) -> tuple[Mask, str]:
    """The fewest pose entries (photos×6) to hold so that each connected part has one solution, also in words."""
    estimate, scene, parts = problem.current, problem.current.start, problem.parts
    held, phrases = np.zeros((scene.photo_count, POSE_SIZE), bool), []
    part_of = problem.part_of
    misses = [prior.misses(estimate) for prior in problem.priors if prior.can_place]
    for part in np.unique(parts[problem.seen_photos]):
        photos, points = np.flatnonzero(parts == part), np.flatnonzero(part_of["point"] == part)
        motions = Motions.around(
            np.vstack([estimate.centres[photos], estimate.positions(points[:: len(points) // 100 + 1])])
        )
        of_poses = motions.of_poses(estimate.centres[photos])
        of_poses[:, CENTRE] /= motions.reach
        fixed = problem.fixed_poses[photos]
        constraints = [
            of_poses[fixed],
            motions.of_points(scene.points[points[problem.fixed_points[points]]]) / motions.reach,
        ]
        for _, dependences in misses:
            effect = sum(
                motions.effect(each, estimate) * (part_of[each.kind][each.rows] == part)[:, None, None]
                for each in dependences
            )
            constraints.append(effect / np.linalg.norm(effect, axis=2, keepdims=True).clip(1e-300))
        is_led = problem.rigs.leaders[photos] != photos if problem.rigs else np.zeros(len(photos), bool)
        loose = (of_poses * ~is_led[:, None, None]) @ free_motions([*constraints, held_growth(problem, photos)])
        anchor = np.where(fixed | is_led, -1, problem.photo_observations[photos]).argmax()
        for _ in range(loose.shape[2]):
            leverage = np.linalg.norm(loose, axis=2)
            photo = anchor if leverage[anchor].max() > 0.1 * leverage.max() else leverage.max(axis=1).argmax()
            if leverage[photo, entry := leverage[photo].argmax()] > MIN_LEVERAGE:
                held[photos[photo], entry], along = True, loose[photo, entry] / leverage[photo, entry]
                loose -= (loose @ along)[..., None] * along
    for photo in np.flatnonzero(held.any(axis=1)):
        entries = ", ".join(name for name, is_held in zip(_ENTRY_NAMES, held[photo], strict=True) if is_held)
        phrases.append(f"the {'pose' if held[photo].all() else entries} of photo {photo}")
    return held, f"relative to {' and '.join(phrases)}" if phrases else "in the frame of the priors and what is fixed"
