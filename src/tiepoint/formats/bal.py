"""The text format of "Bundle Adjustment in the Large" (Agarwal, Snavely, Seitz and Szeliski 2010)."""

from itertools import chain
from pathlib import Path

import numpy as np

from tiepoint.formats.centred import Y_UP_Z_BACK, centred_scene, centred_view, check_focal_lengths, write_pieces
from tiepoint.formats.numbers import Numbers, as_text, lines_of, without_comments
from tiepoint.geometry.rotation import rotations_from_vectors, vectors_from_rotations
from tiepoint.scene.scene import Scene


def read_bal(text: bytes, path: Path) -> Scene:
    numbers = Numbers(without_comments(text), path)
    photo_count, point_count, count = numbers.counts(3, "the counts of cameras, points and observations")
    sightings = numbers.take(count, 4, f"{count} observations")
    photos = numbers.take(photo_count, 9, f"{photo_count} cameras")
    points = numbers.take(point_count, 3, f"{point_count} points")
    numbers.finish()
    cameras = numbers.finite(photos, "a camera's parameter")
    check_focal_lengths(numbers, photos[:, 6])
    poses = np.concatenate([rotations_from_vectors(cameras[:, :3]), cameras[:, 3:6, None]], axis=2)
    return centred_scene(
        "RADIAL",
        cameras[:, 6:],
        numbers.whole(sightings[:, 0], "a camera's index", photo_count),
        numbers.finite(sightings[:, 2:], "a pixel") * Y_UP_Z_BACK[:2],
        cam_from_world=Y_UP_Z_BACK[:, None] * poses,
        points=numbers.finite(points, "a point's position"),
        point_index=numbers.whole(sightings[:, 1], "a point's index", point_count),
    )


def write_bal(scene: Scene, path: Path) -> None:
    lenses, centred = centred_view(scene, "RADIAL", "BAL", names_photos=False)
    poses = Y_UP_Z_BACK[:, None] * scene.cam_from_world
    cameras = np.column_stack([vectors_from_rotations(poses[:, :, :3]), poses[:, :, 3], lenses])
    sections = (
        lines_of(np.array([[scene.photo_count, len(scene.points), len(centred)]])),
        lines_of(scene.photo_index, scene.point_index, centred * Y_UP_Z_BACK[:2]),
        lines_of(np.concatenate([cameras, scene.points], axis=None)),
    )
    write_pieces(path, chain.from_iterable(map(as_text, sections)))
