"""Keypoints and matches made from known scenes, so that the mapper can be tested without photos."""

from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np
from photographs import distances_after_similarity

import tiepoint as tp
from tiepoint.geometry.pose import centres_of
from tiepoint.photos.photo import Photo
from tiepoint.scene.matches import Features, Pair

CAMERA = tp.Camera("SIMPLE_RADIAL", 1000, 750, [850, 500, 375, -0.04])


@dataclass
class Capture:
    poses: np.ndarray
    photos: list
    features: list
    seen: list  # for each photo, the point of each keypoint
    pairs: list

    def inputs(self):
        return self.photos, self.features, self.pairs

    def position_errors(self, scene):
        return distances_after_similarity(scene.centres, centres_of(self.poses)[scene.photo_ids])

    def pair(self, first, second, matches):
        """With the fundamental matrix of the eight-point method, which knows nothing of the truth."""
        a, b = (
            np.c_[self.features[photo].keypoints[rows, :2] / 1000, np.ones(len(rows))]
            for photo, rows in zip((first, second), matches.T, strict=True)
        )
        u, s, vt = np.linalg.svd(
            np.linalg.svd((b[:, :, None] * a[:, None]).reshape(-1, 9), full_matrices=False)[2][-1].reshape(3, 3)
        )
        unit = np.diag([1e-3, 1e-3, 1])
        return Pair(first, second, matches.astype(np.int32), unit @ u @ np.diag([*s[:2], 0]) @ vt @ unit)

    def add_false_pair(self, first, second, like):
        """Repeated structure: `second` gets copies of keypoints with which photo `like` matches `first`."""
        model = next(pair for pair in self.pairs if (pair.first, pair.second) == (first, like))
        rows, own = model.matches[:60], self.features[second]
        self.features[second] = features_at(np.r_[own.keypoints[:, :2], self.features[like].keypoints[rows[:, 1], :2]])
        self.pairs.append(self.pair(first, second, np.c_[rows[:, 0], len(own.keypoints) + np.arange(len(rows))]))


def features_at(pixels):
    return Features(
        np.c_[pixels, np.ones_like(pixels)].astype("f4"), np.empty((0, 128), "u1"), np.zeros((len(pixels), 3), "u1")
    )


def points_ahead(poses, rng, per_photo=80, depths=(15, 25)):
    in_cam = rng.uniform([-0.6, -0.45, 1], [0.6, 0.45, 1], (len(poses), per_photo, 3))
    in_cam *= rng.uniform(*depths, (len(poses), per_photo, 1))
    return ((in_cam - poses[:, None, :, 3]) @ poses[:, :, :3]).reshape(-1, 3)


def capture(poses, points, rng, cameras=CAMERA, noise=0.3, reach=3, max_depth=40, **header):
    """Each photo is matched with the next `reach`, the last ones with the first if they overlap."""
    cameras = [cameras] * len(poses) if isinstance(cameras, tp.Camera) else cameras
    made = Capture(poses, [], [], [], [])
    for index, (pose, camera) in enumerate(zip(poses, cameras, strict=True)):
        in_cam = points @ pose[:, :3].T + pose[:, 3]
        pixels = camera.project(in_cam)
        visible = (
            (abs(pixels / (camera.width, camera.height) - 0.5) < 0.5).all(axis=1)
            & (in_cam[:, 2] > 1)
            & (in_cam[:, 2] < max_depth)
        )
        visible &= np.sum(camera.unproject(pixels) * in_cam, axis=1) > 0.9999 * np.linalg.norm(in_cam, axis=1)
        made.photos.append(Photo(f"{index:04d}", Path("absent"), camera.width, camera.height, **header))
        made.features.append(features_at(pixels[visible] + rng.normal(0, noise, (visible.sum(), 2))))
        made.seen.append(np.flatnonzero(visible))
    for first, second in combinations(range(len(poses)), 2):
        if min(second - first, len(poses) + first - second) <= reach:
            matches = np.column_stack(np.intersect1d(made.seen[first], made.seen[second], return_indices=True)[1:])
            made.pairs += [made.pair(first, second, matches)] if len(matches) >= 20 else []
    return made
