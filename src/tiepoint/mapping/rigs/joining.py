"""Laying together the models of cameras that do not overlap, by the motion that they share: hand-eye calibration."""

import numpy as np

from tiepoint.arrays import Floats, Integers
from tiepoint.geometry.rotation import nearest_rotation, rotations_from_vectors, vectors_from_rotations
from tiepoint.mapping.draft import Draft
from tiepoint.mapping.rigs.plan import NO_SENSOR, RigPlan

MIN_FRAMES = 4
TURN_SIGMA_RAD, PATH_SIGMA_SHARE = 0.005, 0.01  # of a model's poses; the latter as a share of its path's radius
MAX_MISS_SIGMAS, MAX_DOUBT_RAD = 5.0, np.radians(3)
STEPS, START_PATH_WEIGHT = 8, 0.01  # at the start the unknown lever spoils the paths, and not the axes


def joined(one: Draft, other: Draft, plan: RigPlan) -> Draft | None:
    """Both models' poses in the first's frame. None unless two cameras move as one, in a way that shows how."""
    frames, sensors = plan.frame_of_photo, plan.sensor_of_photo
    rows, others = np.nonzero(frames[one.photo_ids, None] == frames[other.photo_ids])
    ends = np.column_stack([sensors[one.photo_ids[rows]], sensors[other.photo_ids[others]]])
    if len(rows) < MIN_FRAMES or ends.min() == NO_SENSOR:
        return None
    pairs, counts = np.unique(ends, axis=0, return_counts=True)
    chosen, (first, second) = (ends == (pair := pairs[counts.argmax()])).all(axis=1), plan.cam_from_rig[pair, :, :3]
    if (
        chosen.sum() < MIN_FRAMES
        or (similarity := _fitted(one, rows[chosen], other, others[chosen], first @ second.T)) is None
    ):
        return None
    poses = np.vstack([one.cam_from_world, other.transformed(similarity).cam_from_world])
    return Draft.posed(np.r_[one.photo_ids, other.photo_ids], one.intrinsics + other.intrinsics, poses)


def _fitted(one: Draft, rows: Integers, other: Draft, others: Integers, one_from_other: Floats) -> Floats | None:
    """The similarity from the other's world. `one_from_other` is the rotation between the cameras, or NaN."""
    rotations, other_rotations = one.cam_from_world[rows, :, :3], other.cam_from_world[others, :, :3]
    (path, middle, radius), (other_path, other_middle, other_radius) = (
        _centred(one.centres[rows]),
        _centred(other.centres[others]),
    )
    # Two cameras on one rig turn about the same axes of the world, and go nearly the same way.
    axes, other_axes = (vectors_from_rotations(each.mT @ each[len(each) // 2]) for each in (rotations, other_rotations))
    is_given = np.isfinite(one_from_other).all()
    if is_given:
        turn = nearest_rotation((rotations.mT @ one_from_other @ other_rotations).sum(axis=0))
    else:
        turn = nearest_rotation(axes.T @ other_axes + START_PATH_WEIGHT * path.T @ other_path)

    # The unknowns of a step: a turn, a growth, a shift, and the lever between the cameras in the first's own frame.
    growth, count = 1.0, len(rows)
    for _ in range(STEPS):
        moved, turned = growth * other_path @ turn.T, other_axes @ turn.T
        by_path = np.dstack(
            [np.cross(moved[:, None], np.eye(3)), moved, np.tile(np.eye(3), (count, 1, 1)), -rotations.mT]
        )
        by_axes = np.dstack([np.cross(turned[:, None], np.eye(3)), np.zeros((count, 3, 7))])
        # What the motion leaves open, such as the lever's height on a car, stays small.
        priors = np.diag(np.r_[np.full(3, 1 / TURN_SIGMA_RAD if is_given else 1.0), 1, 0, 0, 0, 1, 1, 1])
        jacobian = np.vstack(
            [by_path.reshape(-1, 10) / PATH_SIGMA_SHARE, by_axes.reshape(-1, 10) / TURN_SIGMA_RAD, priors]
        )
        misses = np.r_[
            (path - moved).ravel() / PATH_SIGMA_SHARE, (axes - turned).ravel() / TURN_SIGMA_RAD, np.zeros(10)
        ]
        step = (covariance := np.linalg.inv(jacobian.T @ jacobian)) @ jacobian.T @ misses
        turn, growth = rotations_from_vectors(step[None, :3])[0] @ turn, growth * np.exp(np.clip(step[3], -1, 1))
    is_rigid = np.median(np.abs(misses - jacobian @ step)) < MAX_MISS_SIGMAS
    if not (is_rigid and np.linalg.eigvalsh(covariance[:4, :4]).max() < MAX_DOUBT_RAD**2):
        return None
    linear = growth * radius / other_radius * turn
    return np.column_stack([linear, middle + radius * step[4:7] - linear @ other_middle])


def _centred(centres: Floats) -> tuple[Floats, Floats, float]:
    middle, radius = centres.mean(axis=0), float(np.sqrt(centres.var(axis=0).sum())) or 1.0
    return (centres - middle) / radius, middle, radius
