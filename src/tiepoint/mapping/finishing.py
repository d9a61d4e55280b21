"""From calibrated poses to the finished scene: every track, completed and sharpened, in one last adjustment."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tiepoint.mapping.completion import complete_tracks
from tiepoint.mapping.draft import Draft
from tiepoint.mapping.keypoints import Keypoints
from tiepoint.mapping.piece import Job, confirmed_graph
from tiepoint.mapping.refinement import refine
from tiepoint.mapping.structure import triangulate, without_outliers
from tiepoint.mapping.subpixel import align_observations
from tiepoint.mapping.tracks import build_tracks
from tiepoint.photos.photo import Photo
from tiepoint.scene.matches import Features
from tiepoint.scene.scene import Scene

TOLERANCES = 0.75
OUTLIER_MEDIANS, MIN_OUTLIER_PX = 8.0, 1.0


def finish(job: Job, scene: Draft, features: Sequence[Features]) -> Scene:
    keypoints = job.graph.keypoints
    scene = triangulate(scene, build_tracks(*confirmed_graph(scene, job.graph)), keypoints, TOLERANCES)
    scene = triangulate(scene, complete_tracks(scene, job.graph, features, TOLERANCES), keypoints, TOLERANCES)
    scene = align_observations(scene, keypoints, job.photos)
    scene = refine(scene, job.photos, tolerance=1e-3)
    usual = np.median(scene.reprojection_errors() / scene.sigmas)
    scene = without_outliers(
        scene,
        np.clip(
            OUTLIER_MEDIANS * usual * scene.sigmas,
            MIN_OUTLIER_PX,
            keypoints.tolerances_px[scene.photo_ids][scene.photo_index],
        ),
    )
    return _published(scene.select_photos(np.argsort(scene.photo_ids)), keypoints, job.photos)


def _published(scene: Draft, keypoints: Keypoints, photos: Sequence[Photo]) -> Scene:
    """With names and colours, and keypoints numbered within their photos."""
    pixels = keypoints.pixels.astype(float)
    pixels[scene.keypoint_index] = scene.pixels
    starts = np.r_[0, scene.track_lengths.cumsum()[:-1]]
    colour_sums = np.add.reduceat(keypoints.colours[scene.keypoint_index], starts, dtype=np.int32)
    return replace(
        Scene(**vars(scene)),
        names=[photos[each].name for each in scene.photo_ids],
        colours=np.rint(colour_sums / scene.track_lengths[:, None]),
        keypoints=[pixels[keypoints.start[each] : keypoints.start[each + 1]] for each in scene.photo_ids],
        keypoint_index=scene.keypoint_index - keypoints.start[scene.photo_ids][scene.photo_index],
    )
