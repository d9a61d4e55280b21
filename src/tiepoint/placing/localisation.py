"""The pose of one more photo in a finished scene, which stays as it is."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tiepoint.arrays import Floats, Integers
from tiepoint.bundle.adjust import adjust
from tiepoint.bundle.covariance import pose_by_world_motion
from tiepoint.bundle.simulation import sample_errors
from tiepoint.bundle.unknowns import CENTRE, ROTATION
from tiepoint.errors import EstimationError
from tiepoint.features.neighbours import match_descriptors
from tiepoint.features.verification import STRICT_RATIO
from tiepoint.geometry.camera import Camera
from tiepoint.mapping.calibration.record import Calibration
from tiepoint.mapping.poses.registration import MAX_CORRESPONDENCES, MIN_INLIERS, locate
from tiepoint.mapping.poses.visibility import lacks_much
from tiepoint.mapping.uncertainty import MAX_ROTATION_SIGMA_DEG, generalised, largest_sigmas
from tiepoint.scene.matches import Features, tolerance_px
from tiepoint.scene.scene import Scene

SETTLING_TOLERANCES = (4.0, 1.0, 0.25)  # the scale of the loss, which tightens as the focal length is found
LOSS_SCALE_MEDIANS, MIN_ERROR_PX = 2.0, 0.01
OWN_INTRINSICS: tuple[str, ...] = ("focal_length", "distortion")
TOO_FEW = "too few of its features fit the model's points"
MIN_SETTLED_SHARE = 0.2  # of the correspondences, within the tolerance once the pose is refined
MAX_SIGMA_DISTANCES = 0.2  # as a share of the distance to its points
DRAWS = 2  # of error samples
OWN_CAMERA_GAIN = 1.2  # in the median error, by which a calibration of its own must beat one of the scene's


@dataclass(frozen=True, eq=False)
class Localization:
    cam_from_world: Floats
    position: Floats
    camera: Camera
    covariance: Floats  # 6×6, over a small rotation applied on the left, then the translation
    position_sigma: float  # along the least certain direction
    rotation_sigma_deg: float
    inliers: int
    error_px: float  # their mean


class Neighbour(NamedTuple):
    """One of the scene's photos."""

    features: Features
    position_sigma: float
    rotation_sigma_deg: float


def localize(
    scene: Scene, neighbours: Mapping[int, Neighbour], features: Features, camera: Camera, *, is_known: bool
) -> Localization:
    """`camera` is one of the scene's, or a guess. Raises EstimationError with the reason, for a sentence to end on."""
    keypoints, points = _correspondences(scene, neighbours, features)
    pixels, tolerance = features.keypoints[keypoints, :2].astype(float), tolerance_px(max(camera.width, camera.height))
    some = np.s_[:: len(pixels) // MAX_CORRESPONDENCES + 1]
    location = locate(
        pixels[some], scene.points[points[some]], camera, tolerance, may_zoom=not camera.is_spherical, seed=0
    )
    if location is None:
        raise EstimationError(TOO_FEW)
    start = Scene(
        cameras=[location.camera],
        camera_of_photo=np.zeros(1, int),
        cam_from_world=location.cam_from_world[None],
        points=scene.points[points],
        photo_index=np.zeros(len(points), int),
        point_index=np.arange(len(points)),
        pixels=pixels,
    )
    best, free = _settled(start, tolerance, OWN_INTRINSICS), OWN_INTRINSICS
    inliers = best.reprojection_errors() < tolerance
    if len(np.unique(pixels[inliers], axis=0)) < MIN_INLIERS or inliers.mean() < MIN_SETTLED_SHARE:
        raise EstimationError(TOO_FEW)
    if is_known:
        shared = _settled(replace(best, cameras=[camera]), tolerance, ())
        own_error, shared_error = (np.median(each.reprojection_errors()[inliers]) for each in (best, shared))
        if shared_error < OWN_CAMERA_GAIN * own_error:
            best, free = shared, ()
    theirs = np.flatnonzero(np.isin(scene.photo_index, list(neighbours)))
    if lacks_much(scene, theirs, best.cameras[0], best.cam_from_world[0], features.keypoints[:, :2], pixels[inliers]):
        raise EstimationError(
            "it fits only what may be a repeated structure, and lacks the rest of what it should show"
        )
    joint = _joint_scene(scene, best.select_observations(inliers), points[inliers], free)
    covariance = _own_covariance(joint, free)
    position_sigma, rotation_sigma_deg = _sigmas(covariance)
    if (
        position_sigma > MAX_SIGMA_DISTANCES * best.select_observations(inliers).viewing_distance
        or rotation_sigma_deg > MAX_ROTATION_SIGMA_DEG
    ):
        raise EstimationError("its matches are too few or too close together to determine a pose")

    of_model = [(np.radians(each.rotation_sigma_deg), each.position_sigma) for each in neighbours.values()]
    covariance += np.diag(np.repeat(np.median(of_model, axis=0) ** 2, 3))
    by_motion = pose_by_world_motion(joint.cam_from_world[-1:, :, :3], joint.centres[-1:])[0]
    errors = joint.reprojection_errors()[joint.photo_index == joint.photo_count - 1]
    return Localization(
        joint.cam_from_world[-1],
        joint.centres[-1],
        joint.cameras[-1],
        by_motion @ covariance @ by_motion.T,
        *_sigmas(covariance),
        len(errors),
        float(errors.mean()),
    )


def _correspondences(
    scene: Scene, neighbours: Mapping[int, Neighbour], features: Features
) -> tuple[Integers, Integers]:
    """Keypoints, and the points that they match. Each point keeps its most distinct match."""
    found = []
    for photo, (theirs, *_) in neighbours.items():
        rows = scene.photo_index == photo
        point_of_keypoint = np.full(len(theirs.keypoints), -1)
        point_of_keypoint[np.asarray(scene.keypoint_index)[rows]] = scene.point_index[rows]
        matches, ratios = match_descriptors(features.descriptors, theirs.descriptors, STRICT_RATIO)
        found.append((matches[:, 0], point_of_keypoint[matches[:, 1]], ratios))
    keypoints, points, ratios = map(np.concatenate, zip(*found, strict=True))
    order = np.argsort(ratios, kind="stable")
    distinct, first = np.unique(points[order], return_index=True)
    return keypoints[order[first]][distinct >= 0], distinct[distinct >= 0]


def _settled(alone: Scene, tolerance_px: float, free: tuple[str, ...]) -> Scene:
    for share in SETTLING_TOLERANCES:
        alone = adjust(alone, "cauchy", share * tolerance_px, free_intrinsics=free, fixed_points=True).scene
    return alone


def _joint_scene(scene: Scene, alone: Scene, points: Integers, free: tuple[str, ...]) -> Scene:
    """The photo, last, adjusted with its points. The scene's photos hold those, so that their uncertainty counts."""
    part, photo = scene.select_points(points), scene.photo_count
    joint = Scene(
        cameras=[*part.cameras, *alone.cameras],
        camera_of_photo=np.r_[part.camera_of_photo, len(part.cameras)],
        cam_from_world=np.concatenate([part.cam_from_world, alone.cam_from_world]),
        points=part.points,
        photo_index=np.r_[part.photo_index, np.full(len(points), photo)],
        point_index=np.r_[part.point_index, np.arange(len(points))],
        pixels=np.vstack([part.pixels, alone.pixels]),
        sigmas=np.full(len(part.pixels) + len(points), max(np.median(alone.reprojection_errors()), MIN_ERROR_PX)),
    )
    joint = joint.select_photos(joint.observations_per_photo > 0).pruned()
    held = [*([()] * (len(joint.cameras) - 1)), free]
    return adjust(
        joint, scale=LOSS_SCALE_MEDIANS, fixed_poses=np.arange(joint.photo_count - 1), free_intrinsics=held
    ).scene


def _own_covariance(joint: Scene, free: tuple[str, ...]) -> Floats:
    """Of the last photo's turn and shift, against the others."""
    calibrations = [Calibration(camera, camera.focal_length, frozenset()) for camera in joint.cameras]
    calibrations[-1] = Calibration(joint.cameras[-1]) if free else calibrations[-1]
    general, options = generalised(joint, calibrations)
    options = replace(options, scale=LOSS_SCALE_MEDIANS, fixed_poses=np.arange(joint.photo_count - 1))
    draws = [sample_errors(general, options, rng).poses[-1] for rng in np.random.default_rng(0).spawn(DRAWS)]
    return (samples := np.hstack(draws)) @ samples.T / samples.shape[1]


def _sigmas(covariance: Floats) -> tuple[float, float]:
    position, rotation = largest_sigmas(np.array([covariance[CENTRE, CENTRE], covariance[ROTATION, ROTATION]]))
    return float(position), float(np.degrees(rotation))
