"""A quick look at whether a rolling shutter is worth an adjustment."""

import numpy as np

from tiepoint.arrays import Integers
from tiepoint.geometry.shutter import MOTION_SIZE
from tiepoint.mapping.draft import Draft
from tiepoint.mapping.refinement import LOSS_SCALE_SIGMAS

MAX_PHOTOS, MIN_OBSERVATIONS = 24, 60


def screened_gain(scene: Draft, photos: Integers) -> float:
    """The share of these photos' error, beyond chance, that motions explain while points and lenses are held."""
    gains, gradients = [], scene.readout_gradients
    for photo in photos[:: len(photos) // MAX_PHOTOS + 1]:
        if len(seen := np.flatnonzero(scene.photo_index == photo)) < MIN_OBSERVATIONS:
            continue
        pose, camera = scene.cam_from_world[photo], scene.cameras[scene.camera_of_photo[photo]]
        in_cam = scene.points[scene.point_index[seen]] @ pose[:, :3].T + pose[:, 3]
        distances = np.linalg.norm(in_cam, axis=1, keepdims=True)
        rays, precisions = in_cam / distances, camera.focal_length / scene.sigmas[seen, None]
        misses = np.nan_to_num(camera.unproject(scene.pixels[seen]) - rays) * precisions
        roots = (1 + np.sum(misses**2, axis=1, keepdims=True) / LOSS_SCALE_SIGMAS**2) ** -0.5
        by_shift = (np.eye(3) - rays[..., None] * rays[:, None]) * (distances.mean() / distances[..., None])
        by_pose = np.dstack([np.cross(rays[:, None], np.eye(3)), by_shift]) * (roots * precisions)[..., None]
        times = (scene.pixels[seen] @ gradients[photo] - 0.5)[:, None, None]
        jacobian, weighted = np.dstack([by_pose, times * by_pose]).reshape(3 * len(seen), -1), (misses * roots).ravel()
        explained = weighted @ jacobian @ np.linalg.lstsq(jacobian.T @ jacobian, jacobian.T @ weighted)[0]
        gains.append(explained / (weighted @ weighted + 1e-300) - MOTION_SIZE / (2 * len(seen)))
    return float(np.mean(gains or [0]))
