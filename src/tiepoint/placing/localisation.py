"""The pose of one more photo in a finished scene, which stays as it is."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tiepoint.arrays import Floats, Integers
from tiepoint.bundle.adjust import adjust
from tiepoint.features.neighbours import match_descriptors
from tiepoint.features.verification import STRICT_RATIO
from tiepoint.geometry.camera import Camera
from tiepoint.mapping.poses.registration import MAX_CORRESPONDENCES, MIN_INLIERS, locate
from tiepoint.placing.uncertainty import Uncertainty
from tiepoint.scene.matches import Features, tolerance_px
from tiepoint.scene.scene import Scene

SETTLING_TOLERANCES = (4.0, 1.0, 0.25)  # the scale of the loss, which tightens as the focal length is found
LOSS_SCALE_MEDIANS, MIN_ERROR_PX = 2.0, 0.01
OWN_INTRINSICS: tuple[str, ...] = ("focal_length", "distortion")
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


def localize(
    scene: Scene, neighbours: Mapping[int, Features], features: Features, camera: Camera, *, is_known: bool
) -> Localization | None:
    """`neighbours` has the features of some of the scene's photos. `camera` is one of the scene's, or a guess."""
    keypoints, points = _correspondences(scene, neighbours, features)
    pixels, tolerance = features.keypoints[keypoints, :2].astype(float), tolerance_px(max(camera.width, camera.height))
    some = np.s_[:: len(pixels) // MAX_CORRESPONDENCES + 1]
    location = locate(pixels[some], scene.points[points[some]], camera, tolerance, may_zoom=True, seed=0)
    if location is None:
        return None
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
    if len(np.unique(pixels[inliers], axis=0)) < MIN_INLIERS:
        return None
    if is_known:
        shared = _settled(replace(best, cameras=[camera]), tolerance, ())
        own_error, shared_error = (np.median(each.reprojection_errors()[inliers]) for each in (best, shared))
        if shared_error < OWN_CAMERA_GAIN * own_error:
            best, free = shared, ()
    return _polished(scene, best.select_observations(inliers), points[inliers], free)


def _correspondences(scene: Scene, neighbours: Mapping[int, Features], features: Features) -> tuple[Integers, Integers]:
    """Keypoints, and the points that they match. Each point keeps its most distinct match."""
    found = []
    for photo, theirs in neighbours.items():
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


def _polished(scene: Scene, alone: Scene, points: Integers, free: tuple[str, ...]) -> Localization:
    """Adjust the photo with its points, held by the scene's other photos, so that their uncertainty counts too."""
    part, photo = scene.select_points(points), scene.photo_count
    joint = Scene(
        cameras=[*part.cameras, *alone.cameras],
        camera_of_photo=np.r_[part.camera_of_photo, len(part.cameras)],
        cam_from_world=np.concatenate([part.cam_from_world, alone.cam_from_world]),
        points=part.points,
        photo_index=np.r_[part.photo_index, np.full(len(points), photo)],
        point_index=np.r_[part.point_index, np.arange(len(points))],
        pixels=np.vstack([part.pixels, alone.pixels]),
    )
    errors = alone.reprojection_errors()
    options: dict[str, Any] = {
        "scale": LOSS_SCALE_MEDIANS * max(float(np.median(errors)), MIN_ERROR_PX),
        "fixed_poses": np.arange(photo),
        "free_intrinsics": [*([()] * len(part.cameras)), free],
    }
    joint = adjust(joint, **options).scene
    uncertainty = Uncertainty.of(joint, options)
    return Localization(
        joint.cam_from_world[photo],
        joint.centres[photo],
        joint.cameras[-1],
        uncertainty.pose_covariances[photo],
        float(uncertainty.position_sigmas[photo]),
        float(uncertainty.rotation_sigmas_deg[photo]),
        len(points),
        float(errors.mean()),
    )
