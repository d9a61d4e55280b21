"""Which observations COLMAP can project. Of its lenses, only the division and equirectangular ones look backwards."""

import math

import numpy as np

from tiepoint.arrays import Mask
from tiepoint.geometry.lens import DIVISION, PERSPECTIVE, PROJECTION, SPHERICAL
from tiepoint.scene.scene import Scene

MAX_ANGLE_DEG = 89.5  # from the axis, which leaves a later adjustment room to move a point


def within_reach(scene: Scene) -> Mask:
    """All but those at the rim of a fisheye of 180° or more, to which COLMAP would give an error of 1e154 pixels."""
    is_limited = ~np.isin(scene.lenses[scene.camera_of_photo, PROJECTION], (PERSPECTIVE, DIVISION, SPHERICAL))
    is_within, rows = np.ones(len(scene.pixels), bool), np.flatnonzero(is_limited[scene.photo_index])
    photos = scene.photo_index[rows]
    offsets = scene.points[scene.point_index[rows]] - scene.centres[photos]
    depths = np.einsum("ni,ni->n", offsets, scene.cam_from_world[photos, 2, :3])
    is_within[rows] = depths > math.cos(math.radians(MAX_ANGLE_DEG)) * np.linalg.norm(offsets, axis=1)
    return is_within
