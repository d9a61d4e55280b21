"""Where the ray of a pixel meets the surface, by the tie points around that pixel."""

from typing import NamedTuple

import numpy as np

from tiepoint.arrays import Floats, Integers
from tiepoint.scene.scene import Scene

NEIGHBOURS = 10


class Hits(NamedTuple):
    points: Floats
    roughness: Floats  # the doubt of each along its ray, as a share of its distance
    neighbours: Integers  # pixels×NEIGHBOURS: rows of the scene's points


def surface_hits(scene: Scene, photo: int, pixels: Floats) -> Hits:
    """On a plane, inverse distance is linear in the ray's direction. It is fitted so, within the neighbours' range."""
    from scipy.spatial import KDTree  # slow to import, and most jobs do without

    rows, centre = np.flatnonzero(scene.photo_index == photo), scene.centres[photo]
    if not len(rows):  # a rig may pose a photo that shows no point
        return Hits(np.full((len(pixels), 3), np.nan), np.full(len(pixels), np.nan), np.empty((len(pixels), 0), int))
    nearest = KDTree(scene.pixels[rows]).query(pixels, list(range(1, min(NEIGHBOURS, len(rows)) + 1)))[1]
    offsets = scene.points[neighbours := scene.point_index[rows[nearest]]] - centre
    nearness = 1 / np.linalg.norm(offsets, axis=2, keepdims=True)
    planes = np.linalg.pinv(offsets * nearness) @ nearness
    rays = scene.cameras[scene.camera_of_photo[photo]].unproject(pixels) @ scene.cam_from_world[photo, :, :3]
    at_pixels = np.clip(np.sum(rays[..., None] * planes, axis=1), nearness.min(axis=1), nearness.max(axis=1))
    return Hits(centre + rays / at_pixels, np.sqrt(np.mean((offsets @ planes - 1) ** 2, axis=(1, 2))), neighbours)
